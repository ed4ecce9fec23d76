"""A finding about packages that are not installed yet: where it is in the user's file, and how sure it is."""

from dataclasses import replace

from envcheck.diagnose.judge import Hit
from envcheck.records.facts import Facts
from envcheck.records.installs import Prediction


def as_planned(hit: Hit, facts: Facts, prediction: Prediction) -> Hit:
    """The hit at the line that asks for its package, and at most a warning if a version is a guess."""
    if hit.fault.location or hit.fault.excerpt:
        return hit
    to_move = " ".join(spec for remedy in hit.remedies[:1] for spec in remedy.install)
    lines = [one for one in reversed(prediction.requirements) if one.name in hit.fault.packages]
    line = min(lines, key=lambda one: str(one.name) not in to_move, default=None)
    hit = replace(hit, fault=replace(hit.fault, location=line.location if line else None))
    loose = [f"{name} {facts.version(name)}" for name in sorted(hit.fault.packages & prediction.loose)]
    if not loose:
        return hit
    caveat = f"Not pinned, and so taken as the newest match: {', '.join(loose)}. --online resolves in full."
    severity = "warning" if hit.severity == "error" else hit.severity
    return replace(hit, severity=severity, caveats=(*hit.caveats, caveat))
