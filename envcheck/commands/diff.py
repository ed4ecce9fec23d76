"""`envcheck diff`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from envcheck.commands.inputs import StrPath, chosen_rules, collect, with_target
from envcheck.errors import InputError
from envcheck.records.facts import Facts
from envcheck.records.findings import Report


def diff(
    first: StrPath, second: StrPath, *, ignore: Iterable[str] = (), rules: Iterable[StrPath] = ()
) -> Report:
    """What changed between two snapshots, listings or lock folders, and the findings that are new."""
    from envcheck.diagnose.regression import regression

    chosen = chosen_rules(ignore, rules)
    if first == second == "-":
        raise InputError("only one side can be standard input")
    return regression(_side(first), _side(second), chosen)


def _side(name: StrPath) -> Facts:
    path = Path(name)
    if not (path.is_dir() or path.name == "envcheck.lock.json"):
        return collect(None, name)
    from envcheck.locking import files, record

    folder = path if path.is_dir() else path.parent
    if not (folder / record.NAME).is_file():
        raise InputError(f"{folder} is not a lock folder: it has no {record.NAME}")
    target = record.read_record(folder).target
    facts = replace(collect(None, folder / files.REQUIREMENTS), whole=True, unlisted=frozenset())
    gpu = "none" if target.gpus == "no GPU" else None if "+" in target.gpus else target.gpus
    return with_target(facts, gpu=gpu, driver=target.driver, python_version=target.python, arch=target.arch)
