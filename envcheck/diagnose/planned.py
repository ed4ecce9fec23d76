"""A finding about packages that are not installed yet: where it is in the user's file, and how sure it is."""

from collections.abc import Iterable
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.options import parts
from envcheck.catalog.tables import table
from envcheck.diagnose.judge import Hit, hits
from envcheck.records.facts import Facts, Package
from envcheck.records.installs import Prediction, RequirementLine


def as_planned(hit: Hit, facts: Facts, prediction: Prediction) -> Hit:
    """The hit at the line that asks for its package, and at most a warning if a version is a guess."""
    if (
        hit.fault.location
        and facts.run
        and hit.fault.location not in {one.location for one in prediction.requirements}
    ):
        trainers = [package for package, _ in parts(facts.run)[-1:]]
        is_run_check = (hit.rule.check or "").startswith(("run.", "memory."))
        return _hedged(hit, {*hit.fault.packages, *trainers}, facts, prediction, in_script=is_run_check)
    if hit.fault.location or hit.fault.excerpt:
        return hit
    to_move = " ".join(spec for remedy in hit.remedies[:1] for spec in remedy.install)
    lines = [one for one in reversed(prediction.requirements) if one.name in hit.fault.packages]
    line = min(lines, key=lambda one: str(one.name) not in to_move, default=None)
    hit = replace(hit, fault=replace(hit.fault, location=line.location if line else None))
    return _hedged(hit, hit.fault.packages, facts, prediction, in_script=False)


def _hedged(
    hit: Hit, packages: Iterable[str], facts: Facts, prediction: Prediction, *, in_script: bool
) -> Hit:
    loose = [f"{name} {facts.version(name)}" for name in sorted(prediction.loose.intersection(packages))]
    if not loose:
        return hit
    if hit.severity == "error" and _is_sure(hit, facts, prediction, in_script=in_script):
        return replace(hit, caveats=(*hit.caveats, f"An installer would take {', '.join(loose)} today."))
    caveat = f"Not pinned, and so taken as the newest match: {', '.join(loose)}. --online resolves in full."
    severity = "warning" if hit.severity == "error" else hit.severity
    # The installer may keep what is there, or obey a package whose requirements the index lacks.
    may_be_held = prediction.plan.preinstalled or not hit.fault.packages.issubset(index.packages())
    if may_be_held and not in_script:
        severity = "note"
    return replace(hit, severity=severity, caveats=(*hit.caveats, caveat))


def _is_sure(hit: Hit, facts: Facts, prediction: Prediction, *, in_script: bool) -> bool:
    """Whether every release that an installer could pick today has the fault."""
    plan = prediction.plan
    may_be_there = plan.preinstalled or plan.image or plan.unread
    if may_be_there or not index.is_fresh() or not hit.fault.packages.issubset(index.packages()):
        return False
    # A line whose own requirements are unknown could hold a package back to any release that the lines admit.
    # A script is written for one release, which may lie anywhere in its project's range.
    if not in_script and all(_requirements_are_known(line, facts) for line in prediction.requirements):
        return True
    loose = prediction.loose & hit.fault.packages
    if not loose:
        return False
    held = {name: Package(name, prediction.oldest.get(name)) for name in loose}
    at_oldest = hits([hit.rule], replace(facts, packages={**facts.packages, **held}))
    return any(each.severity == "error" and each.fault.key == hit.fault.key for each in at_oldest)


def _requirements_are_known(line: RequirementLine, facts: Facts) -> bool:
    is_indexed = line.source == "index" and index.release(str(line.name), facts.version(str(line.name)))
    return bool(is_indexed) or line.name in table("stacks")["bystanders"]["packages"]
