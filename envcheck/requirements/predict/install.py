"""The environment that a plan would leave, worked out from the index with nothing installed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from envcheck.catalog import index
from envcheck.catalog.declared import binding
from envcheck.catalog.flash_attn import minor
from envcheck.records.facts import Build, Facts, Origin, Package
from envcheck.records.installs import Conflict, DryRun, InstallPlan, InstallStep, Prediction, RequirementLine
from envcheck.requirements.predict.candidates import Candidates
from envcheck.requirements.predict.greedy import GreedyResolver
from envcheck.versions import parse_version

_ORIGINS: Mapping[str, Origin] = {"wheel": "file", "tree": "vcs", "conda": "conda"}
_SEEDED = frozenset({"pip", "setuptools", "wheel"})  # a new environment may or may not have them

Resolver = Callable[[InstallStep, Mapping[str, str | None], Facts], DryRun]


def predict(plan: InstallPlan, target: Facts, resolver: Resolver | None = None) -> Facts:
    """With a resolver, its versions take the place of those worked out here."""
    dry_runs: list[DryRun] = []
    steps = tuple(replace(step, requirements=tuple(_applying(step, target))) for step in plan.steps)
    packages: dict[str, Package] = {}
    asked: dict[str, RequirementLine] = {}
    loose: set[str] = set()
    conflicts: list[Conflict] = []
    for step in steps:
        for name in step.removes:
            packages.pop(name, None)
            asked.pop(name, None)
        candidates = Candidates(target, step)
        present = {name: package.version for name, package in packages.items()}
        greedy = GreedyResolver(candidates, present)
        greedy.choose()
        conflicts += _with_ways_out(greedy)
        if resolver and step.resolves and step.requirements and not conflicts:
            dry_runs.append(resolver(step, present, target))
            greedy.accept(dry_runs[-1].versions)
        named = {
            str(one.name): one for one in step.requirements if one.role == "requirement" and not one.problem
        }
        asked |= named
        for name, version in greedy.chosen.items():
            requirement = named.get(name)
            given = requirement is not None and requirement.source != "index"
            if given or name not in packages or not _same(version, present[name]):
                packages[name] = _package(
                    name, version and candidates.labelled(name, version), requirement, greedy
                )
                (loose.add if name in greedy.loose else loose.discard)(name)
    displaced = (
        (requirement, str(final))
        for name, requirement in asked.items()
        if name in packages and (final := parse_version(packages[name].version))
        if requirement.source == "index"
        and not SpecifierSet(requirement.specifier).contains(final, prereleases=True)
    )
    told = Prediction(
        replace(plan, steps=steps), tuple(conflicts), frozenset(loose), tuple(displaced), tuple(dry_runs)
    )
    if conflicts or any(dry_run.refusal for dry_run in dry_runs):
        # Nothing gets installed, so no rule has anything to say of it.
        return replace(target, prediction=replace(told, displaced=()))
    return replace(target, packages=packages, prediction=told, whole=_is_whole(told), unlisted=_SEEDED)


def _is_whole(told: Prediction) -> bool:
    """Only if uv resolved every line, into an empty environment."""
    plan, resolved = (
        told.plan,
        sum(bool(dry_run.versions and not dry_run.left_out) for dry_run in told.dry_runs),
    )
    return resolved == len(plan.steps) > 0 and not (plan.image or plan.unread)


def _applying(step: InstallStep, target: Facts) -> Iterator[RequirementLine]:
    """A marker that rests on an unknown fact drops its line, which then raises no alarm."""
    return (one for one in step.requirements if not one.marker or binding([f"x; {one.marker}"], target))


def _same(chosen: str | None, present: str | None) -> bool:
    if chosen and present and "+" not in chosen:
        return parse_version(chosen) == parse_version(present.partition("+")[0])
    return chosen == present


def _package(
    name: str, version: str | None, requirement: RequirementLine | None, greedy: GreedyResolver
) -> Package:
    if requirement and requirement.source in _ORIGINS:
        source = requirement.text if requirement.source == "wheel" else None
        return Package(name, version, origin=_ORIGINS[requirement.source], source=source)
    torch = greedy.present.get("torch") or greedy.chosen.get("torch")
    if name == "flash-attn" and torch and not greedy.candidates.step.isolated:
        return Package(name, version, build=Build(torch=minor(torch)))  # for the torch that is there by then
    return Package(name, version)


def _with_ways_out(greedy: GreedyResolver) -> Iterator[Conflict]:
    """For each conflict, one line with the nearest release that lets the step install."""
    seen: set[RequirementLine] = set()
    for conflict in greedy.conflicts:
        if seen & set(conflict.requirements):
            continue
        seen.update(conflict.requirements)
        # The packages that others pin are the likelier to be pinned in error.
        movable = sorted(conflict.requirements, key=lambda one: _dependencies(one, conflict))
        ways = (_way_out(requirement, conflict, greedy) for requirement in movable[:3])
        yield replace(conflict, way_out=next(filter(None, ways), None))


def _dependencies(requirement: RequirementLine, conflict: Conflict) -> int:
    return conflict.reason.count(f"{requirement.name} ") - conflict.reason.count(
        f"requires {requirement.name}"
    )


def _way_out(
    requirement: RequirementLine, conflict: Conflict, greedy: GreedyResolver
) -> tuple[RequirementLine, str] | None:
    step = greedy.candidates.step
    freed = tuple(replace(one, specifier="") if one is requirement else one for one in step.requirements)
    again = GreedyResolver(
        Candidates(greedy.candidates.target, replace(step, requirements=freed)), greedy.present
    )
    again.choose()
    version = again.chosen.get(requirement.name or "")
    if version is None or any(set(one.requirements) & set(conflict.requirements) for one in again.conflicts):
        return None
    return (requirement, version) if index.release(str(requirement.name), version) else None
