"""The release index: what each published release of the stack requires and was built for."""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

from packaging.version import Version

from envcheck import bundled
from envcheck.errors import InputError
from envcheck.interfaces.compiled import build_from
from envcheck.records.facts import Build
from envcheck.versions import parse_version

_FRESH_DAYS = 30


@dataclass(frozen=True)
class Wheels:
    """A release's Linux wheels for one architecture."""

    arch: str  # "x86_64", "aarch64" or "any"
    pythons: tuple[str, ...]  # "3.11"; "3.8+" for the stable ABI; "3.0+" for any Python
    glibc: str | None  # the oldest that their tags allow


@dataclass(frozen=True)
class Release:
    version: str
    date: date
    yanked: bool = False
    requires: tuple[str, ...] | None = None  # Requires-Dist; None if only a build would tell
    requires_python: str | None = None
    build: Build | None = None  # of the x86_64 wheel; None if it holds no GPU or torch code
    wheels: tuple[Wheels, ...] = ()
    sdist: bool = False

    @property
    def glibc(self) -> str | None:
        """The oldest glibc that the x86_64 wheel's tag allows."""
        return next((wheels.glibc for wheels in self.wheels if wheels.arch == "x86_64"), None)

    def has_wheel(self, python: str | None = None, arch: str | None = None, glibc: str | None = None) -> bool:
        """Whether a Linux machine gets a wheel. What is not known of the machine rules none out."""
        return any(
            (arch is None or wheels.arch in (arch, "any"))
            and (glibc is None or wheels.glibc is None or _minor(wheels.glibc) <= _minor(glibc))
            and (python is None or any(_serves(tag, python) for tag in wheels.pythons))
            for wheels in self.wheels
        )


@cache
def load(section: str, name: str) -> Any:
    """One file of a section, as the builder packed it; None if there is none. Do not change it."""
    if not name.replace("-", "").replace("_", "").isalnum():
        return None
    try:
        data = (bundled.INDEX / section / f"{name}.json.gz").read_bytes()
    except OSError:
        return None
    return json.loads(zlib.decompress(data, wbits=31))


def index_date() -> date:
    """The day of the newest release in the index."""
    return date.fromisoformat(load("releases", "_index")["date"])


def is_fresh() -> bool:
    """Whether its newest releases may stand for today's. ENVCHECK_TODAY fixes the day."""
    named = os.environ.get("ENVCHECK_TODAY")
    try:
        today = date.fromisoformat(named) if named else date.today()
    except ValueError as error:
        raise InputError(f"ENVCHECK_TODAY takes a day such as 2026-12-31, not {named!r}") from error
    return (today - index_date()).days <= _FRESH_DAYS


def packages() -> Sequence[str]:
    return tuple(load("releases", "_index")["packages"])


@cache
def releases(name: str) -> Sequence[Release]:
    """Ascending, without pre-releases; empty if the package is not indexed."""
    return tuple(_release(name, row) for row in _rows(name).values())


@cache
def release(name: str, version: str | None) -> Release | None:
    """A local part is ignored: the answer is about PyPI's own files."""
    parsed = parse_version(version)
    if parsed is None:
        return None
    rows = _rows(name)
    row = rows.get(parsed.public)
    if row is None:  # "0.2" and "0.2.0" are one version
        row = next((rows[each] for each in rows if parse_version(each) == Version(parsed.public)), None)
    return _release(name, row) if row else None


def missing_symbols(name: str, version: str | None, torch: str | None) -> tuple[int, str] | None:
    """How many symbols an extension's wheel takes that torch's wheel lacks, and one of them.

    (0, "") if the two link; None if the index does not hold both.
    """
    extension, host = release(name, version), release("torch", torch)
    if not (extension and extension.build and host and host.build):
        return None
    count, symbol = load("builds", name)[extension.version]["lacks"].get(host.version, (0, ""))
    return count, symbol


@cache
def _rows(name: str) -> Mapping[str, Any]:
    return {row["version"]: row for row in (load("releases", name) or {}).get("releases", ())}


def _release(name: str, row: Mapping[str, Any]) -> Release:
    lines = load("releases", name)["requirements"]
    binary = (load("builds", name) or {}).get(row["version"], {})
    return Release(
        version=row["version"],
        date=date.fromisoformat(row["date"]),
        yanked=row.get("yanked", False),
        requires=tuple(map(lines.__getitem__, row["requires"])) if "requires" in row else None,
        requires_python=row.get("python"),
        build=build_from(binary["build"]) if binary else None,
        wheels=tuple(Wheels(arch, tuple(pythons), glibc) for arch, pythons, glibc in row.get("wheels", ())),
        sdist=row.get("sdist", False),
    )


def _serves(tag: str, python: str) -> bool:
    return _minor(tag[:-1]) <= _minor(python) if tag.endswith("+") else _minor(tag) == _minor(python)


def _minor(version: str) -> tuple[int, ...]:
    parsed = parse_version(version)
    return parsed.release[:2] if parsed else ()
