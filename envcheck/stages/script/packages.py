"""What the stack holds, from its metadata alone."""

from __future__ import annotations

import contextlib
import re
from importlib import metadata

from envcheck.stages.script.outcome import Absent, Failed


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
    """False for a verl stack, which may hold a TRL from before GRPO for its value head."""
    if release("trl") >= (0, 14):
        return True
    if installed("verl"):
        return False
    trl = installed("trl")
    raise Failed(
        f"TRL {trl} has no GRPO, which came in 0.14." if trl else "Neither TRL nor verl is installed."
    )


def needs_trl() -> None:
    if not trains_with_trl():
        raise Absent("This stack trains with verl, and the step is TRL's.")
