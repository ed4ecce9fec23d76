"""One read-only view of a package's files, whether they are installed or still in an archive."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol


class PackageFiles(Protocol):
    """Names are relative to site-packages, with forward slashes: "trl/trainer/utils.py"."""

    def names(self, folder: str = "") -> list[str]:
        """Every file at any depth under `folder`, sorted."""

    def files_in(self, folder: str) -> list[str]:
        """The files directly in `folder`, sorted."""

    def exists(self, name: str) -> bool:
        """Whether there is a file or a folder of that name."""

    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError if there is no such file."""

    def open(self, name: str) -> IO[bytes]:
        """A real file, with a descriptor, for binaries too large to read whole."""


@dataclass(frozen=True)
class Folder:
    root: Path

    def names(self, folder: str = "") -> list[str]:
        return sorted(self._walk(folder.strip("/")))

    def files_in(self, folder: str) -> list[str]:
        # Asking `exists` also tells a subclass that notes what is consulted of this folder.
        if not self.exists(folder):
            return []
        _, _, files = next(os.walk(self.root / folder), ("", [], []))
        return sorted(f"{folder}/{name}" for name in files)

    def exists(self, name: str) -> bool:
        return os.access(f"{self.root}/{name}", os.F_OK)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def open(self, name: str) -> IO[bytes]:
        path = self.root / name
        if not path.is_file():
            raise FileNotFoundError(name)
        return path.open("rb")

    def _walk(self, folder: str) -> Iterator[str]:
        start = len(os.path.join(self.root, ""))  # noqa: PTH118 - the root may or may not end in a slash
        for parent, folders, files in os.walk(self.root / folder):
            folders[:] = [name for name in folders if name != "__pycache__"]
            yield from (f"{parent}/{name}"[start:] for name in files)


@dataclass(frozen=True)
class Watched(Folder):
    """Notes each path that an answer rests on."""

    seen: set[str] = field(default_factory=set)

    def names(self, folder: str = "") -> list[str]:
        found = super().names(folder)
        self.seen.add(folder)
        self.seen.update(name.rpartition("/")[0] for name in found)
        return found

    def exists(self, name: str) -> bool:
        self.seen.add(name)
        return super().exists(name)

    def read(self, name: str) -> bytes:
        self.seen.add(name)
        return super().read(name)

    def consulted(self) -> list[str]:
        return [f"{self.root}/{name}" for name in self.seen]
