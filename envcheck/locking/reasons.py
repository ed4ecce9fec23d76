"""Why each key package is at its version."""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envcheck.catalog import index
from envcheck.catalog.declared import binding
from envcheck.catalog.frameworks import leading_packages
from envcheck.catalog.tables import table
from envcheck.locking.commits import GitSource
from envcheck.locking.search import ResolvedStack
from envcheck.versions import canonical

_KEY_PACKAGES = (
    *leading_packages(),
    "torch",
    "transformers",
    "peft",
    "deepspeed",
    "flash-attn",
)


def reasons(stack: ResolvedStack) -> dict[str, str]:
    routine = [*table("stacks")["undeclared"], *table("stacks")["flash_attn"]["build_requires"]]
    bounded = (one.package for one in stack.bounds if not (one.adds and one.package in routine))
    names = dict.fromkeys([*_KEY_PACKAGES, *bounded, *stack.options.request.trees])
    return {name: next(_reasons(name, stack)) for name in names if name in stack.pins}


def _reasons(name: str, stack: ResolvedStack) -> Iterator[str]:
    """Every reason for this package's version, the most useful first."""
    facts, options, pin = stack.facts, stack.options, stack.pins[name]
    if pin.kind == "checkout":
        yield f"your own, from {'the repository' if pin.path == '.' else pin.path}"
    if pin.kind == "git":
        yield f"commit {GitSource.from_url(str(pin.url)).revision[:12]}"
    if name in options.request.trees:
        yield "you asked for it by its URL"
    if name == "flash-attn" and not any(one.url for one in options.request.about(name)):
        yield f"{'the official wheel' if pin.url else 'compiled'} for torch {facts.version('torch')}"
    bounds = [bound for bound in stack.bounds if bound.package == name]
    yield from (f"added: {bound.why}" for bound in bounds if bound.adds)

    version = Version(pin.version)
    releases = index.releases(name)
    newer = next((one for one in releases if not one.yanked and Version(one.version) > version), None)
    if newer is None and releases:
        yield (
            "the newest release" if index.release(name, pin.version) else "newer than the index, so untested"
        )
    if newer is None:
        yield from (bound.why for bound in bounds)
        yield "the newest that fits"
        return

    def excludes(specifier: SpecifierSet) -> bool:
        return not specifier.contains(newer.version)

    for asked in options.request.about(name):
        if asked.url or excludes(asked.specifier):
            yield f"you asked for {asked}"
    if options.as_of and newer.date > options.as_of:
        yield f"the newest on {options.as_of}"
    yield from (f"held back: {bound.why}" for bound in bounds if excludes(SpecifierSet(bound.specifier)))
    for other in dict.fromkeys((*_KEY_PACKAGES, *facts.packages)):
        for needed in _needs(other, facts.version(other), stack):
            if canonical(needed.name) == name and excludes(needed.specifier):
                yield f"{other} {facts.version(other)} requires {name}{needed.specifier}"
    if newer.wheels and not newer.has_wheel(facts.python, facts.machine.arch, facts.machine.glibc):
        yield f"{newer.version} has no wheel for this Python, architecture and glibc"
    if options.kept.get(name) == pin.version:
        yield "kept from the previous lock"
    for needed in _needs(name, newer.version, stack):
        present = facts.version(canonical(needed.name))
        if present and not needed.specifier.contains(present, prereleases=True):
            yield f"{newer.version} requires {needed.name}{needed.specifier}"
    yield f"the newest that resolves with the rest; {newer.version} does not"


def _needs(name: str, version: str | None, stack: ResolvedStack) -> list[Requirement]:
    """What a release requires, with the extras that were asked for. The key packages come first."""
    release = index.release(name, version) if name in index.packages() else None
    lines = list(release.requires or ()) if release else []
    for extra in {extra for asked in stack.options.request.about(name) for extra in asked.extras}:
        lines = [line.removesuffix(f'; extra == "{extra}"') for line in lines]
    return sorted(binding(lines, stack.facts), key=lambda one: canonical(one.name) not in _KEY_PACKAGES)
