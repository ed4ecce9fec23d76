"""A default that changed under a run, and how much that matters."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from envcheck.catalog.tables import table
from envcheck.records.run import Location

UNKNOWN: Any = object()  # a default that only running would tell


@dataclass(frozen=True)
class ChangedDefault:
    name: str
    before: Any
    after: Any
    line: str | None  # that keeps the old behaviour, in the run's own syntax; None if there is none
    owner: str = ""  # whose option it is, if not the trainer's: "vLLM's"
    location: Location | None = None  # where the line goes, if not among the trainer's options

    @property
    def rank(self) -> int | None:
        """Its place among the options that change what is learnt; None if it is not one of them."""
        patterns = table("defaults")["learning"]
        return next((place for place, each in enumerate(patterns) if fnmatchcase(self.name, each)), None)


def is_quiet(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in table("defaults")["quiet"])


def entries_for(name: str, key: str) -> list[Any]:
    """The values of one of the tables that are keyed by patterns."""
    return [value for pattern, value in table("defaults")[key].items() if fnmatchcase(name, pattern)]


def usual_form(name: str, value: Any) -> Any:
    for groups in entries_for(name, "same"):
        for group in groups:
            if any(value == from_toml(each) for each in group):
                return group[0]
    return value


def from_toml(value: Any) -> Any:
    """TOML has no null."""
    return None if value == "None" else value
