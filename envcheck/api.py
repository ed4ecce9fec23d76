"""The public names, which the package hands out when one is first used."""

from envcheck.commands.check import check
from envcheck.commands.diff import diff
from envcheck.commands.doctor import doctor, snapshot
from envcheck.commands.explain import explain
from envcheck.commands.fit import fit
from envcheck.commands.lock import lock
from envcheck.commands.rehearse import rehearse
from envcheck.commands.verify import verify
from envcheck.records.findings import Finding, Report

__all__ = [
    "Finding",
    "Report",
    "check",
    "diff",
    "doctor",
    "explain",
    "fit",
    "lock",
    "rehearse",
    "snapshot",
    "verify",
]
