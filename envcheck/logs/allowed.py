"""Fixes kept within what the installed frameworks themselves require."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.declared import declared
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.after_install import nearest_versions
from envcheck.diagnose.wording import command
from envcheck.logs.kinds.releases import party
from envcheck.records.facts import Facts, Package
from envcheck.versions import canonical, within


def allowed(remedies: Iterable[Remedy], facts: Facts) -> Iterator[Remedy]:
    """Each remedy with its ranges narrowed to what the frameworks accept.

    One that a framework forbids becomes advice that names the conflict, and a release that is without it.
    """
    conflicts: list[Remedy] = []
    for remedy in remedies:
        wanted = [Requirement(spec) for spec in remedy.install]
        moved = {canonical(each.name) for each in wanted}
        install, conflict = list(remedy.install), None
        for framework, limit in _limits(facts, moved):
            for at, asked in enumerate(wanted):
                if canonical(asked.name) != canonical(limit.name) or asked.url:
                    continue
                both = Requirement(install[at])
                both.specifier &= limit.specifier
                if _is_empty(both):
                    conflict = conflict or _conflict(asked, framework, limit, facts)
                install[at] = str(both)
        if conflict:
            conflicts.append(Remedy(conflict))
            continue
        if not (remedy.install or remedy.uninstall):  # a conflict says more than advice that came after it
            yield from conflicts
            conflicts = []
        yield replace(remedy, install=tuple(install))
    yield from conflicts


def or_keep(remedy: Remedy, facts: Facts) -> str:
    """A clause that offers an older release after advice in words; empty if a framework forbids it."""
    specs = next(allowed([remedy], facts)).install
    return f"; or keep {specs[0]}" if specs else ""


def broken_limit(facts: Facts, after: Facts) -> str | None:
    """In words, a framework's requirement that a change breaks by the dependencies that it brings."""
    for framework, limit in _limits(after, ()):
        name = canonical(limit.name)
        version = after.version(name)
        if version != facts.version(name) and within(version, str(limit.specifier)) is False:
            return f"it would bring {name} {version}, and {_demand(framework, limit, after)}"
    return None


def _limits(facts: Facts, moved: Collection[str]) -> Iterator[tuple[str, Requirement]]:
    for name in (each.distribution for each in frameworks()):
        if name in facts.packages and name not in moved:
            limits = declared(facts.packages[name], facts) or _floors(name, facts)
            yield from ((name, limit) for limit in limits if limit.specifier)


def _floors(name: str, facts: Facts) -> list[Requirement]:
    """A release past the index, or a build from source, needs at least what the one before it did."""
    here = facts.version(name)
    earlier = [each.version for each in index.releases(name) if within(here, f">={each.version}")]
    limits = declared(Package(name, earlier[-1]), facts) if earlier else []
    return [
        Requirement(f"{limit.name}{bound}")
        for limit in limits
        for bound in limit.specifier
        if bound.operator == ">="
    ]


def _is_empty(requirement: Requirement) -> bool:
    """Of a package outside the index, the bounds themselves are the only versions that are known."""
    versions = [release.version for release in index.releases(canonical(requirement.name))]
    bounds = [each.version.removesuffix(".*") for each in requirement.specifier]
    return not any(within(each, str(requirement.specifier)) for each in versions or [*bounds, "0", "9999"])


def _conflict(asked: Requirement, framework: str, limit: Requirement, facts: Facts) -> str:
    demand = _demand(framework, limit, facts)
    for version in nearest_versions(Requirement(framework), facts):
        limits = declared(Package(framework, version), facts)
        others = [each.specifier for each in limits if canonical(each.name) == canonical(asked.name)]
        if others and not _is_empty(both := Requirement(f"{asked.name}{asked.specifier & others[0]}")):
            install = command("install", [f"{framework}=={version}", str(both)], facts)
            return f"{install}   # {demand}, so it has to move too"
    return f"This needs {asked}, but {demand}, and no indexed release accepts it. Avoid what fails."


def _demand(framework: str, limit: Requirement, facts: Facts) -> str:
    return f"{party(framework, facts)} requires {limit.name}{limit.specifier}"
