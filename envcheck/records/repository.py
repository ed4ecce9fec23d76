"""A repository as read for a lock: all that it installs, as one list."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from envcheck.records.installs import LocalPackage, RequirementLine, UvIndex
from envcheck.records.run import Location


@dataclass(frozen=True)
class OwnCode:
    entry_points: tuple[Path, ...] = ()  # the Python files that start its training
    sources: Mapping[str, str] = field(default_factory=dict)  # of those, and its modules that they import
    imports: Mapping[str, Location] = field(default_factory=dict)  # the top-level modules of others
    maybe_own: frozenset[str] = frozenset()  # those imports that share a name with one of its files
    constraints: tuple[RequirementLine, ...] = ()  # the releases that it does not refuse


@dataclass(frozen=True)
class Repository:
    root: Path
    files: tuple[str, ...]  # those that were read, the leading one first
    # Requirements, constraints and overrides. What the local packages require is among them, and they are
    # not. A line that a later install command overrules is left out.
    requirements: tuple[RequirementLine, ...] = ()
    local: tuple[LocalPackage, ...] = ()  # installed last, in this order, without their dependencies
    index_options: tuple[str, ...] = ()  # pip's, as InstallStep has them
    indexes: tuple[UvIndex, ...] = ()  # uv's, in order of priority
    uv_settings: Mapping[str, Any] = field(default_factory=dict)  # those of tool.uv that steer a resolution
    locked: Mapping[str, str] = field(default_factory=dict)  # versions from its own lock file, by package
    without_dependencies: frozenset[str] = frozenset()  # packages that it installs with --no-deps
    python: str | None = None  # the one that its instructions set up
    requires_python: Mapping[str, str] = field(default_factory=dict)  # by file
    code: OwnCode = field(default_factory=OwnCode)  # its constraints are among `requirements` too
    # The packages that each of its extras lists.
    extras: Mapping[str, frozenset[str]] = field(default_factory=dict)
    last_commit: date | None = None
    install_changed: date | None = None  # the last commit that changed what it installs
    unread: tuple[Location, ...] = ()  # what is installed there, only running it would tell
    notes: tuple[str, ...] = ()  # each choice made in reading it, as a sentence for the user
