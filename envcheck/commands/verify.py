"""`envcheck verify`."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from envcheck.commands.arguments import StrPath, silent
from envcheck.commands.facts import collect
from envcheck.commands.rulebook import chosen_rules
from envcheck.errors import InputError
from envcheck.records.findings import Report
from envcheck.records.redaction import redacting


def verify(
    folder: StrPath | None = None,
    *,
    python: StrPath | None = None,
    image: bool = False,
    stages: Iterable[str] = (),
    model: StrPath | None = None,
    require_gpu: bool = False,
    timeout: float | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    progress: Callable[[str], None] = silent,
) -> Report:
    """Prove a stack by running real, tiny GRPO steps on it.

    The rule keywords are described in ``help(envcheck)``.

    :param folder: A lock folder, which is installed into a fresh environment first.
    :param python: The environment to verify; by default the active one. With ``folder``, the interpreter
        that the fresh environment is made from.
    :param image: Build the folder's Dockerfile with docker or podman, and verify inside the image.
    :param stages: The names of the only stages to run.
    :param model: A Hub name or a folder to train, instead of a tiny random model.
    :param require_gpu: Fail where a stage would be skipped or use the CPU.
    :param timeout: Seconds for each stage; 1200 by default.
    :param progress: Called with each line of progress.
    :returns: A report whose ``stages`` say what passed, and whose findings explain each failure.
    :raises ValueError: If an argument is invalid, or the folder or the environment cannot be read.
    """
    from envcheck.probe.interpreter import find_python
    from envcheck.stages.causes import report_of
    from envcheck.stages.runner import checked_selection, run_stages

    progress = redacting(progress)
    selection = checked_selection(stages, timeout, require_gpu, None if model is None else os.fspath(model))
    if image and (folder is None or python is not None):
        raise InputError("--image builds a lock folder's Dockerfile, so it takes the folder and no --python")
    chosen = chosen_rules(ignore, rules)
    if folder is None:
        results = run_stages(find_python(python), selection, progress)
        return report_of(results, lambda: collect(python, None), chosen)

    from envcheck.locking.install import verify_image, verify_lock

    if image:
        return verify_image(Path(folder), selection, chosen, progress)
    return verify_lock(
        Path(folder), None if python is None else find_python(python), selection, chosen, progress
    )
