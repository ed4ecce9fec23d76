"""An installed package's Python source, read as it is asked for and remembered between runs."""

import contextlib
import os
import sys
from collections.abc import Sequence
from functools import cache as memoised
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envcheck import cache
from envcheck.catalog import names
from envcheck.catalog.providers import distribution
from envcheck.interfaces import python
from envcheck.interfaces.files import Watched
from envcheck.interfaces.python.record import OPAQUE, Definition, Source, Step
from envcheck.interfaces.python.scope import FOLLOWED
from envcheck.records.facts import Site
from envcheck.urls import editable_roots
from envcheck.versions import canonical

if TYPE_CHECKING:
    from envcheck.interfaces.python.package import PackageSource


class InstalledSource:
    """Answers come from the cache, from the index if the release is unmodified, or by parsing its files."""

    def __init__(self, root: Path, package: str, version: str | None) -> None:
        self._files, self._package, self._version = Watched(root), package, version
        self._key = f"{root}/{package} {sys.version} {_reader_identity()}"
        stored = cache.load("sources", self._key) or {}
        self._definitions: dict[str, Any] = stored.get("definitions", {})
        self._steps: dict[str, Any] = stored.get("steps", {})
        self._files.seen.update(stored.get("seen", ()))
        self._unsaved = False

    def definition(self, module: str, name: str) -> Definition:
        key = f"{module}:{name}"
        if key not in self._definitions:
            # What is absent rests on more files than the fingerprint covers, and is always read.
            known = self._indexed(module).definition(module, name)
            try:
                found = self._reader.definition(module, name) if known.kind in ("absent", "opaque") else known
            except OSError:
                return OPAQUE
            self._definitions[key], self._unsaved = found, True
        return Definition(*self._definitions[key])

    def steps(self, module: str, name: str) -> Sequence[Step]:
        key = f"{module}:{name}"
        if key not in self._steps:
            try:
                self._steps[key] = self._indexed(module).steps(module, name) or self._reader.steps(
                    module, name
                )
            except OSError:
                return ()
            self._unsaved = True
        return [Step(*step) for step in self._steps[key]]

    def save(self) -> None:
        if self._unsaved:
            self._unsaved = False
            value = {"definitions": self._definitions, "steps": self._steps, "seen": sorted(self._files.seen)}
            cache.store("sources", self._key, value, self.consulted())

    def consulted(self) -> list[str]:
        return self._files.consulted()

    def _indexed(self, module: str) -> Source:
        return self._release if self._release and module in self._unchanged else names.EMPTY

    @cached_property
    def _release(self) -> names.IndexedSource | None:
        return names.source(canonical(self._package), self._version) if self._package in FOLLOWED else None

    @cached_property
    def _unchanged(self) -> set[str]:
        """The indexed modules, if each is installed as it was published."""
        modules = self._release.modules() if self._release else set()
        with contextlib.suppress(OSError):
            if self._release and self._reader.fingerprint(modules) == self._release.fingerprint:
                return modules
        return set()

    @cached_property
    def _reader(self) -> "PackageSource":
        # Imported late, as a warm run parses nothing.
        from envcheck.interfaces.python.package import PackageSource

        return PackageSource(self._files, self._package)


class Installation:
    """What can be imported in one live environment."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._sources: dict[str, InstalledSource | None] = {}
        self._roots: dict[str, list[Path]] = {}
        self._consulted = set(site.sys_path)
        for folder in site.sys_path:
            for name in _listed(folder):
                if "." not in name or name.endswith((".py", ".so", ".pyd")):
                    self._roots.setdefault(name.partition(".")[0], []).append(Path(folder))

    def has(self, package: str) -> bool:
        return package in self._roots

    def source(self, package: str, version: str | None) -> InstalledSource | None:
        if package not in self._sources:
            roots = [
                *self._roots.get(package, ()),
                *editable_roots(self.site.metadata.get(distribution(package))),
            ]
            self._consulted.update(f"{root}/{package}/__init__.py" for root in roots)
            # A folder with no __init__.py gives way to a real package further down the path.
            real = [root for root in roots if os.path.isfile(root / package / "__init__.py")]  # noqa: PTH113
            folders = real or [root for root in roots if os.path.isdir(root / package)]  # noqa: PTH112
            self._sources[package] = InstalledSource(folders[0], package, version) if folders else None
        return self._sources[package]

    def save(self) -> None:
        for source in filter(None, self._sources.values()):
            source.save()

    def consulted(self) -> list[str]:
        sources = filter(None, self._sources.values())
        return [*self._consulted, *(path for source in sources for path in source.consulted())]


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


@memoised
def _reader_identity() -> str:
    """Answers given by another envcheck are not reused."""
    reader = sorted(Path(python.__file__).parent.glob("*.py"))
    parser = Path(cache.__file__).with_name("python_syntax.py")
    return " ".join(map(cache.identity, [*reader, parser]))
