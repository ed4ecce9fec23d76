"""A build from between two releases, known by what the releases around it have in common."""

from collections.abc import Sequence

from packaging.version import Version

from envcheck.catalog import names
from envcheck.catalog.features import version_has
from envcheck.interfaces.python.record import OPAQUE, Definition, Source, Step


class CommonSource:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def definition(self, module: str, name: str) -> Definition:
        first, *others = (source.definition(module, name) for source in self._sources)
        return first if all(other == first for other in others) else OPAQUE

    def steps(self, module: str, name: str) -> Sequence[Step]:
        first, *others = (source.steps(module, name) for source in self._sources)
        return [step for step in first if all(step in other for other in others)]


def common_source(name: str, version: Version) -> CommonSource | None:
    """None unless the index has a release on each side."""
    sources = [source for each in around(name, version) if (source := names.source(name, each))]
    return CommonSource(sources) if sources else None


def around(name: str, version: Version) -> list[str]:
    """The indexed releases that a build of the main branch with this version may lie among.

    Patch releases come from another branch, so main lies between the first releases of two minors.
    """
    base = Version(version.base_version)
    listed = {Version(each): each for each in names.versions(name)}
    # Its number is that of a release still to come, or else that of one already made.
    numbered_ahead = name != "verl" or version_has(str(base), "verl.main_numbered_ahead")
    if version.is_prerelease and numbered_ahead:
        before = [each for each in listed if each < base]
    else:
        before = [each for each in listed if _minor(each) <= _minor(base)]
    if not before:
        return []
    first = next(each for each in before if _minor(each) == _minor(before[-1]))
    last = next((each for each in listed if _minor(each) > _minor(first) and each >= base), None)
    return [text for each, text in listed.items() if first <= each <= last] if last else []


def _minor(version: Version) -> tuple[int, int]:
    return version.major, version.minor
