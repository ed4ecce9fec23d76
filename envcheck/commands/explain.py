"""`envcheck explain`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envcheck.commands.doctor import with_run
from envcheck.commands.inputs import StrPath, chosen_rules, collect, with_target
from envcheck.errors import InputError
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
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
) -> Report:
    """The cause of the first real failure in `log`, and the fix. `files` are the run's launch files."""
    from envcheck.logs.cause import explain_log
    from envcheck.logs.evidence import wrote
    from envcheck.logs.failures import read_log
    from envcheck.logs.lines import read_lines
    from envcheck.logs.stream import read_passages

    name = os.fspath(log)
    if name == dump == "-":
        raise InputError("standard input can hold the log or the --from listing, not both")
    chosen = chosen_rules(ignore, rules)
    found = None if python is None and dump is None else collect(python, dump)
    read = read_log(read_lines(read_passages(name)))
    if found is None:
        # Logs travel, so the environment at hand counts only if it can be the one that crashed.
        with suppress(InputError):
            found = at_hand if wrote(at_hand := collect(None, None), read) else None
    facts = with_target(
        found or Facts(), gpu=gpu, driver=driver, python_version=python_version, glibc=glibc, arch=arch
    )
    facts = with_run(facts, [Path(file) for file in files])
    report = explain_log(read, facts, chosen, None if name == "-" else name)
    return report if found else replace(report, unchecked=(*report.unchecked, _ELSEWHERE))
