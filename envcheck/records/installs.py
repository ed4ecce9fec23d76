"""What a requirements file, project or Dockerfile is going to install."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from envcheck.records.run import Location

# A release from an index, a wheel by URL, a checkout or archive, conda's build, or what an image holds.
Source = Literal["index", "wheel", "tree", "conda", "image"]
# A constraint installs nothing; an override also displaces what other packages require.
Role = Literal["requirement", "constraint", "override"]


@dataclass(frozen=True)
class RequirementLine:
    location: Location | None  # None on the command line
    text: str  # as written, less any URL, so it may be shown
    name: str | None = None  # canonical
    specifier: str = ""
    extras: tuple[str, ...] = ()
    marker: str | None = None
    url: str | None = None  # may hold credentials
    source: Source = "index"
    role: Role = "requirement"
    problem: str | None = None  # why an installer cannot read it
    unquoted: bool = False  # the shell takes its > for a redirection, so the installer sees no range
    editable: bool = False
    index: str | None = None  # the URL of the only index that may supply it; may hold credentials


@dataclass(frozen=True)
class UvIndex:
    """An entry of tool.uv.index."""

    url: str  # may hold credentials
    name: str | None = None
    explicit: bool = False  # it supplies only the requirements that name it
    default: bool = False  # it replaces PyPI, and is asked last
    flat: bool = False  # a list of files, as for --find-links


@dataclass(frozen=True)
class LocalPackage:
    """A project in a folder, as far as its files tell without a build."""

    name: str  # canonical
    folder: Path
    version: str | None = None  # None where only a build would tell
    editable: bool = True
    extras: tuple[str, ...] = ()  # those that are installed
    build_requires: tuple[str, ...] = ()
    requires_python: str | None = None


@dataclass(frozen=True)
class InstallStep:
    """One run of an installer."""

    requirements: tuple[RequirementLine, ...]
    # Such as "--extra-index-url=...", "--trusted-host=...", "--no-index" and "--pre"; may hold credentials.
    index_options: tuple[str, ...] = ()
    resolves: bool = True  # False under --no-deps, and for a lock file
    upgrades: bool = False
    isolated: bool = True  # False under --no-build-isolation
    removes: tuple[str, ...] = ()
    folder: Path | None = None  # a command's working directory; None if unknown or not on this machine
    local: tuple[LocalPackage, ...] = ()  # the projects whose requirements are among this step's
    indexes: tuple[UvIndex, ...] = ()
    uv_settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    locked: tuple[RequirementLine, ...] = ()  # the pins of a lock file beside the project
    files: tuple[str, ...] = ()  # those that it was read from
    command: Location | None = None  # None for a file of requirements


@dataclass(frozen=True)
class BaseImage:
    name: str
    location: Location
    cuda: str | None = None
    nvcc: bool | None = None
    glibc: str | None = None


@dataclass(frozen=True)
class Conflict:
    package: str  # for which no release is left
    requirements: tuple[RequirementLine, ...]
    reason: str
    way_out: tuple[RequirementLine, str] | None = None  # a line, and the version with which it would fit


@dataclass(frozen=True)
class InstallPlan:
    steps: tuple[InstallStep, ...]
    python: str | None = None  # where the file settles it
    requires_python: str | None = None
    image: BaseImage | None = None
    unread: tuple[Location, ...] = ()  # what is installed there, only running it would tell
    files: tuple[str, ...] = ()  # the scripts that it was read from; each step names its own files
    notes: tuple[str, ...] = ()  # the choices made in reading it
    preinstalled: bool = False  # it installs over packages of which nothing is known, as a notebook does


@dataclass(frozen=True)
class DryRun:
    """A step as uv resolved it."""

    versions: Mapping[str, str] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()  # what only a build could resolve
    refusal: str | None = None


@dataclass(frozen=True)
class Displaced:
    """A line that a later step overrules."""

    requirement: RequirementLine
    version: str  # that replaces it
    way_out: tuple[str, str] | None = (
        None  # a package of that step, and its newest release that keeps the line
    )


@dataclass(frozen=True)
class Prediction:
    """How a plan turns out on a target, beside the packages that it leaves."""

    plan: InstallPlan  # less the requirements whose markers do not hold
    conflicts: tuple[Conflict, ...] = ()
    loose: frozenset[str] = frozenset()  # packages whose version is the newest match, and not a pin
    displaced: tuple[Displaced, ...] = ()
    dry_runs: tuple[DryRun, ...] = ()
    # For each loose package, the oldest release that the user's own lines admit.
    oldest: Mapping[str, str] = field(default_factory=dict)

    @property
    def requirements(self) -> list[RequirementLine]:
        return [requirement for step in self.plan.steps for requirement in step.requirements]
