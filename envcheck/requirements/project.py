"""A Python project's metadata, whichever of its files declare it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envcheck.records.installs import RequirementLine, UvIndex
from envcheck.records.run import Location

ALL_EXTRAS = "*"  # in place of their names, for --all-extras
# The text of a line that installs a project as its own tool does: with its default groups, and the project
# itself only if it is a package.
AS_IT_SAYS = "the project"


@dataclass(frozen=True)
class Listed:
    """A list of requirements, with what came along from the files that it names."""

    requirements: tuple[RequirementLine, ...] = ()
    index_options: tuple[str, ...] = ()
    unread: tuple[Location, ...] = ()
    files: tuple[str, ...] = ()

    def __add__(self, other: "Listed") -> "Listed":
        return Listed(
            self.requirements + other.requirements,
            self.index_options + other.index_options,
            self.unread + other.unread,
            self.files + other.files,
        )


@dataclass(frozen=True)
class Project:
    path: Path  # of the leading file
    name: str | None = None  # canonical, like the names of extras and groups
    version: str | None = None
    dependencies: Listed = Listed()
    extras: Mapping[str, Listed] = field(default_factory=dict)
    groups: Mapping[str, Listed] = field(default_factory=dict)
    requires_python: str | None = None
    build_requires: tuple[str, ...] | None = None  # None if it is only a list of dependencies
    scripts: tuple[str, ...] = ()  # the modules of its console scripts
    uv: Mapping[str, Any] = field(default_factory=dict)  # tool.uv
    indexes: tuple[UvIndex, ...] = ()
    bounds: tuple[RequirementLine, ...] = ()  # constraints and overrides, which hold only for the top project

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def options(self) -> list[str]:
        """The names of its extras and groups."""
        return list(dict.fromkeys([*self.extras, *self.groups]))

    def listed(self, option: str) -> Listed:
        """What an extra or a group adds, or for "" the project's own dependencies."""
        if not option:
            return self.dependencies
        return self.extras.get(option) or self.groups.get(option) or Listed()
