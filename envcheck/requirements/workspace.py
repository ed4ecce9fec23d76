"""The files that an install script or an image's build sees, and where they are on this machine."""

import glob
import os
import posixpath
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.run import Location
from envcheck.shell.values import HOLE, is_known
from envcheck.shell.variables import Variables
from envcheck.text import read_named_file


@dataclass(frozen=True)
class TextFile:
    path: Path
    text: str
    shell: str = ""


class Workspace:
    """The working directory is the shell's PWD, so it ends with a subshell and is merged after a branch."""

    live = False

    def __init__(self, file: Path, variables: Variables) -> None:
        self.variables = variables
        self._roots = _possible_roots(file)
        self._mounts: list[tuple[str, Path]] = []  # a path as the shell sees it, and its place here
        self._written: dict[str, TextFile | None] = {}

    @classmethod
    def around_script(cls, file: Path, variables: Variables) -> "Workspace":
        """A script is taken to start in its own folder, or else in one above it in the repository."""
        workspace = cls(file, variables)
        start = os.path.abspath(file.parent)  # noqa: PTH100 - resolve() would follow links
        workspace._mounts = [(start, root) for root in reversed(workspace._roots)]
        for root in workspace._roots:
            workspace._mounts.insert(0, (os.path.abspath(root), root))  # noqa: PTH100
        workspace.enter(start, Location(str(file)))
        return workspace

    def for_next_stage(self, variables: Variables) -> "Workspace":
        """A copy for a Docker stage that starts from this one."""
        workspace = copy(self)
        workspace.variables = variables
        workspace._mounts, workspace._written = list(self._mounts), dict(self._written)
        return workspace

    def copy_in(self, source: str, destination: str) -> None:
        """Note a Dockerfile's COPY of `source`, which may be a pattern, from the build's context."""
        target = self._absolute(destination)
        # The context is not written anywhere, so each possible one counts, and the nearest wins.
        for root in reversed(self._roots):
            for name in glob.glob(source.lstrip("/") or ".", root_dir=root):  # noqa: PTH207
                place = root / name
                self._mounts.append((target, place))
                if not place.is_dir():
                    self._mounts.append((posixpath.join(target, place.name), place))

    def enter(self, folder: str, at: Location) -> None:
        previous = self.variables.text("PWD")
        target = self.variables.text("OLDPWD") if folder == "-" else self._absolute(folder)
        self.variables.assign("PWD", target, at, export=True)
        self.variables.assign("OLDPWD", previous, at)

    def write(self, name: str, text: str, at: Location) -> None:
        # Blank lines keep the text on the lines that it has in the script.
        file = TextFile(Path(at.file), "\n" * ((at.line or 1) - 1) + text)
        self._written[self._absolute(name)] = file if is_known(text + self._absolute(name)) else None

    def forget(self, name: str) -> None:
        """Note that a command edits this file, so that what is on disk no longer counts."""
        self._written[self._absolute(name)] = None

    def folder(self) -> Path | None:
        """The working directory on this machine, or None if it is unknown or outside the repository."""
        folders = list(filter(os.path.isdir, self._places(self._absolute("."))))
        # Where the starting folder is in doubt, `pip install .` is meant for the one with a project.
        return min(folders, key=lambda folder: not _is_project(folder), default=None)

    def read(self, name: str) -> TextFile | None:
        path = self._absolute(name)
        if path in self._written:
            return self._written[path]
        place = next(filter(os.path.isfile, self._places(path)), None)
        return TextFile(place, read_named_file(place)) if place else None

    def find_script(self, name: str, beside: str) -> TextFile | None:
        if posixpath.basename(name) == "activate":  # a virtual environment's, which installs nothing
            return None
        try:
            return self.read(name)
        except InputError:  # such as Miniconda's installer, which is mostly an archive
            return None

    def _absolute(self, name: str) -> str:
        path = posixpath.join(self.variables.text("PWD"), name)
        return posixpath.normpath(path) if is_known(path) else HOLE

    def _places(self, path: str) -> Iterator[Path]:
        for target, place in reversed(self._mounts):
            if is_known(path) and Path(path).is_relative_to(target):
                yield place / Path(path).relative_to(target)


def _is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ("pyproject.toml", "setup.py"))  # noqa: PTH113


def _possible_roots(file: Path) -> list[Path]:
    """The file's folder, then those above it as far as the repository's root or the current folder."""
    roots = [file.parent]
    here = Path.cwd()
    folder = Path(os.path.abspath(file.parent))  # noqa: PTH100
    for count, top in enumerate([folder, *folder.parents]):
        if top == here or os.path.exists(top / ".git"):  # noqa: PTH110 - never raises
            return roots + [Path(os.path.normpath(file.parent / ("../" * up))) for up in range(1, count + 1)]
    return [*roots, Path()]
