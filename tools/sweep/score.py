"""Verdicts against outcomes.

A stack that fails is called right only by an error finding, and one that trains only by none.
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import envcheck
from envcheck.records.findings import Report
from tools.sweep.outcomes import Outcome
from tools.sweep.stacks import install


def verdicts(outcome: Outcome, venv: Path | None) -> dict[str, list[str]]:
    """The errors that each judge sees. `doctor` runs live only if there is a `venv` to install into."""
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder, "freeze.txt")
        listing.write_text(outcome.freeze, encoding="utf-8")
        found = {"doctor --from": _errors(envcheck.doctor(dump=listing))}
    if venv:
        found["doctor"] = _errors(envcheck.doctor(python=install(venv, outcome.pins)))
    return {**found, "pip check": [] if outcome.pip_check_passed else ["a requirement is not met"]}


def _errors(report: Report) -> list[str]:
    return [f"{each.id}: {each.title}" for each in report.findings if each.severity == "error"]


def table(scored: Sequence[tuple[Outcome, Mapping[str, Sequence[str]]]]) -> str:
    failing = sum(not outcome.trains for outcome, _ in scored)
    training = len(scored) - failing
    rows = [
        f"| | Right, of {len(scored)} | Caught, of {failing} failing | False alarms, of {training} working |",
        "|---|---|---|---|",
    ]
    for judge in scored[0][1]:
        caught = sum(bool(found[judge]) for outcome, found in scored if not outcome.trains)
        alarms = sum(bool(found[judge]) for outcome, found in scored if outcome.trains)
        rows.append(f"| `{judge}` | {caught + training - alarms} | {caught} | {alarms} |")
    return "\n".join(rows)
