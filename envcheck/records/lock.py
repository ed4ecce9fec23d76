"""What `lock` hands back."""

from collections.abc import Mapping
from dataclasses import dataclass

from envcheck.records.plan import Edit, Move


@dataclass(frozen=True)
class Repair:
    changes: tuple[Move, ...]
    command: str | None  # None if there is nothing to install
    edits: tuple[Edit, ...] = ()  # that the new packages ask of the run's files


@dataclass(frozen=True)
class Locked:
    """A stack that works, and the folder that it was written to."""

    folder: str | None  # None for a repair with no --out
    target: str
    packages: Mapping[str, str]  # name -> version
    reasons: Mapping[str, str]  # for each key package, why it is at that version
    next_steps: tuple[str, ...]
    repair: Repair | None = None
