"""A repository as read for a lock: all that it installs, as one list."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from envcheck.records.installs import LocalPackage, RequirementLine, UvIndex
from envcheck.records.run import Location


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
    entry_points: tuple[Path, ...] = ()  # the Python files that start its training
    last_commit: date | None = None
    install_changed: date | None = None  # the last commit that changed what it installs
    unread: tuple[Location, ...] = ()  # what is installed there, only running it would tell
    notes: tuple[str, ...] = ()  # each choice made in reading it, as a sentence for the user
