"""`envcheck lock`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING

from envcheck.commands.inputs import StrPath, chosen_rules, collect, silent, with_target
from envcheck.errors import InputError
from envcheck.records.facts import Facts
from envcheck.records.findings import Report

if TYPE_CHECKING:
    from envcheck.locking.options import LockOptions


def lock(
    *wanted: StrPath,
    out: StrPath | None = None,
    extras: Iterable[str] = (),
    python: StrPath | None = None,
    dump: StrPath | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
    torch_backend: str | None = None,
    flash_attn: str | None = None,
    as_of: str | date | None = None,
    latest: bool = False,
    upgrade: bool = False,
    pylock: bool = False,
    offline: bool = False,
    repair: bool = False,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    progress: Callable[[str], None] = silent,
) -> Report:
    """Resolve profiles, requirement files and specs under the rules, and write a lock folder to `out`.

    With `repair`, `wanted` are launch files, and the report holds the changes that mend the environment.
    """
    from envcheck.locking.make import make_lock
    from envcheck.locking.options import LockOptions
    from envcheck.locking.request import Request, read_request
    from envcheck.locking.target import python_for, target_of

    extras = [extras] if isinstance(extras, str) else list(extras)
    choices = {
        "--torch-backend": torch_backend,
        "--flash-attn build": flash_attn == "build",
        "--as-of": as_of,
    }
    _apart("--latest", latest, {"--as-of": as_of})
    _apart("--offline", offline, choices | {"--latest": latest, "--upgrade": upgrade, "--pylock": pylock})
    _apart("--repair", repair, choices | {"--latest": latest, "--with": extras})
    _apart("--repair --offline", repair and offline, {"--out": out})
    if not (os.fspath(out) if out is not None else repair and not pylock):
        raise InputError("name the folder to write with --out")
    chosen, day = chosen_rules(ignore, rules), None if latest else _day(as_of)
    found = collect(python, dump)
    facts = with_target(found, gpu=gpu, driver=driver, python_version=python_version, glibc=glibc, arch=arch)
    if out and gpu is None and not facts.machine.gpus and facts.machine.vendor in (None, "none", "nvidia"):
        raise InputError(
            "no GPU was found; name the one that you will train on (--gpu 8xH100), or pass --gpu none"
        )
    if repair:
        from envcheck.commands.doctor import with_run

        # Without a lock to write, the target only serves to resolve the command, on any vendor's machine.
        target = target_of(facts if out else replace(facts, machine=replace(facts.machine, vendor=None)))
        order = LockOptions(Request(()), target, chosen, day, progress)
        return _repair(with_run(facts, [Path(file) for file in wanted]), order, out, offline, pylock)

    words = [os.fspath(word) for word in wanted] or ["trl-vllm" if facts.machine.gpus else "trl"]
    request = read_request(words, extras, torch_backend=torch_backend, flash_attn=flash_attn)
    # The shipped locks bring their own Python, unless an environment was named.
    at_hand = None if offline and not (python or dump) else facts.python
    target = target_of(replace(facts, python=python_for(request, python_version, at_hand)))
    order = LockOptions(request, target, chosen, day, progress)
    if offline:
        from envcheck.locking.shipped import shipped_lock

        return shipped_lock(order, Path(out or ""))
    return make_lock(order, Path(out or ""), upgrade=upgrade, pylock=pylock)


def _repair(facts: Facts, order: "LockOptions", out: StrPath | None, offline: bool, pylock: bool) -> Report:
    from envcheck.locking.make import make_lock
    from envcheck.locking.repair_report import repair, request_for

    report, repaired = repair(facts, order, offline=offline)
    if out is None or report.fails() or report.lock is None:
        return report
    request, kept = request_for(repaired)
    if not request.requirements:
        raise InputError("the environment has no training package to lock")
    made = make_lock(replace(order, request=request, kept=kept), Path(out), upgrade=True, pylock=pylock)
    mended = report.lock
    both = made.lock and replace(made.lock, reasons=mended.reasons, repair=mended.repair)
    own = tuple(one for one in report.findings if one.id not in {other.id for other in made.findings})
    return replace(made, findings=made.findings + own, lock=both or mended)


def _apart(flag: str, given: bool, others: dict[str, object]) -> None:
    if clash := next((other for other in others if given and others[other]), None):
        raise InputError(f"{flag} does not go with {clash}")


def _day(as_of: str | date | None) -> date:
    """By default the index's, since a newer release matches no rule and so only looks clean."""
    from envcheck.catalog.index import index_date

    if as_of is None:
        return index_date()
    try:
        day = datetime.strptime(str(as_of), "%Y-%m-%d").date()
    except ValueError as error:
        raise InputError(f"--as-of takes a day such as 2025-02-03, not {str(as_of)!r}") from error
    if day > datetime.now(timezone.utc).date() + timedelta(days=1):
        raise InputError(f"--as-of {day} is in the future; for all that is out now, pass --latest")
    return day
