"""A model of glibc's dynamic loader: which files a process would load, and what it would not find.

The search order is that of ld.so(8). Nothing is loaded, so no code of the environment runs.
"""

import os
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from envcheck.interfaces.elf import Elf, ElfError, Version

LD_SO_CACHE = Path("/etc/ld.so.cache")

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_DEFAULT_FOLDERS = (
    *(f"{root}/lib/{arch}-linux-gnu" for arch in ("x86_64", "aarch64") for root in ("", "/usr")),
    *("/lib64", "/usr/lib64", "/lib", "/usr/lib"),
)


@dataclass(eq=False)
class Library:
    path: Path
    elf: Elf
    parent: "Library | None"  # the one whose need brought it in
    by_variable: bool = False  # found through LD_LIBRARY_PATH
    needs: dict[str, "Library | None"] = field(default_factory=dict)

    def folders(self, search_path: str | None) -> list[str]:
        expanded = re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: str(self.path.parent), search_path or "")
        return [folder for folder in expanded.split(":") if folder]


@dataclass(frozen=True)
class Refusal:
    """Something that `library` needs and that the loader does not find."""

    library: Library
    needed: str | None = None  # a library
    version: Version | None = None  # a version, or the version of the symbol
    symbol: str | None = None


class DamagedError(Exception):
    def __init__(self, path: Path, cause: ElfError) -> None:
        super().__init__(str(cause))
        self.path = path


class Process(ExitStack):
    """Holds the libraries open until it is left."""

    def __init__(self, executable: Path, variables: Mapping[str, str]) -> None:
        super().__init__()
        self.consulted: set[Path] = set()  # every path whose presence or content bore on an answer
        self._variable_folders = [
            each for each in re.split("[:;]", variables.get("LD_LIBRARY_PATH", "")) if each
        ]
        self._loaded: dict[str, Library] = {}
        self._global: list[Library] = []
        self._checked: set[Library] = set()
        self._program: Library | None = None
        self._program = self._open(executable.resolve(), None)
        if self._program:
            self.load(self._program.path, share=True)
            for name in re.findall(r"[^\s:]+", variables.get("LD_PRELOAD", "")):
                if library := self._find(name, self._program, (), ()):
                    self.load(library.path, share=True)

    @property
    def understood(self) -> bool:
        """False if this model does not fit the interpreter, as with musl or a wrapper script."""
        return self._program is not None and self._program.needs.get("libc.so.6") is not None

    def load(
        self, path: Path, *, share: bool = False, early: Sequence[Path] = (), late: Sequence[Path] = ()
    ) -> list[Library]:
        """As dlopen does: the file, then all that it needs, breadth first. `share` is RTLD_GLOBAL.

        `early` and `late` stand for libraries that Python code loads by path. They are searched
        before LD_LIBRARY_PATH and after everything else.
        """
        root = self._open(path, self._program)
        if root is None:
            raise DamagedError(path, ElfError("it is not a library for this machine"))
        scope = [root]
        for library in scope:
            for name in library.elf.needed:
                if name not in library.needs:
                    library.needs[name] = self._find(name, library, early, late)
                if (found := library.needs[name]) and found not in scope:
                    scope.append(found)
        if share:
            self._global += scope
        return scope

    def refusals(self, scope: Sequence[Library]) -> Iterator[Refusal]:
        """What is missing for the libraries that a `load` brought in, in the order the loader notices."""
        new = [library for library in scope if library not in self._checked]
        self._checked.update(new)
        for library in new:
            yield from (Refusal(library, needed=name) for name, found in library.needs.items() if not found)
        for library in new:
            for version in library.elf.needed_versions.values():
                provider = library.needs.get(version.library)
                # A provider with no versions at all only draws a warning.
                if provider and (defined := provider.elf.defined_versions) and version.name not in defined:
                    yield Refusal(library, version=version)
        for library in reversed(new):
            # Only whether a symbol is defined matters, so the likeliest providers come first.
            near = [each for each in library.needs.values() if each]
            providers = [each.elf for each in dict.fromkeys([*near, *scope, *self._global])]
            for symbol, wanted in library.elf.imports().items():
                named = library.needs.get(wanted.library) if wanted else None
                if not (named and named.elf.defines(symbol)) and not any(
                    elf.defines(symbol) for elf in providers
                ):
                    yield Refusal(library, version=wanted, symbol=symbol)

    def _find(
        self, name: str, library: Library, early: Sequence[Path], late: Sequence[Path]
    ) -> Library | None:
        if name in self._loaded:
            return self._loaded[name]
        for path, by_variable in self._candidates(name, library, early, late):
            if found := self._open(path, library):
                found.by_variable |= by_variable
                return self._loaded.setdefault(name, found)
        return None

    def _candidates(
        self, name: str, library: Library, early: Sequence[Path], late: Sequence[Path]
    ) -> Iterator[tuple[Path, bool]]:
        if "/" in name:
            yield from ((Path(path), False) for path in library.folders(name))
            return
        # RPATH is inherited, and RUNPATH switches that off.
        ancestor = library if library.elf.runpath is None else None
        while ancestor:
            if ancestor.elf.runpath is None:
                yield from ((Path(folder, name), False) for folder in ancestor.folders(ancestor.elf.rpath))
            ancestor = ancestor.parent
        yield from ((folder / name, False) for folder in early)
        yield from ((Path(folder, name), True) for folder in self._variable_folders)
        yield from ((Path(folder, name), False) for folder in library.folders(library.elf.runpath))
        yield from ((Path(path), False) for path in self._cached.get(name, ()))
        yield from ((folder / name, False) for folder in (*map(Path, _DEFAULT_FOLDERS), *late))

    def _open(self, path: Path, parent: Library | None) -> Library | None:
        self.consulted.add(path)
        if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 - Path's may raise
            return None
        real = os.path.realpath(path)
        if real not in self._loaded:
            file = self.enter_context(path.open("rb", buffering=0))
            head = file.read(5)
            # The loader passes over a 32-bit library, and the interpreter may be a script.
            if head == b"\x7fELF\x01" or (parent is None and not head.startswith(b"\x7fELF")):
                return None
            try:
                library = Library(path, Elf(file), parent)
            except ElfError as error:
                raise DamagedError(path, error) from error
            if self._program and library.elf.machine != self._program.elf.machine:
                return None
            self._loaded[real] = library
            self._loaded.setdefault(library.elf.soname or real, library)
        return self._loaded[real]

    @cached_property
    def _cached(self) -> Mapping[str, Sequence[str]]:
        self.consulted.add(LD_SO_CACHE)
        try:
            return parse_ld_so_cache(LD_SO_CACHE.read_bytes())
        except OSError:
            return {}


def parse_ld_so_cache(data: bytes) -> dict[str, list[str]]:
    """Each library's paths. The layout is glibc's `cache_file_new`, in sysdeps/generic/dl-cache.h."""
    data = data[data.find(_CACHE_MAGIC) :]  # before glibc 2.32, an older table comes first
    count = int.from_bytes(data[20:24], "little")
    entries = data[48 : 48 + 24 * count]
    paths: dict[str, list[str]] = {}
    for offsets in struct.iter_unpack("<4xII12x", entries) if len(entries) == 24 * count else ():
        name, path = (os.fsdecode(data[start : data.find(b"\0", start)]) for start in offsets)
        paths.setdefault(name, []).append(path)
    return paths
