"""What to lock: profiles, repositories, requirement files and specs, as one list."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envcheck.catalog.frameworks import frameworks
from envcheck.locking.indexes import RequestIndexes
from envcheck.locking.pins import Pin
from envcheck.locking.record import Given
from envcheck.records.installs import LocalPackage
from envcheck.records.repository import Repository
from envcheck.records.run import Run, Setting
from envcheck.versions import admits_python, canonical


@dataclass(frozen=True)
class Tree:
    """A package from git, an archive's URL or a folder."""

    pin: Pin
    requires: tuple[Requirement, ...]  # on the target, and with the extras that were asked for
    build_requires: tuple[str, ...]


@dataclass(frozen=True)
class Request:
    requirements: tuple[Requirement, ...]
    constraints: tuple[Requirement, ...] = ()
    indexes: RequestIndexes = field(default_factory=RequestIndexes)
    torch_backend: str | None = None  # "cu126" or "cpu", from PyTorch's index; None is the default index
    flash_attn: str | None = None  # "build" rather than step back to a torch with a wheel, or "none"
    overrides: tuple[Requirement, ...] = ()
    profiles: tuple[str, ...] = ()  # those that `requirements` were taken from
    pythons: Mapping[str, str] = field(default_factory=dict)  # by the file that settles it
    requires_python: Mapping[str, SpecifierSet] = field(default_factory=dict)  # by file
    backend_is_implied: bool = False  # a file names PyTorch's index, and --torch-backend was not given
    given: Given = field(default_factory=Given)  # with each path as it was typed
    repositories: Mapping[str, Repository] = field(default_factory=dict)  # by the word that names each
    build: frozenset[str] = frozenset()  # the packages whose build code may run
    without_dependencies: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()  # never installed, whoever requires them
    metadata: tuple[Mapping[str, Any], ...] = ()  # the project's dependency-metadata, for uv
    prerelease: str | None = None  # as uv's --prerelease
    trees: Mapping[str, Tree] = field(default_factory=dict)  # filled in once the target and date are known

    @property
    def local(self) -> list[LocalPackage]:
        return [package for one in self.repositories.values() for package in one.local]

    @property
    def repository(self) -> Repository | None:
        """The one that is named by its folder, or else installs one."""
        named = (one for word, one in self.repositories.items() if Path(word).is_dir())
        return next(named, None) or next((one for one in self.repositories.values() if one.local), None)

    @property
    def names_a_folder(self) -> bool:
        return any(Path(word).is_dir() for word in self.repositories)

    def from_root(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.repository.root.resolve() if self.repository else None)

    @property
    def by_name(self) -> Mapping[str, Requirement]:
        return {canonical(one.name): one for one in self.requirements}

    def about(self, name: str) -> list[Requirement]:
        return [one for one in (*self.requirements, *self.constraints) if canonical(one.name) == name]

    def file_against(self, python: str) -> str | None:
        """A file whose requires-python excludes this Python."""
        ranges = self.requires_python
        return next((file for file in ranges if not admits_python(ranges[file], python)), None)

    @property
    def run(self) -> Run:
        """The run that such a stack is for, so that a fault in a feature that was asked for is an error."""
        asked = {*self.by_name, *(package.name for package in self.local)}
        # A framework with no GRPO entry of its own, such as one that only patches TRL, leaves the run to TRL.
        trainers = (each for each in frameworks() if each.grpo_entry and each.distribution in asked)
        framework = next((each.name for each in trainers), None)
        values: dict[str, bool] = {"grpo": True} if framework else {}
        if "vllm" in asked or any("vllm" in one.extras for one in self.requirements):
            values["vllm"] = True
        elif framework == "trl":
            values["vllm"] = False
        settings = {name: Setting(name, value) for name, value in values.items()}
        return Run(
            framework, settings=settings, scripts=self.repository.code.sources if self.repository else {}
        )
