"""The environment that a plan would leave, worked out from the index with nothing installed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from envcheck.catalog import index
from envcheck.catalog.declared import binding
from envcheck.records.facts import Build, Facts, Origin, Package
from envcheck.records.installs import (
    Conflict,
    Displaced,
    DryRun,
    InstallPlan,
    InstallStep,
    Prediction,
    RequirementLine,
)
from envcheck.requirements.predict.candidates import Candidates
from envcheck.requirements.predict.greedy import GreedyResolver
from envcheck.versions import minor, parse_version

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
    oldest: dict[str, str] = {}
    conflicts: list[Conflict] = []
    chosen_in: dict[str, GreedyResolver] = {}
    for step in steps:
        for name in step.removes:
            packages.pop(name, None)
            asked.pop(name, None)
        candidates = Candidates(target, step)
        present = {name: package.version for name, package in packages.items()}
        choices = GreedyResolver(candidates, present)
        choices.choose()
        conflicts += _with_ways_out(choices)
        if resolver and step.resolves and step.requirements and not conflicts:
            dry_runs.append(resolver(step, present, target))
            choices.accept(dry_runs[-1].versions)
        named = {
            str(one.name): one for one in step.requirements if one.role == "requirement" and not one.problem
        }
        asked |= named
        for name, version in choices.chosen.items():
            requirement = named.get(name)
            given = requirement is not None and requirement.source != "index"
            if given or name not in packages or not _same(version, present[name]):
                packages[name] = _package(
                    name, version and candidates.labelled(name, version), requirement, choices
                )
                chosen_in[name] = choices
                loose.discard(name)
                if name in choices.loose:
                    loose.add(name)
                    if least := choices.oldest(name):
                        oldest[name] = candidates.labelled(name, least)
    displaced = (
        Displaced(requirement, str(final), _release_that_keeps(requirement, chosen_in[name]))
        for name, requirement in asked.items()
        if name in packages and (final := parse_version(packages[name].version))
        if requirement.source == "index"
        and not SpecifierSet(requirement.specifier).contains(final, prereleases=True)
    )
    prediction = Prediction(
        replace(plan, steps=steps),
        tuple(conflicts),
        frozenset(loose),
        tuple(displaced),
        tuple(dry_runs),
        oldest,
    )
    if conflicts or any(dry_run.refusal for dry_run in dry_runs):
        # Nothing gets installed, so no rule has anything to say of it.
        return replace(target, prediction=replace(prediction, displaced=()))
    return replace(
        target, packages=packages, prediction=prediction, whole=_is_whole(prediction), unlisted=_SEEDED
    )


def _is_whole(prediction: Prediction) -> bool:
    """Only if uv resolved every line, into an empty environment."""
    plan = prediction.plan
    resolved = [dry_run for dry_run in prediction.dry_runs if dry_run.versions and not dry_run.left_out]
    return (
        bool(resolved)
        and len(resolved) == len(plan.steps)
        and not (plan.image or plan.unread or plan.preinstalled)
    )


def _applying(step: InstallStep, target: Facts) -> Iterator[RequirementLine]:
    """A marker that rests on an unknown fact drops its line, which then raises no alarm."""
    return (one for one in step.requirements if not one.marker or binding([f"x; {one.marker}"], target))


def _same(chosen: str | None, present: str | None) -> bool:
    if chosen and present and "+" not in chosen:
        return parse_version(chosen) == parse_version(present.partition("+")[0])
    return chosen == present


def _package(
    name: str, version: str | None, requirement: RequirementLine | None, choices: GreedyResolver
) -> Package:
    if requirement and requirement.source in _ORIGINS:
        source = requirement.text if requirement.source == "wheel" else None
        return Package(name, version, origin=_ORIGINS[requirement.source], source=source)
    torch = choices.present.get("torch") or choices.chosen.get("torch")
    if name == "flash-attn" and torch and not choices.candidates.step.isolated:
        return Package(name, version, build=Build(torch=minor(torch)))  # for the torch that is there by then
    return Package(name, version)


def _with_ways_out(choices: GreedyResolver) -> Iterator[Conflict]:
    """For each conflict, one line with the nearest release that lets the step install."""
    seen: set[RequirementLine] = set()
    for conflict in choices.conflicts:
        if seen & set(conflict.requirements):
            continue
        seen.update(conflict.requirements)
        # The packages that others pin are the likelier to be pinned in error.
        movable = sorted(conflict.requirements, key=lambda one: _blame_order(one, conflict))
        ways = (_way_out(requirement, conflict, choices) for requirement in movable[:3])
        yield replace(conflict, way_out=next(filter(None, ways), None))


def _release_that_keeps(kept: RequirementLine, choices: GreedyResolver) -> tuple[str, str] | None:
    step = choices.candidates.step
    held = replace(step, requirements=(*step.requirements, replace(kept, role="constraint")))
    again = GreedyResolver(Candidates(choices.candidates.target, held), choices.present)
    again.choose()
    names = () if again.conflicts else (str(one.name) for one in step.requirements if one.name != kept.name)
    moved = ((name, again.chosen.get(name)) for name in names)
    return next(((name, then) for name, then in moved if then and then != choices.chosen.get(name)), None)


def _blame_order(requirement: RequirementLine, conflict: Conflict) -> int:
    """Lowest for a package that the conflict's reason names only as what others require."""
    mentions = conflict.reason.count(f"{requirement.name} ")
    return mentions - conflict.reason.count(f"requires {requirement.name}")


def _way_out(
    requirement: RequirementLine, conflict: Conflict, choices: GreedyResolver
) -> tuple[RequirementLine, str] | None:
    step = choices.candidates.step
    freed = tuple(replace(one, specifier="") if one is requirement else one for one in step.requirements)
    again = GreedyResolver(
        Candidates(choices.candidates.target, replace(step, requirements=freed)), choices.present
    )
    again.choose()
    version = again.chosen.get(requirement.name or "")
    if version is None or any(set(one.requirements) & set(conflict.requirements) for one in again.conflicts):
        return None
    return (requirement, version) if index.release(str(requirement.name), version) else None
