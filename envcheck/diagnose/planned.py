"""A finding about packages that are not installed yet: where it is in the user's file, and how sure it is."""

from collections.abc import Iterable
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.options import parts
from envcheck.diagnose.judge import Hit
from envcheck.records.facts import Facts
from envcheck.records.installs import Prediction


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
    caveat = f"Not pinned, and so taken as the newest match: {', '.join(loose)}. --online resolves in full."
    severity = "warning" if hit.severity == "error" else hit.severity
    # The installer may keep what is there, or obey a package whose requirements the index lacks.
    may_be_held = prediction.plan.preinstalled or not hit.fault.packages.issubset(index.packages())
    if may_be_held and not in_script:
        severity = "note"
    return replace(hit, severity=severity, caveats=(*hit.caveats, caveat))
