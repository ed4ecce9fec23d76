"""The files that an install script or an image's build sees, and where they are on this machine."""

import glob
import os
import posixpath
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.run import Location
from envcheck.requirements.paths import possible_roots
from envcheck.requirements.project_files import is_project
from envcheck.requirements.sources import git_url
from envcheck.shell.values import HOLE, is_known
from envcheck.shell.variables import Variables
from envcheck.text import read_named_file
from envcheck.versions import canonical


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
        self._roots = possible_roots(file)
        self._mounts: list[tuple[str, Path]] = []  # a path as the shell sees it, and its place here
        self._written: dict[str, TextFile | None] = {}
        self._clones: dict[str, tuple[str, str | None]] = {}  # by folder: the remote, and the revision
        self._own_folder: str | None = None  # the next `cd` into it stays where it is
        self.own_names: Collection[str] = ()  # of the repository, whose README may `cd` into it
        self._top = ""  # where a script starts
        self.scripts: list[str] = [str(file)]  # those that were followed

    @classmethod
    def around_script(cls, file: Path, variables: Variables) -> "Workspace":
        """A script is taken to start in its own folder, or else in one above it in the repository."""
        workspace = cls(file, variables)
        start = os.path.abspath(file.parent)  # noqa: PTH100 - resolve() would follow links
        workspace._mounts = [(start, root) for root in reversed(workspace._roots)]
        for root in workspace._roots:
            workspace._mounts.insert(0, (os.path.abspath(root), root))  # noqa: PTH100
        workspace._top = start
        workspace.enter(start, Location(str(file)))
        return workspace

    def for_next_stage(self, variables: Variables) -> "Workspace":
        """A copy for a Docker stage that starts from this one."""
        workspace = copy(self)
        workspace.variables = variables
        workspace._mounts, workspace._written = list(self._mounts), dict(self._written)
        workspace._clones = dict(self._clones)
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
        # Scripts that were pasted together name a second folder from the top, as they did the first.
        from_top = posixpath.normpath(posixpath.join(self._top, folder)) if self._top else target
        if target == self._own_folder:
            target, self._own_folder = previous, None
        elif not self._exists(target) and not folder.startswith("..") and self._exists(from_top):
            target = from_top
        elif not self._exists(target) and canonical(posixpath.basename(target)) in self.own_names:
            target = self._top
        self.variables.assign("PWD", target, at, export=True)
        self.variables.assign("OLDPWD", previous, at)

    def write(self, name: str, text: str, at: Location) -> None:
        # Blank lines keep the text on the lines that it has in the script.
        file = TextFile(Path(at.file), "\n" * ((at.line or 1) - 1) + text)
        self._written[self._absolute(name)] = file if is_known(text + self._absolute(name)) else None

    def forget(self, name: str) -> None:
        """Note that a command edits this file, so that what is on disk no longer counts."""
        self._written[self._absolute(name)] = None

    def place(self, name: str = ".") -> Path | None:
        """Where this is on this machine, or None if it is unknown, missing or outside the repository."""
        path = self._absolute(name)
        places = filter(os.path.exists, self._places(path)) if not self._clone_of(path) else iter(())
        # Where the starting folder is in doubt, `pip install .` is meant for the one with a project.
        return min(places, key=lambda place: not is_project(place), default=None)

    def clone(self, remote: str, folder: str, revision: str | None) -> None:
        """Note a `git clone`. Into a folder that is here already, it changes nothing."""
        if self.place(folder) is None:
            self._clones[self._absolute(folder)] = remote, revision

    def clone_itself(self, folder: str) -> None:
        """Note a `git clone` of the repository that is being read."""
        if self._exists(self._absolute(folder)):  # its package has the same name
            self._own_folder = self._absolute(folder)
        else:
            self._mounts.append((self._absolute(folder), self._roots[0]))

    def leave_clones(self, at: Location) -> None:
        """Go back to the top. Each section of a README starts there, whatever the last one cloned."""
        if self._clone_of(self._absolute(".")) or not self._exists(self._absolute(".")):
            self.enter(self._top, at)

    def check_out(self, folder: str, revision: str) -> None:
        if clone := self._clone_of(self._absolute(folder)):
            self._clones[clone] = self._clones[clone][0], revision

    def cloned_url(self, name: str) -> str | None:
        """For a place in a clone, the URL that a requirement would name it by."""
        path = self._absolute(name)
        clone = self._clone_of(path)
        if clone is None:
            return None
        inside = posixpath.relpath(path, clone)
        url = git_url(*self._clones[clone]) + ("" if inside == "." else f"#subdirectory={inside}")
        return url if is_known(url) else None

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
            script = self.read(name)
        except InputError:  # such as Miniconda's installer, which is mostly an archive
            return None
        self.scripts += [str(script.path)] if script else []
        return script

    def _exists(self, path: str) -> bool:
        return bool(self._clone_of(path)) or any(map(os.path.isdir, self._places(path)))

    def _clone_of(self, path: str) -> str | None:
        inside = (clone for clone in self._clones if is_known(path) and Path(path).is_relative_to(clone))
        return max(inside, key=len, default=None)

    def _absolute(self, name: str) -> str:
        path = posixpath.join(self.variables.text("PWD"), name)
        return posixpath.normpath(path) if is_known(path) else HOLE

    def _places(self, path: str) -> Iterator[Path]:
        for target, place in reversed(self._mounts):
            if is_known(path) and Path(path).is_relative_to(target):
                yield place / Path(path).relative_to(target)
