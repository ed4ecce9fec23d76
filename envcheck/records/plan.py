"""The one set of changes that clears a report's findings together."""

from collections.abc import Sequence
from dataclasses import dataclass

from envcheck.records.run import Location


@dataclass(frozen=True)
class Move:
    """What happens to one package. None is a package that is not installed."""

    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Edit:
    """A change that no installer makes: to one of the user's files, or to the machine."""

    id: str  # of the rule that asks for it
    location: Location | None
    text: str


@dataclass(frozen=True)
class FixPlan:
    command: str | None = None  # None if no package has to change
    install: tuple[str, ...] = ()  # the requirements in that command
    uninstall: tuple[str, ...] = ()
    moves: tuple[Move, ...] = ()  # what it does to each package, dependencies included
    edits: tuple[Edit, ...] = ()
    remarks: tuple[str, ...] = ()  # sentences to read before applying it
    left: tuple[str, ...] = ()  # the ids of the errors and warnings that remain after it
    scope: str | None = None  # the file of requirements, or the nodes of a cluster, that it is for

    def includes(self, other: "FixPlan") -> bool:
        return self.scope == other.scope and all(
            set(getattr(other, part)) <= set(getattr(self, part))
            for part in ("install", "uninstall", "edits", "left")
        )


def distinct(plans: Sequence[FixPlan]) -> tuple[FixPlan, ...]:
    """Without each plan that another already includes."""
    kept: list[FixPlan] = []
    for plan in plans:
        if not any(other.includes(plan) for other in kept):
            kept = [*(other for other in kept if not plan.includes(other)), plan]
    return tuple(kept)
