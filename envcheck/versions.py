"""Versions as they are found in the wild, where not every one follows PEP 440."""

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version


@cache
def parse_version(text: str | None) -> Version | None:
    """None when there is no version to compare. An illegal local part is dropped."""
    if text is None:
        return None
    for candidate in (text, text.partition("+")[0]):
        try:
            return Version(candidate)
        except InvalidVersion:
            continue
    return None


@cache
def _specifier(text: str) -> SpecifierSet:
    return SpecifierSet(text)


@cache
def within(version: str | None, bounds: str) -> bool | None:
    """Whether `version` lies in `bounds`, such as ">=0.14,<0.16".

    None when the version is unknown, and for a dev or pre-release build on a bound: 0.7.0.dev3
    may have been built before or after the change that 0.7.0 is known for.
    """
    parsed = parse_version(version)
    if parsed is None:
        return None
    specifier = _specifier(bounds)
    if not parsed.is_prerelease:
        return specifier.contains(parsed)
    release = Version(parsed.base_version)
    verdicts: list[bool | None] = []
    for bound in specifier:
        edge = parse_version(bound.version)
        if edge is not None and edge.is_prerelease:
            verdicts.append(bound.contains(parsed, prereleases=True))
        else:
            verdicts.append(None if edge == release else bound.contains(release))
    if False in verdicts:
        return False
    return None if None in verdicts else True


def minor(version: str) -> str:
    """The release series, which is "2.5" for "2.5.1+cu121"."""
    return ".".join(map(str, minor_numbers(version))) or version


def minor_numbers(version: str) -> tuple[int, ...]:
    """The release series in a form that sorts: (2, 5). Empty if this is no version."""
    parsed = parse_version(version)
    return parsed.release[:2] if parsed else ()


def admits_python(specifier: SpecifierSet | str, python: str) -> bool:
    """Whether a requires-python range admits this Python. "3.10" stands for any of its patch releases."""
    versions = [python] if python.count(".") > 1 else (f"{python}.{patch}" for patch in range(100))
    return any(map(_specifier(str(specifier)).contains, versions))


def canonical(name: str) -> str:
    """A distribution's name as PEP 503 compares it: "Flash_Attn" is "flash-attn"."""
    return canonicalize_name(name)
