"""`envcheck lock`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING

from envcheck.commands.arguments import StrPath, listed, silent
from envcheck.commands.facts import collect, with_run
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, completed, on_machine, with_target
from envcheck.errors import InputError
from envcheck.notebooks.places import in_cells
from envcheck.project_config import find_project_config
from envcheck.records.facts import Facts
from envcheck.records.findings import Report, by_severity
from envcheck.records.redaction import redacting

if TYPE_CHECKING:
    from envcheck.locking.options import LockOptions
    from envcheck.locking.record import Target


def lock(
    *wanted: StrPath,
    out: StrPath | None = None,
    extras: Iterable[str] = (),
    add: Iterable[str] = (),
    project_extras: Iterable[str] = (),
    build: Iterable[str] = (),
    python: StrPath | None = None,
    dump: StrPath | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
    machine: str | None = None,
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
    """Resolve a stack that breaks no rule, and write its lockfile and Dockerfile.

    The environment, target and rule keywords are described in ``help(envcheck)``.

    :param wanted: Profiles, a repository's folder, requirement files and specs. By default, what ``out`` was
        locked for; else ``trl-vllm``, or ``trl`` with no GPU. With ``repair``, the run's launch files.
    :param out: The folder to write. Optional with ``repair``.
    :param extras: More specs, such as ``["deepspeed", "flash-attn"]``.
    :param add: Specs to add to the lock in ``out``, which keeps its request, target and date.
    :param project_extras: The repository's extras and dependency groups to install.
    :param build: Packages whose build code may run, to tell what they require.
    :param torch_backend: A build from PyTorch's index, such as ``"cu126"`` or ``"cpu"``.
    :param flash_attn: Where it has no wheel, ``"build"`` compiles it and ``"none"`` does without it.
    :param as_of: Admit no release after this day; by default the day of envcheck's index.
    :param latest: Admit releases newer than that index, which are untested.
    :param upgrade: Do not keep the pins that ``out`` already has.
    :param pylock: Write pylock.toml too.
    :param offline: Take a verified lock that comes with envcheck, instead of resolving.
    :param repair: Find the changes that mend the environment, instead of a new stack.
    :param progress: Called with each line of progress.
    :returns: A report whose ``lock`` describes the stack. If none works, ``lock`` is None and it says why.
    :raises ValueError: If an argument is invalid, two do not go together, or a file cannot be read.
    """
    from envcheck.catalog.builds import host_arch
    from envcheck.locking.make import make_lock
    from envcheck.locking.options import LockOptions
    from envcheck.locking.record import Given, record_in
    from envcheck.locking.recorded_request import joined, with_recorded_limits
    from envcheck.locking.request import Request
    from envcheck.locking.target import pythons_for, target_of
    from envcheck.locking.words import read_request, split_specs

    progress = redacting(progress)
    extras, add, project_extras, build = map(listed, (extras, add, project_extras, build))
    request_flags = {"--with": extras, "--add": add, "--extra": project_extras, "--build": build}
    resolver_flags = {
        "--torch-backend": torch_backend,
        "--flash-attn build": flash_attn == "build",
        "--as-of": as_of,
    }
    _refuse_together("--latest", latest, {"--as-of": as_of})
    _refuse_together(
        "--offline", offline, resolver_flags | {"--latest": latest, "--upgrade": upgrade, "--pylock": pylock}
    )
    _refuse_together("--repair", repair, resolver_flags | request_flags | {"--latest": latest})
    _refuse_together("--repair --offline", repair and offline, {"--out": out})
    writes_folder = out is not None or pylock or not repair
    if writes_folder and not os.fspath(out or ""):
        raise InputError("name the folder to write with --out")
    stated = StatedTarget(gpu, driver, python_version, glibc, arch, machine)
    previous = None if repair else record_in(Path(out or ""))
    if add and previous:
        before = previous.request
        if not (python or dump or machine):
            stated = _with_recorded(stated, previous.target)
        if not (as_of or latest or upgrade or offline):
            as_of, latest = before.as_of, before.as_of is None
        torch_backend, flash_attn = torch_backend or before.torch_backend, flash_attn or before.flash_attn
        ignore = [*listed(ignore), *before.ignored_rules]
    elif add and not wanted:
        raise InputError(
            f"--add extends a lock, and {os.fspath(out or '')} holds none; name what to lock too"
        )
    chosen = chosen_rules(ignore, rules)
    day = None if latest else _day(as_of)
    is_recorded = add and previous and not (python or dump)
    found = Facts() if is_recorded else collect(python, dump)
    facts = on_machine(found, stated) if repair else with_target(found, completed(stated, found))
    stated = completed(stated, found)
    if (
        out
        and stated.gpu is None
        and not facts.machine.gpus
        and facts.machine.vendor in (None, "none", "nvidia")
    ):
        raise InputError(
            "no GPU was found; name the one that you will train on (--gpu 8xH100), or pass --gpu none"
        )
    if repair:
        # Without a lock to write, the target only serves to resolve the command, on any vendor's machine.
        target = target_of(facts if out else replace(facts, machine=replace(facts.machine, vendor=None)))
        options = LockOptions(Request(()), target, chosen, day, progress)
        return in_cells(_repair(with_run(facts, wanted), options, out, offline, pylock), wanted)

    given = Given(
        tuple(listed(wanted)), split_specs([*extras, *add]), split_specs(project_extras), split_specs(build)
    )
    if previous and (add or not wanted):
        given = joined(previous, Path(out or ""), given)
    given = replace(given, wanted=given.wanted or ("trl-vllm" if facts.machine.gpus else "trl",))
    request = read_request(given, torch_backend=torch_backend, flash_attn=flash_attn, arch=host_arch(facts))
    if previous and (add or not wanted) and not previous.request.given.wanted:
        request = with_recorded_limits(request, previous)
    # The shipped locks bring their own Python, unless an environment was named.
    at_hand = None if offline and not (python or dump) else facts.python
    first, *others = pythons_for(request, stated.python_version, at_hand)
    target = target_of(replace(facts, python=first))
    options = LockOptions(
        request, target, chosen, day, progress, day_is_default=not (as_of or latest), other_pythons=others
    )
    if offline:
        from envcheck.locking.shipped import shipped_lock

        return shipped_lock(options, Path(out or ""))
    report = make_lock(options, Path(out or ""), upgrade=upgrade, pylock=pylock)
    if report.lock and request.names_a_folder and (runs := find_project_config(Path.cwd()).scripts):
        from envcheck.commands.check_scripts import of_named_scripts

        of_runs = of_named_scripts(runs, collect(None, out), chosen)
        report = replace(report, findings=by_severity(dict.fromkeys((*report.findings, *of_runs))))
    return in_cells(report, wanted)


def _with_recorded(stated: StatedTarget, recorded: "Target") -> StatedTarget:
    return StatedTarget(
        stated.gpu or recorded.gpus.replace("no GPU", "none"),
        stated.driver or recorded.driver,
        stated.python_version or recorded.python,
        stated.glibc or recorded.glibc,
        stated.arch or recorded.arch,
    )


def _repair(facts: Facts, options: "LockOptions", out: StrPath | None, offline: bool, pylock: bool) -> Report:
    from envcheck.locking.make import make_lock
    from envcheck.locking.repair_report import repair, request_for

    report, repaired = repair(facts, options, offline=offline)
    if out is None or report.fails() or report.lock is None:
        return report
    request, kept = request_for(repaired)
    if not request.requirements:
        raise InputError("the environment has no training package to lock")
    made = make_lock(replace(options, request=request, kept=kept), Path(out), upgrade=True, pylock=pylock)
    mended = report.lock
    both = made.lock and replace(made.lock, reasons=mended.reasons, repair=mended.repair)
    own = tuple(one for one in report.findings if one.id not in {other.id for other in made.findings})
    return replace(made, findings=made.findings + own, lock=both or mended)


def _refuse_together(flag: str, given: bool, others: dict[str, object]) -> None:
    for other, value in others.items():
        if given and value:
            raise InputError(f"{flag} does not go with {other}")


def _day(as_of: str | date | None) -> date:
    """The last day of releases to admit. By default the index's, since no rule knows a later release."""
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
