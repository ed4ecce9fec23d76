"""What the stack holds, from its metadata alone."""

from __future__ import annotations

import contextlib
import re
from importlib import metadata

from envcheck.stages.script.outcome import Absent, Failed, Skipped

# What a locked repository's training entry points import. `lock` fills it in.
REPOSITORY_MODULES: tuple[str, ...] = ()


def installed(distribution: str) -> str | None:
    for spelling in (distribution, distribution.replace("-", "_")):  # Python 3.8 tells them apart
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(spelling)
    return None


def release(distribution: str) -> tuple[int, ...]:
    """Its major and minor, or () if it is not installed."""
    return tuple(int(part) for part in re.findall(r"\d+", installed(distribution) or "")[:2])


def needs(distribution: str) -> str:
    """Its name and version, for the stage's detail."""
    if not installed(distribution):
        raise Absent(f"{distribution} is not installed.")
    return f"{distribution} {installed(distribution)}"


def trains_with_trl() -> bool:
    """A stack with another trainer may hold a TRL from before GRPO, as verl does for its value head."""
    return release("trl") >= (0, 14)


def needs_trl() -> None:
    if trains_with_trl():
        return
    if installed("verl"):
        raise Absent("This stack trains with verl, and the step is TRL's.")
    if installed("trl") and not REPOSITORY_MODULES:
        raise Failed(f"TRL {installed('trl')} has no GRPO, which came in 0.14.")
    if not installed("torch"):
        raise Failed("Neither TRL nor verl is installed, nor torch for another trainer.")
    raise Skipped("The steps are written for TRL 0.14+ and verl, and this stack has neither", "a GRPO step")
