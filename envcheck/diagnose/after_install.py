"""What an environment would be after an install, worked out from the index."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.declared import declared
from envcheck.records.facts import Facts, Package
from envcheck.urls import file_name
from envcheck.versions import canonical, parse_version, within

Ranges = Mapping[str, str]  # specifiers, by package
NO_RANGES: Ranges = {}


@dataclass(frozen=True)
class Installed:
    facts: Facts
    # What to ask the installer for, by package. A dependency that has to move is pinned too, or
    # the installer would take its newest release, which is not the one that was diagnosed.
    specs: Mapping[str, str]


def nearest_versions(requirement: Requirement, facts: Facts) -> Sequence[str | None]:
    """The releases that fit, nearest to the installed one first; [None] if the index cannot say."""
    name = canonical(requirement.name)
    if requirement.url:
        return [file_name(requirement.url).split("-")[1]]
    if (pin := _pin(requirement)) is not None:
        return [pin]
    if not index.releases(name):
        return [None]
    return _fitting(name, str(requirement.specifier), facts.version(name), facts.python)


@cache
def _fitting(name: str, bounds: str, installed: str | None, python: str | None) -> Sequence[str]:
    releases, here = index.releases(name), parse_version(installed)
    versions = [parse_version(release.version) for release in releases]
    installed_at = sum(1 for version in versions if version and (here is None or version < here))
    fitting = [
        (abs(position - installed_at), -position, release.version)
        for position, (release, version) in enumerate(zip(releases, versions, strict=True))
        if version
        and not (version.is_prerelease or release.yanked)
        and within(release.version, bounds)
        and within(python, release.requires_python or "") is not False
    ]
    return [version for *_, version in sorted(fitting)]


def install(
    facts: Facts, wanted: Iterable[tuple[Requirement, str | None]], ranges: Ranges = NO_RANGES
) -> Installed | None:
    """None if a dependency of what is wanted cannot be met. One that moves keeps to `ranges` if it can."""
    packages = dict(facts.packages)
    specs: dict[str, str] = {}
    queue = [(requirement, version, True) for requirement, version in wanted]
    settled = {canonical(requirement.name) for requirement, _, _ in queue}
    # One wanted package may require another, so all get their new versions before any is checked.
    packages |= {canonical(each.name): Package(canonical(each.name), version) for each, version, _ in queue}
    while queue:
        requirement, version, in_command = queue.pop(0)
        name = canonical(requirement.name)
        packages[name] = Package(name, version)
        if requirement.url:
            packages[name] = Package(name, version, origin="file", source=file_name(requirement.url))
            specs[name] = requirement.url
            continue
        if in_command:
            extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            specs[name] = f"{name}{extras}=={version}" if version else str(requirement)
        for needed in declared(packages[name], facts):
            other = canonical(needed.name)
            if other in packages:
                present = parse_version(packages[other].version)
                if present is None or needed.specifier.contains(present, prereleases=True):
                    continue
                if other in settled:
                    return None
            elif other in settled or facts.has(other) is None:
                continue
            choices = nearest_versions(needed, facts)
            if not choices:
                return None
            choices = [each for each in choices if within(each, ranges.get(other, ""))] or choices
            settled.add(other)
            must_be_pinned = other in packages and bool(choices[0]) and not _pin(needed)
            queue.append((needed, choices[0], must_be_pinned))
    after = replace(facts, packages=packages, absent=facts.absent - set(packages))
    if facts.prediction:
        after = _without_orphans(after, facts, settled)
    if "torch" in settled:  # what was seen of the old torch says nothing of the new one
        after = replace(after, machine=replace(facts.machine, cuda_works=None))
    if after.run:
        from envcheck.launch import with_defaults

        after = replace(after, run=with_defaults(after.run, after))
    return Installed(after, specs)


def _without_orphans(after: Facts, before: Facts, moved: Collection[str]) -> Facts:
    """An install that is yet to be made leaves out what only the replaced releases required."""
    replaced = (before.packages[name] for name in moved if name in before.packages)
    orphans = {canonical(needed.name) for package in replaced for needed in declared(package, before)}
    orphans -= {line.name for line in (before.prediction.requirements if before.prediction else ())}
    orphans -= set(moved)
    for package in after.packages.values() if orphans else ():
        orphans -= {canonical(needed.name) for needed in declared(package, after)}
    return replace(after, packages={name: one for name, one in after.packages.items() if name not in orphans})


def uninstall(facts: Facts, names: Iterable[str]) -> Facts:
    gone = frozenset(map(canonical, names))
    packages = {name: package for name, package in facts.packages.items() if name not in gone}
    return replace(facts, packages=packages, absent=facts.absent | gone)


def _pin(requirement: Requirement) -> str | None:
    exact = (bound.version for bound in requirement.specifier if bound.operator == "==")
    return next((version for version in exact if not version.endswith("*")), None)
