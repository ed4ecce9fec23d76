"""`envcheck diff`."""

import re
from collections.abc import Iterable
from pathlib import Path

from envcheck.commands.arguments import StrPath
from envcheck.commands.facts import collect, is_lock, with_run
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, on_machine
from envcheck.errors import InputError
from envcheck.notebooks.places import in_cells
from envcheck.records.facts import Facts
from envcheck.records.findings import Report


def diff(
    first: StrPath,
    second: StrPath,
    *files: StrPath,
    gpu: str | None = None,
    machine: str | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
) -> Report:
    """Find what changed between two environments, and the findings that only the second has.

    The rule keywords are described in ``help(envcheck)``.

    :param first: The one that worked: an environment, a snapshot, a listing or a lock folder. ``"-"`` is
        standard input.
    :param second: The one to compare with it, in any of the same forms.
    :param files: A run's launch files. The findings then include what the move does to that run.
    :param gpu: The GPUs of a side that has none of its own, such as ``"8xH100"``.
    :param machine: The same, by a name in envcheck.toml.
    :returns: A report whose ``changes`` list the suspects first.
    :raises ValueError: If a side cannot be read, both are standard input, or a rule is unknown.
    """
    from envcheck.diagnose.regression import regression

    chosen = chosen_rules(ignore, rules)
    if first == second == "-":
        raise InputError("only one side can be standard input")
    stated = StatedTarget(gpu, machine=machine)
    sides = (_side(name) for name in (first, second))
    old, new = (with_run(side if side.machine.gpus else on_machine(side, stated), files) for side in sides)
    return in_cells(regression(old, new, chosen), files)


def _side(name: StrPath) -> Facts:
    path = Path(name)
    if (path / "bin/python").exists() or re.fullmatch(r"python[\d.]*", path.name):
        return collect(name, None)
    if path.is_dir() and not is_lock(path):
        raise InputError(
            f"{path} is no environment or lock folder: it has neither bin/python nor envcheck.lock.json"
        )
    return collect(None, name)
