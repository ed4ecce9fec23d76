"""Which of a package's declared requirements bind in an environment."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from envcheck.catalog import index
from envcheck.records.facts import Facts, Package
from envcheck.versions import canonical

_EXTRA = re.compile(r";.*\bextra\s*==")
_PYTHONS = ("3.9.0", "3.10.0", "3.11.0", "3.12.0", "3.13.0", "3.14.0")
_ARCHES = ("x86_64", "aarch64")
_PLATFORMS = {"Linux": "linux", "Darwin": "darwin", "Windows": "win32"}


def declared(package: Package, facts: Facts) -> list[Requirement]:
    """From the package's own metadata, else from the index's record of that release."""
    if package.requires is not None:
        return binding(package.requires, facts)
    # A checkout or a fork can carry a release's number with other requirements.
    release = index.release(package.name, package.version) if package.origin in (None, "index") else None
    requirements = binding(release.requires or (), facts) if release else []
    if "+" not in (package.version or ""):
        return requirements
    # Another build of that release has other GPU libraries, and perhaps none.
    shared = (one for one in requirements if not one.name.startswith(("nvidia", "cuda")))
    return [one for one in shared if canonical(one.name) in facts.packages]


def binding(requires: Iterable[str], facts: Facts) -> list[Requirement]:
    """Those that hold with no extra, whatever the unknown facts turn out to be. Linux is assumed."""
    where = (facts.python, facts.machine.system or "Linux", facts.machine.arch)
    return [found for line in requires if (found := _binding(line, *where))]


@cache
def _binding(line: str, python: str | None, system: str, arch: str | None) -> Requirement | None:
    if _EXTRA.search(line):  # most lines, so they are not even parsed
        return None
    try:
        requirement = Requirement(line)
        marker = requirement.marker
        holds = marker is None or all(
            marker.evaluate(_environment(one_python, system, one_arch))
            for one_python in ((python,) if python else _PYTHONS)
            for one_arch in ((arch,) if arch else _ARCHES)
        )
    except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName, ValueError):
        return None
    return requirement if holds else None


def _environment(python: str, system: str, arch: str) -> dict[str, str]:
    return {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python,
        "implementation_version": python,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_system": system,
        "platform_machine": arch,
        "sys_platform": _PLATFORMS.get(system, system.lower()),
        "os_name": "nt" if system == "Windows" else "posix",
        "extra": "",
    }
