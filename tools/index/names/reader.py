"""A published release as a Source that parses no file twice, whichever releases hold it."""

import ast
import hashlib
import pickle
import sqlite3
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from envcheck import python_syntax
from envcheck.catalog.providers import import_name
from envcheck.interfaces import python
from envcheck.interfaces.python.package import PackageSource
from envcheck.interfaces.python.summary import Summary
from tools.index.archives import Archive
from tools.index.pypi import Published, cache_folder

T = TypeVar("T")


def as_installed(name: str) -> str:
    """OpenRLHF's wheels keep the package under NAME.data/purelib."""
    return name.rpartition(".data/purelib/")[2]


class Listed(Archive):
    """The archive is opened only for a file that no earlier run has read."""

    def __init__(self, release: Published, checksums: Mapping[str, str]) -> None:
        self._members = {as_installed(name): name for name in checksums}
        super().__init__(self._members)
        self._release, self._checksums = release, checksums

    @cached_property
    def _archive(self) -> Archive:
        return self._release.files()

    def read(self, name: str) -> bytes:
        return self._archive.read(self._members[name])

    def checksum(self, name: str) -> str:
        return self._checksums[self._members[name]]

    def close(self) -> None:
        vars(self).pop("_archive", None)


class PublishedSource(PackageSource):
    def __init__(self, release: Published, checksums: Mapping[str, str]) -> None:
        self.listed = Listed(release, checksums)
        super().__init__(self.listed, import_name(release.package))

    def read_summary(self, path: str, module: str) -> Summary:
        key = f"{_reader_digest()} {path} {self.listed.checksum(path)}"
        return _remembered(key, lambda: PackageSource.read_summary(self, path, module))

    def read_exports(self, path: str) -> frozenset[str]:
        return _remembered(
            f"exports {self.listed.checksum(path)}", lambda: PackageSource.read_exports(self, path)
        )

    def checksum(self, path: str) -> str:
        return self.listed.checksum(path)

    def close(self) -> None:
        self.listed.close()
        _store().commit()


_in_memory: dict[str, Any] = {}


def _remembered(key: str, work_out: Callable[[], T]) -> T:
    if key not in _in_memory:
        row = _store().execute("SELECT value FROM memo WHERE key = ?", (key,)).fetchone()
        _in_memory[key] = pickle.loads(row[0]) if row else work_out()
        if not row:
            _store().execute(
                "INSERT OR REPLACE INTO memo VALUES (?, ?)", (key, pickle.dumps(_in_memory[key]))
            )
    found: T = _in_memory[key]
    return found


@cache
def _store() -> sqlite3.Connection:
    cache_folder().mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(cache_folder() / "summaries.sqlite")
    store.executescript("PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS memo (key PRIMARY KEY, value)")
    return store


@cache
def _reader_digest() -> str:
    """Changes with the code that makes a summary, but not with its comments or layout."""
    paths = {*Path(python.__file__).parent.glob("*.py"), Path(python_syntax.__file__)}
    trees = (ast.parse(path.read_bytes()) for path in sorted(paths) if path.stem not in ("package", "script"))
    return hashlib.sha256("".join(map(ast.dump, trees)).encode()).hexdigest()[:12]
