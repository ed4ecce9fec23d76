"""`envcheck explain`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from envcheck.commands.arguments import StrPath
from envcheck.commands.facts import collect, with_run
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, on_machine
from envcheck.diagnose.findings import reported
from envcheck.errors import InputError
from envcheck.notebooks.places import in_cells
from envcheck.records.facts import Facts
from envcheck.records.findings import Report, Unchecked

_ELSEWHERE = Unchecked("explain", "the environment that wrote the log", "pass --python or --from")


def explain(
    log: StrPath,
    *files: StrPath,
    python: StrPath | None = None,
    dump: StrPath | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
    machine: str | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
) -> Report:
    """Find the cause of the first real failure in a log, and the fix.

    The environment, target and rule keywords are described in ``help(envcheck)``.
    With neither ``python`` nor ``dump``, the local environment counts only if it can have written the log.

    :param log: A file with the run's output, of any size. ``"-"`` is standard input.
    :param files: The run's launch scripts and configs. They are read, never run.
    :returns: A report whose findings are the causes.
    :raises ValueError: If an argument is invalid, or a file or the named environment cannot be read.
    """
    from envcheck.logs.cause import explain_log
    from envcheck.logs.evidence import wrote
    from envcheck.logs.failures import read_log
    from envcheck.logs.file import read_file
    from envcheck.logs.lines import read_lines

    name = os.fspath(log)
    if name == dump == "-":
        raise InputError("standard input can hold the log or the --from listing, not both")
    stated = StatedTarget(gpu, driver, python_version, glibc, arch, machine)
    chosen = chosen_rules(ignore, rules)
    found = None if python is None and dump is None else collect(python, dump)
    file = read_file(name)
    read = read_log(read_lines(file.passages))
    if found is None:
        # Logs travel, so the environment at hand counts only if it can be the one that crashed.
        with suppress(InputError):
            at_hand = collect(None, None)
            if wrote(at_hand, read):
                found = at_hand
    facts = on_machine(found or Facts(), stated)
    facts = with_run(facts, files)
    report = in_cells(explain_log(read, facts, chosen, None if name == "-" else name), files)
    if file.cut:
        report = replace(report, findings=(*report.findings, *reported("log-cut", chosen)))
    return report if found else replace(report, unchecked=(*report.unchecked, _ELSEWHERE))
