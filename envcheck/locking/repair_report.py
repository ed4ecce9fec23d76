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
from envcheck.diagnose.judge import hits
from envcheck.locking.options import LockOptions
from envcheck.locking.repair import RepairCandidate, best_repair, twins, unchanged
from envcheck.locking.request import Request
from envcheck.locking.resolver import NoResolutionError, UnreachableError, resolve
from envcheck.locking.target import in_words
from envcheck.locking.uv_compile import cause_of
from envcheck.records.facts import Facts, Package
from envcheck.records.findings import Report, Unchecked
from envcheck.records.lock import Locked, Move, Repair
from envcheck.versions import parse_version

_ROUNDS = 3


def repair(facts: Facts, options: LockOptions, *, offline: bool) -> tuple[Report, Facts]:
    """What is left after the repair, with the repair itself; and the environment as it will be."""
    candidate = best_repair(unchanged(facts, options.rules), options.rules)
    doubts = []
    if candidate.specs:
        candidate, doubt = (candidate, "--offline was given") if offline else _confirmed(candidate, options)
        if doubt:
            what = f"uv's resolution of the command: {doubt}"
            doubts.append(Unchecked("repair-resolves", what, "add --dry-run to it"))
    report = diagnose(candidate.after, options.rules)
    findings = report.findings
    if errors := sum(finding.severity == "error" for finding in findings):
        unmended = reported("no-repair", options.rules, variant="partly" if candidate.changed else None)
        findings = (*findings[:errors], *unmended, *findings[errors:])
    if facts.has("flash-attn") and not candidate.after.has("flash-attn"):
        findings += reported("lock-leaves-out", options.rules, variant="repair")
    moves = tuple(
        Move(name, _label(candidate.before.packages.get(name)), _label(candidate.after.packages.get(name)))
        for name in candidate.changed
    )
    locked = Locked(
        folder=None,
        target=in_words(options.target),
        packages={
            name: package.version for name, package in candidate.after.packages.items() if package.version
        },
        reasons={name: why for name, why in candidate.reasons.items() if name in candidate.changed},
        next_steps=(),
        repair=Repair(moves, " && ".join(_commands(candidate)) or None),
    )
    return replace(
        report, findings=findings, unchecked=(*doubts, *report.unchecked), lock=locked, plans=()
    ), candidate.after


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


def _confirmed(candidate: RepairCandidate, options: LockOptions) -> tuple[RepairCandidate, str | None]:
    """The repair with all else that an installer would move, and the reason if uv could not tell.

    envcheck's index holds only the training packages, so it takes a resolution to see the rest.
    """
    for _ in range(_ROUNDS):
        wanted = tuple(Requirement(spec) for spec in candidate.specs.values() if "://" not in spec)
        if not wanted:
            break
        options.progress(f"Resolving {', '.join(map(str, wanted))}")
        # An installer leaves a torch alone that fits, whichever build it is.
        moving = next((tag for one in wanted if (tag := str(one.specifier).partition("+")[2])), None)
        kept = {name: version.partition("+")[0] for name, version in request_for(candidate.after)[1].items()}
        try:
            pins = resolve(replace(options, request=Request(wanted, torch_backend=moving), kept=kept)).pins
        except (NoResolutionError, UnreachableError) as error:
            return candidate, cause_of(error)
        new_torch = "torch" in candidate.changed
        moved = {
            name: pin.package
            for name, pin in pins.items()
            if name in kept
            and parse_version(pin.version.partition("+")[0]) != parse_version(kept[name])
            and (new_torch or not re.match(r"nvidia-|cuda-", name))  # those of the default build
        }
        if not moved:
            break
        after = replace(candidate.after, packages={**candidate.after.packages, **moved})
        specs = {
            **candidate.specs,
            **{name: pins[name].spec for name in moved if not re.match(r"nvidia-|cuda-", name)},
        }
        candidate = replace(candidate, after=after, hits=hits(options.rules, after), specs=specs)
        if (better := best_repair(candidate, options.rules)).after == candidate.after:
            break
        candidate = better
    return candidate, None


def _commands(candidate: RepairCandidate) -> Iterator[str]:
    if gone := [name for name in candidate.changed if name not in candidate.after.packages]:
        yield wording.command("uninstall", gone, candidate.before)
    if damaged := [
        f"{twin}=={candidate.after.version(twin)}" for name in gone for twin in twins(name, candidate.after)
    ]:
        yield wording.command("install", [*damaged, "--no-deps", "--force-reinstall"], candidate.before)
    specs = [spec for name, spec in sorted(candidate.specs.items()) if name in candidate.changed]
    # A wheel by URL is forced in without its dependencies, so it goes last and alone.
    for by_url in (False, True):
        if chosen := [spec for spec in specs if ("://" in spec) == by_url]:
            yield wording.command("install", chosen, candidate.before)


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
