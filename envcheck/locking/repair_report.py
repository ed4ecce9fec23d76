"""A repair as a diff and one command, confirmed by uv against the real index."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.builds import host_arch
from envcheck.catalog.torch_builds import local_tag, pypi_build
from envcheck.diagnose import diagnose, wording
from envcheck.diagnose.findings import reported
from envcheck.diagnose.fixes import words_for
from envcheck.diagnose.judge import hits
from envcheck.diagnose.move.warning import changed_defaults
from envcheck.diagnose.plan.attempt import Attempt, unchanged
from envcheck.locking.options import LockOptions
from envcheck.locking.repair import best_repair, changed, twins
from envcheck.locking.request import Request
from envcheck.locking.resolver import NoResolutionError, UnreachableError, resolve
from envcheck.locking.target import in_words
from envcheck.locking.unrunnable import summary_of
from envcheck.locking.uv_compile import cause_of
from envcheck.records.facts import Facts, Package
from envcheck.records.findings import Report, Unchecked
from envcheck.records.lock import Locked, Repair
from envcheck.records.plan import Edit, Move
from envcheck.versions import parse_version

_ROUNDS = 3


def repair(facts: Facts, options: LockOptions, *, offline: bool) -> tuple[Report, Facts]:
    """What is left after the repair, with the repair itself; and the environment as it will be."""
    rules = options.rules
    start = unchanged(facts, hits(rules, facts))
    done = best_repair(start, rules)
    doubts = []
    if done.specs:
        done, doubt = (done, "--offline was given") if offline else _confirmed(done, options)
        if doubt:
            what = f"uv's resolution of the command: {doubt}"
            doubts.append(Unchecked("repair-resolves", what, "add --dry-run to it"))
    moved, after = changed(done), done.facts
    report = diagnose(after, rules)
    # What only the new packages ask of the user's files is part of the repair, and not left over.
    asked = {(hit.rule.id, hit.fault.location) for hit in done.faults if done.is_new_edit(hit)}
    edits = [one for one in report.findings if (one.id, one.location) in asked]
    findings = tuple(one for one in report.findings if one not in edits)
    if errors := sum(finding.severity == "error" for finding in findings):
        unmended = reported("no-repair", rules, variant="partly" if moved else None)
        findings = (*findings[:errors], *unmended, *findings[errors:])
    if facts.has("flash-attn") and not after.has("flash-attn"):
        findings += reported("lock-leaves-out", rules, variant="repair")
    locked = Locked(
        folder=None,
        target=in_words(options.target),
        packages={name: package.version for name, package in after.packages.items() if package.version},
        reasons={name: why for name, why in _reasons(start, done).items() if name in moved},
        next_steps=(),
        repair=Repair(
            tuple(
                Move(name, _label(facts.packages.get(name)), _label(after.packages.get(name)))
                for name in moved
            ),
            " && ".join(_commands(done)) or None,
            tuple(_edits(done)),
        ),
    )
    findings += changed_defaults(facts, after, rules)
    return replace(
        report, findings=findings, unchecked=(*doubts, *report.unchecked), lock=locked, plans=()
    ), after


def _edits(done: Attempt) -> Iterator[Edit]:
    for hit in filter(done.is_new_edit, done.faults):
        if text := words_for(hit, done.facts):
            yield Edit(hit.rule.id, hit.fault.location, text)


def _reasons(start: Attempt, done: Attempt) -> dict[str, str]:
    """For the main package of each step, the fault that it mends."""
    reasons: dict[str, str] = {}
    for step in done.steps:
        for hit in (hit for hit in start.faults if hit.identity in step.clears):
            names = sorted(
                step.names, key=lambda name: (name not in hit.fault.packages, name not in done.chosen, name)
            )
            if name := next((name for name in names if name not in reasons), None):
                reasons[name] = summary_of(hit, start.facts)
    return reasons


def request_for(facts: Facts) -> tuple[Request, dict[str, str]]:
    """The environment's training packages as they are, and the versions to keep of all others."""
    versions = {
        name: str(version)
        for name, package in facts.packages.items()
        if (version := parse_version(package.version)) and package.origin not in ("editable", "vcs")
    }
    pins = [
        Requirement(f"{name}=={release.version}")
        for name in index.packages()
        if (release := index.release(name, versions.get(name)))
    ]
    return Request(tuple(pins), torch_backend=_backend(facts)), versions


def _confirmed(done: Attempt, options: LockOptions) -> tuple[Attempt, str | None]:
    """The repair with all else that an installer would move, and the reason if uv could not tell.

    envcheck's index holds only the training packages, so it takes a resolution to see the rest.
    """
    for _ in range(_ROUNDS):
        wanted = tuple(Requirement(spec) for spec in done.specs.values() if "://" not in spec)
        if not wanted:
            break
        options.progress(f"Resolving {', '.join(map(str, wanted))}")
        # An installer leaves a torch alone that fits, whichever build it is.
        moving = next((tag for one in wanted if (tag := str(one.specifier).partition("+")[2])), None)
        kept = {name: version.partition("+")[0] for name, version in request_for(done.facts)[1].items()}
        try:
            pins = resolve(replace(options, request=Request(wanted, torch_backend=moving), kept=kept)).pins
        except (NoResolutionError, UnreachableError) as error:
            return done, cause_of(error)
        new_torch = "torch" in changed(done)
        moved = {
            name: pin.package
            for name, pin in pins.items()
            if name in kept
            and parse_version(pin.version.partition("+")[0]) != parse_version(kept[name])
            and (new_torch or not re.match(r"nvidia-|cuda-", name))  # those of the default build
        }
        unsettled = {
            name: pins[name].package for name in pins if done.facts.has(name) and not done.facts.version(name)
        }
        done = replace(done, facts=replace(done.facts, packages={**done.facts.packages, **unsettled}))
        if not moved:
            break
        after = replace(done.facts, packages={**done.facts.packages, **moved})
        specs = {
            **done.specs,
            **{name: pins[name].spec for name in moved if not re.match(r"nvidia-|cuda-", name)},
        }
        done = replace(done, facts=after, hits=hits(options.rules, after), specs=specs)
        if (better := best_repair(done, options.rules)).facts == done.facts:
            break
        done = better
    return done, None


def _commands(done: Attempt) -> Iterator[str]:
    if gone := [name for name in changed(done) if name not in done.facts.packages]:
        yield wording.command("uninstall", gone, done.start)
    if damaged := [
        f"{twin}=={done.facts.version(twin)}" for name in gone for twin in twins(name, done.facts)
    ]:
        yield wording.command("install", [*damaged, "--no-deps", "--force-reinstall"], done.start)
    specs = [spec for name, spec in sorted(done.specs.items()) if name in changed(done)]
    # A wheel by URL is forced in without its dependencies, so it goes last and alone.
    for by_url in (False, True):
        if chosen := [spec for spec in specs if ("://" in spec) == by_url]:
            yield wording.command("install", chosen, done.start)


def _backend(facts: Facts) -> str | None:
    """The tag of a torch that is not the default index's own build."""
    version, _, tag = (facts.version("torch") or "").partition("+")
    default = pypi_build(version, "Linux", host_arch(facts)).cuda if version else None
    return tag if re.fullmatch(r"cpu|cu\d{3}", tag) and tag != local_tag(default or "") else None


def _label(package: Package | None) -> str | None:
    if package is None:
        return None
    wheel = (package.source or "").split("-")
    return wheel[1] if len(wheel) > 2 and wheel[-1].endswith(".whl") else package.version or "(any version)"
