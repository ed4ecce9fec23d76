"""Named changes in other packages, each with the releases that have it.

A feature is a `[features.NAME]` table in rules/frameworks/FILE.toml or rules/libraries/FILE.toml, and code
asks for it as "FILE.NAME". A library's file is named as its distribution.

A dev build or release candidate counts as the release that it leads to, unless that release is a bound of
the feature. It may then have been built before or after the change, so the answer is None. Code that
needs a yes or a no settles on a `Release` first: RunView tries those on both sides of the build, and the
memory estimate takes the one that it leads to.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from envcheck import bundled
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.tables import tables_in
from envcheck.records.facts import Facts
from envcheck.versions import within


class Feature(NamedTuple):
    distribution: str
    range: str  # the releases that have it, such as ">=0.20,<0.22"
    meaning: str
    source: str  # where the change can be read


class Release(NamedTuple):
    """A version that a package is taken to behave as."""

    version: str

    def has(self, feature: str) -> bool:
        return version_has(self.version, feature) is not False


@functools.cache
def features() -> Mapping[str, Feature]:
    files = [(each.name, each.distribution, each.features) for each in frameworks()]
    files += [(name, name, table["features"]) for name, table in tables_in(bundled.LIBRARIES).items()]
    return {
        f"{file}.{name}": Feature(distribution, **table)
        for file, distribution, tables in files
        for name, table in tables.items()
    }


def has(facts: Facts, feature: str) -> bool | None:
    """Whether the installed version has a feature. None if there is no version, or a dev build on a bound."""
    return version_has(facts.version(features()[feature].distribution), feature)


def version_has(version: str | None, feature: str) -> bool | None:
    """The same for a given version of the feature's package."""
    return within(version, features()[feature].range)
