"""The packages of one environment by their import names: which are there, and the source of each.

For a live environment this reads the disk, through probe/sources.py, unlike the rest of diagnose. Which of
its thousands of files matter shows only as the walk goes on, so they cannot be collected beforehand.
"""

import re
from pathlib import Path

from envcheck.catalog import names
from envcheck.catalog.declared import declared
from envcheck.catalog.features import features, version_has
from envcheck.catalog.providers import distribution, providers
from envcheck.diagnose.import_proof import neighbours
from envcheck.interfaces.python.record import Source
from envcheck.interfaces.python.scope import COVERED, FRAMEWORKS, SCRIPTS
from envcheck.probe.sources import Installation
from envcheck.records.facts import Facts, Site
from envcheck.versions import canonical, parse_version

_COMMIT = re.compile(r"\+.*(git|\bg?[0-9a-f]{7})")


class PythonStack:
    """Answers from the installed files where there are any, and else from the release index."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._live = _installation(facts.site) if facts.site else None
        self._sources: dict[str, Source | None] = {}
        self.unreleased: set[str] = set()  # packages known only by the releases around them
        self.asked: set[str] = set()  # the distributions that any answer so far rests on

    def installed(self, package: str) -> bool | None:
        candidates = providers(package)
        self.asked.update(candidates)
        if self._live and not any(map(self._edited, candidates)):
            return self._live.has(package) or canonical(package) in self.facts.packages
        answers = [self.facts.has(name) for name in candidates]
        if True in answers:
            return True
        return None if None in answers else False

    def presumed(self, package: str) -> bool | None:
        """As `installed`, but a package that a partial listing omits counts if a framework requires it."""
        found = self.installed(package)
        if found is not None:
            return found
        listed = (self.facts.packages[name] for name in FRAMEWORKS if self.installed(name))
        required = {canonical(need.name) for each in listed for need in declared(each, self.facts)}
        return True if distribution(package) in {"torch", *required} else None

    def may_be_on_path(self, package: str) -> bool:
        """Whether the launch files' PYTHONPATH names it, as it often does a checkout of Megatron-LM."""
        path = self.facts.run.variables.get("PYTHONPATH") if self.facts.run else None
        return path is not None and package.lower() in str(path.value).lower()

    def version(self, package: str) -> str | None:
        self.asked.add(distribution(package))
        return self.facts.version(distribution(package))

    def has(self, feature: str) -> bool | None:
        """As `catalog.features.has`, noting that the proof now rests on the feature's package."""
        return version_has(self.version(features()[feature].distribution), feature)

    def source(self, package: str) -> Source | None:
        """None if the package is not read, not there, or a build that the index does not know."""
        if package not in self._sources:
            self._sources[package] = self._source(package) if package in (*COVERED, SCRIPTS) else None
        return self._sources[package]

    def is_read_live(self, package: str) -> bool:
        return self._live is not None and not self._edited(distribution(package))

    def save(self) -> None:
        if self._live:
            self._live.save()

    def consulted(self) -> list[str]:
        """The paths in a live environment that the answers so far rest on."""
        return self._live.consulted() if self._live else []

    def _source(self, package: str) -> Source | None:
        if package == SCRIPTS:
            # Imported late, as it brings the parser.
            from envcheck.interfaces.python.script import ScriptSource

            return ScriptSource(self.facts.run.scripts if self.facts.run else {})
        self.asked.add(distribution(package))
        if self._live and self.is_read_live(package):
            return self._live.source(package, self.version(package))
        listed = self.facts.packages.get(distribution(package))
        if listed is None:
            return None
        version = parse_version(listed.version)
        checkout = listed.origin in ("editable", "vcs") or _COMMIT.search(listed.version or "")
        if version is None or not (checkout or version.is_prerelease):
            return names.source(listed.name, listed.version)
        self.unreleased.add(package)
        return neighbours.common_source(listed.name, version)

    def _edited(self, name: str) -> bool:
        """Whether a fix that is being tried has added, moved or removed this distribution."""
        metadata = self.facts.site.metadata.get(name) if self.facts.site else None
        listed = self.facts.packages.get(name)
        if listed is None or metadata is None:
            return (listed is None) != (metadata is None)
        return listed.origin is None and f"-{listed.version}" not in Path(metadata).name


_latest: list[Installation] = []


def _installation(site: Site) -> Installation:
    """One reader serves the facts of a probe and of the fixes tried on them, which all share a Site."""
    if not _latest or _latest[0].site is not site:
        _latest[:] = [Installation(site)]
    return _latest[0]
