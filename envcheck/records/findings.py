"""What a command concludes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from envcheck.records.lock import Locked
from envcheck.records.memory import Memory
from envcheck.records.plan import FixPlan, distinct
from envcheck.records.redaction import redacted
from envcheck.records.run import Location, RunReading

Severity = Literal["error", "warning", "note"]
Evidence = Literal["rule", "proof", "run"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    detail: str
    fix: str
    evidence: Evidence
    sources: tuple[str, ...] = ()
    location: Location | None = None
    excerpt: str | None = None


@dataclass(frozen=True)
class Unchecked:
    id: str
    needs: str
    how: str


@dataclass(frozen=True)
class Stage:
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass(frozen=True)
class Change:
    """A fact that differs between two environments."""

    name: str  # a package, a variable, or one of python, gpu, driver, nvcc, glibc, arch, ram, shm
    before: str
    after: str
    suspect: bool = False  # a finding that only the second has is about it


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    stages: tuple[Stage, ...] | None = None
    lock: Locked | None = None
    memory: Memory | None = None
    changes: tuple[Change, ...] | None = None
    nodes: int | None = None  # of a cluster, silent ones included
    passed: int = 0  # checks that had the facts they need and found nothing
    stand_ins: tuple[str, ...] | None = None  # what a rehearsal replaced or made small
    log: str | None = None  # the file that holds a rehearsal's whole output
    undecided: bool | None = None  # a rehearsal stopped for a reason of its own
    reading: RunReading | None = None  # set if launch files were given
    plans: tuple[FixPlan, ...] = ()  # one, unless several files or kinds of node were judged

    def __post_init__(self) -> None:
        # Findings quote the user's files and logs. Hiding secrets here means that no check can forget to.
        for name, part in vars(self).items():
            object.__setattr__(self, name, redacted(part))

    def with_scope(self, scope: str) -> "Report":
        """With its plan marked as being for that file, or those nodes."""
        return replace(self, plans=tuple(replace(plan, scope=scope) for plan in self.plans))

    def fails(self, *, strict: bool = False) -> bool:
        failing = ("error", "warning") if strict else ("error",)
        return (
            bool(self.undecided)
            or any(finding.severity in failing for finding in self.findings)
            or any(stage.status == "failed" for stage in self.stages or ())
        )


def by_severity(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each once, the most serious first."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity)))


def combined(reports: Sequence[Report]) -> Report:
    """Each finding once, most serious first. The count of passed checks is the lowest of them."""
    return Report(
        by_severity(finding for report in reports for finding in report.findings),
        tuple(dict.fromkeys(item for report in reports for item in report.unchecked)),
        passed=min((report.passed for report in reports if report.passed), default=0),
        reading=next((report.reading for report in reports if report.reading), None),
        plans=distinct([plan for report in reports for plan in report.plans]),
    )
