"""`envcheck rehearse`."""

import math
import os
import platform
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from envcheck.commands.arguments import StrPath, listed, silent
from envcheck.commands.facts import collect, collect_machine, with_run
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, on_machine
from envcheck.errors import InputError
from envcheck.records.facts import Facts
from envcheck.records.findings import Report
from envcheck.records.redaction import redacting

_TIMEOUT = 1200


def rehearse(
    file: StrPath | None = None,
    *arguments: StrPath,
    command: Sequence[StrPath] = (),
    python: StrPath | None = None,
    gpu: str | None = None,
    machine: str | None = None,
    online: bool = False,
    timeout: float | None = None,
    no_sandbox: bool = False,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    progress: Callable[[str], None] = silent,
) -> Report:
    """Run a training script unedited, in a sandbox, on the CPU, with a tiny model of the same architecture.

    The rule keywords are described in ``help(envcheck)``.

    :param file: A shell script, an sbatch file, a Python file or a notebook.
    :param arguments: The file's own arguments.
    :param command: The words of a command to run instead of a file.
    :param python: The environment to run in; by default the active one.
    :param gpu: The machine to stand in for, such as ``"8xH100"``; by default this one's GPUs.
    :param machine: The same, by a name in envcheck.toml.
    :param online: Fetch from the Hub the configs, tokenizers and data that are not on this machine.
    :param timeout: Seconds after which the script is stopped; 1200 by default.
    :param no_sandbox: Run the script with nothing to hold it back. Only for a throwaway machine.
    :param progress: Called with each line of progress.
    :returns: A report with ``stages``, ``stand_ins`` and ``log``. ``undecided`` is true if the rehearsal
        stopped for a reason of its own.
    :raises ValueError: If an argument is invalid or the host gives no sandbox. Nothing was run.
    """
    if platform.system() != "Linux":
        raise InputError("a rehearsal needs Linux; run it in a Linux virtual machine, or on the cluster")
    from envcheck.probe.interpreter import find_python, inspect
    from envcheck.rehearsal.rehearse import run_rehearsal
    from envcheck.rehearsal.request import Request, launch_of_command, launch_of_file, settings_for

    if (file is None) == (not command):
        raise InputError("name either a file to rehearse, or a command after --")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"--timeout takes a number of seconds above 0, not {timeout}")
    chosen = chosen_rules(ignore, rules)
    executable = find_python(python)
    if file is None:
        launch = launch_of_command(listed(command))
    else:
        launch = launch_of_file(Path(file), [os.fspath(word) for word in arguments], executable)
    stated = StatedTarget(gpu, machine=machine)
    target = on_machine(Facts() if gpu else collect_machine(python, None), stated).machine
    interpreter = inspect(executable)
    if interpreter.error:
        raise InputError(f"{executable} does not start: it {interpreter.error}")
    if int((interpreter.version or "3.0").split(".")[1]) < 9:
        raise InputError(f"a rehearsal needs Python 3.9 or later, and {executable} is {interpreter.version}")

    def facts() -> Facts:
        found = on_machine(collect(python, None), stated)
        with suppress(InputError):  # what cannot be read has been run all the same
            return with_run(found, launch.files)
        return found

    seconds = timeout or _TIMEOUT
    request = Request(launch, executable, settings_for(target, seconds), seconds, online, not no_sandbox)
    return run_rehearsal(request, interpreter, facts, chosen, redacting(progress))
