"""A repair as a diff and one command, confirmed by uv against the real index."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.builds import host_arch
from envcheck.catalog.torch_builds import local_tag, pypi_build
from envcheck.diagnose import diagnose, wording
from envcheck.diagnose.judge import hits
from envcheck.locking.downloads import cause_of
from envcheck.locking.options import LockOptions
from envcheck.locking.repair import RepairCandidate, best_plan, twins, unchanged
from envcheck.locking.request import Request
from envcheck.locking.resolver import NoResolutionError, UnreachableError, resolve
from envcheck.locking.target import in_words
from envcheck.records.facts import Facts, Package
from envcheck.records.findings import Finding, Report, Unchecked
from envcheck.records.lock import Locked, Move, Repair
from envcheck.versions import parse_version

_ROUNDS = 3
_WITHOUT_FLASH_ATTN = Finding(
    id="lock-leaves-out",
    severity="note",
    title="This repair removes flash-attn",
    detail="envcheck knows no official wheel that fits this torch and machine. vLLM does not need it.",
    fix='Load the model with attn_implementation="sdpa", or compile flash-attn as `envcheck doctor` says.',
    evidence="rule",
)


def repair(facts: Facts, order: LockOptions, *, offline: bool) -> tuple[Report, Facts]:
    """What is left after the repair, with the repair itself; and the environment as it will be."""
    plan = best_plan(unchanged(facts, order.rules), order.rules)
    doubts = []
    if plan.specs:
        plan, doubt = (plan, "--offline was given") if offline else _confirmed(plan, order)
        doubts = [
            Unchecked("repair-resolves", f"uv's resolution of the command: {doubt}", "add --dry-run to it")
        ] * bool(doubt)
    report = diagnose(plan.after, order.rules)
    findings = report.findings
    if errors := sum(finding.severity == "error" for finding in findings):
        findings = (*findings[:errors], _unmended(plan), *findings[errors:])
    if facts.has("flash-attn") and not plan.after.has("flash-attn"):
        findings = (*findings, _WITHOUT_FLASH_ATTN)
    moves = tuple(
        Move(name, _label(plan.before.packages.get(name)), _label(plan.after.packages.get(name)))
        for name in plan.changed
    )
    locked = Locked(
        folder=None,
        target=in_words(order.target),
        packages={name: package.version for name, package in plan.after.packages.items() if package.version},
        reasons={name: why for name, why in plan.reasons.items() if name in plan.changed},
        next_steps=(),
        repair=Repair(moves, " && ".join(_commands(plan)) or None),
    )
    return replace(report, findings=findings, unchecked=(*doubts, *report.unchecked), lock=locked), plan.after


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


def _confirmed(plan: RepairCandidate, order: LockOptions) -> tuple[RepairCandidate, str | None]:
    """The index knows the stack's own packages; only a resolution shows all that an installer will move."""
    for _ in range(_ROUNDS):
        wanted = tuple(Requirement(spec) for spec in plan.specs.values() if "://" not in spec)
        if not wanted:
            break
        order.progress(f"Resolving {', '.join(map(str, wanted))}")
        # An installer leaves a torch alone that fits, whichever build it is.
        moving = next((tag for one in wanted if (tag := str(one.specifier).partition("+")[2])), None)
        kept = {name: version.partition("+")[0] for name, version in request_for(plan.after)[1].items()}
        try:
            pins = resolve(replace(order, request=Request(wanted, torch_backend=moving), kept=kept)).pins
        except (NoResolutionError, UnreachableError) as error:
            return plan, cause_of(error)
        new_torch = "torch" in plan.changed
        moved = {
            name: pin.package
            for name, pin in pins.items()
            if name in kept
            and parse_version(pin.version.partition("+")[0]) != parse_version(kept[name])
            and (new_torch or not re.match(r"nvidia-|cuda-", name))  # those of the default build
        }
        if not moved:
            break
        after = replace(plan.after, packages={**plan.after.packages, **moved})
        specs = {
            **plan.specs,
            **{name: pins[name].spec for name in moved if not re.match(r"nvidia-|cuda-", name)},
        }
        plan = replace(plan, after=after, hits=hits(order.rules, after), specs=specs)
        if (better := best_plan(plan, order.rules)).after == plan.after:
            break
        plan = better
    return plan, None


def _commands(plan: RepairCandidate) -> Iterator[str]:
    if gone := [name for name in plan.changed if name not in plan.after.packages]:
        yield wording.command("uninstall", gone, plan.before)
    if damaged := [
        f"{twin}=={plan.after.version(twin)}" for name in gone for twin in twins(name, plan.after)
    ]:
        yield wording.command("install", [*damaged, "--no-deps", "--force-reinstall"], plan.before)
    specs = [spec for name, spec in sorted(plan.specs.items()) if name in plan.changed]
    # A wheel by URL is forced in without its dependencies, so it goes last and alone.
    for by_url in (False, True):
        if chosen := [spec for spec in specs if ("://" in spec) == by_url]:
            yield wording.command("install", chosen, plan.before)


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


def _unmended(plan: RepairCandidate) -> Finding:
    return Finding(
        id="no-repair",
        severity="error",
        title="Changing packages does not mend the errors above",
        detail="Each lies in a setting or in the machine, or every release tried brings another error.",
        fix="Apply their own fixes" + (", after the command below." if plan.changed else "."),
        evidence="proof",
    )
