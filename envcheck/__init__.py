"""Find what will break a GRPO run before it starts.

What `__all__` names is public, as docs/api.md describes it. Every module below is private.
"""

from envcheck.commands.check import check
from envcheck.commands.diff import diff
from envcheck.commands.doctor import doctor, snapshot
from envcheck.commands.explain import explain
from envcheck.commands.fit import fit
from envcheck.commands.lock import lock
from envcheck.commands.verify import verify
from envcheck.records.findings import Finding, Report

__all__ = ["Finding", "Report", "check", "diff", "doctor", "explain", "fit", "lock", "snapshot", "verify"]
