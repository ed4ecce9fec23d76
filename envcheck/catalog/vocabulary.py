"""The names that the installed version of a package takes from its user: options, or models."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envcheck import cache as stored
from envcheck.catalog import index
from envcheck.catalog.frameworks import framework_of_distribution
from envcheck.interfaces import options as option_readers
from envcheck.records.facts import Facts
from envcheck.urls import editable_roots
from envcheck.versions import parse_version

Option = Mapping[str, Any]  # as interfaces/options/option.py records it


class Arrival(NamedTuple):
    version: str
    option: Option  # as that release declares it


@dataclass(frozen=True)
class Vocabulary:
    options: Mapping[str, Option]  # empty for a name on which the possible releases differ
    doubtful: frozenset[str] = frozenset()  # names that only some of those releases have
    exact: bool = True  # False for a build from source, which may have names that no release has

    def has(self, name: str) -> bool | None:
        return None if name in self.doubtful else name in self.options

    def __or__(self, other: "Vocabulary") -> "Vocabulary":
        doubtful = self.doubtful.difference(other.options) | other.doubtful
        return Vocabulary({**self.options, **other.options}, doubtful, self.exact and other.exact)


def vocabulary(facts: Facts, package: str, entry: str) -> Vocabulary | None:
    """From the installed files where the index cannot speak for them. None if there is no such entry."""
    installed = facts.packages.get(package)
    versions = possible_releases(package, facts.version(package))
    published = len(versions) == 1 and (installed is None or installed.origin in (None, "index", "conda"))
    # A package that a fix has edited has no origin, and its files are not those on the disk.
    if facts.site and installed and installed.origin and not published:
        root = _root(facts.site.sys_path, facts.site.metadata.get(package), package)
        if root and (table := _installed(root, package).get(entry)):
            return Vocabulary(table)
    return _indexed(package, entry, versions, published)


@cache
def possible_releases(package: str, version: str | None) -> tuple[str, ...]:
    """The indexed releases that a version may behave like: itself, or those around a dev build."""
    known = _versions(package)
    parsed = parse_version(version)
    if parsed is None:
        return tuple(known)
    framework = framework_of_distribution(package)
    if framework and parsed.public in framework.labels:
        return tuple(SpecifierSet(framework.labels[parsed.public]).filter(known))
    if not parsed.is_prerelease:
        return tuple(each for each in known if Version(each) == Version(parsed.public))
    earlier = [each for each in known if Version(each) < parsed]
    series = [each for each in earlier if Version(each).release[:2] == Version(earlier[-1]).release[:2]]
    # Past the newest release there is no later one. It is then named twice, as it is not the only choice.
    return (*series, *(known[len(earlier) : len(earlier) + 1] or series[-1:]))


def releases_with(package: str, entry: str, name: str) -> Sequence[str]:
    runs = _entries(package).get(entry, {}).get(name, ())
    return [version for first, last, _ in runs for version in _versions(package)[first : last + 1]]


def first_release_with(package: str, entry: str, name: str) -> Arrival | None:
    runs = _entries(package).get(entry, {}).get(name)
    return Arrival(_versions(package)[runs[0][0]], runs[0][2]) if runs else None


def _versions(package: str) -> Sequence[str]:
    return (index.load("options", package) or {}).get("versions", ())  # type: ignore[no-any-return]


def _entries(package: str) -> Mapping[str, Mapping[str, Sequence[Any]]]:
    return (index.load("options", package) or {}).get("entries", {})  # type: ignore[no-any-return]


@cache
def _indexed(package: str, entry: str, versions: tuple[str, ...], exact: bool) -> Vocabulary | None:
    runs = _entries(package).get(entry, {})
    tables = [
        {name: option for name in runs for first, last, option in runs[name] if first <= number <= last}
        for number in map(_versions(package).index, versions)
    ]
    tables = [table for table in tables if table]
    if not tables:
        return None
    options, doubtful = {}, set()
    for name in runs:
        if found := [table[name] for table in tables if name in table]:
            options[name] = found[0] if found.count(found[0]) == len(found) else {}
            if len(found) < len(tables):
                doubtful.add(name)
    return Vocabulary(options, frozenset(doubtful), exact)


@cache
def _root(sys_path: tuple[str, ...], metadata: str | None, package: str) -> Path | None:
    """The folder that holds the package. An editable install's may be on no path."""
    folders = [*map(Path, sys_path), *editable_roots(metadata)]
    framework = framework_of_distribution(package)
    name = framework.import_name if framework else package
    return next((folder for folder in folders if (folder / name / "__init__.py").is_file()), None)


@cache
def _installed(root: Path, package: str) -> Mapping[str, Mapping[str, Option]]:
    readers = Path(option_readers.__file__).parent
    key = f"{root}/{package} {sys.version} {readers}"
    tables: Mapping[str, Mapping[str, Option]] | None = stored.load("options", key)
    if tables is None:
        # Imported here, since YAML is slow to load and most environments need only the index.
        from envcheck.interfaces.files import Watched
        from envcheck.interfaces.options.packages import read_options

        files = Watched(root)
        tables = read_options(files, package)
        stored.store("options", key, tables, [*files.consulted(), *readers.glob("*.py")])
    return tables
