"""A plan for requirements that are not installed yet. Its pins are written in and predicted again."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from envcheck.catalog.rules import Rule
from envcheck.diagnose.judge import Identity, hits
from envcheck.diagnose.plan.attempt import Attempt, unchanged
from envcheck.diagnose.plan.search import mend_all
from envcheck.diagnose.project import overstepped
from envcheck.diagnose.wording import indexes_for
from envcheck.records.facts import Facts
from envcheck.records.installs import InstallPlan, InstallStep, Prediction, RequirementLine
from envcheck.requirements import read_spec
from envcheck.requirements.predict.install import predict

_ROUNDS = 8


def mend_requirements(done: Attempt, rules: Sequence[Rule], leave: Collection[Identity]) -> Attempt:
    """In rounds, since a pin changes what the installer picks for the unpinned rest, which may be at fault.

    Lines that no installer takes come first: only without them does the stack show its own faults.
    """
    settled = set(leave)
    for _ in range(_ROUNDS):
        start = unchanged(done.facts, done.hits)
        lines = (hit for hit in start.faults if hit.identity not in settled)
        if pins := {
            name: hit.fault.instead for hit in lines if hit.fault.instead for name in hit.fault.packages
        }:
            if pins.items() <= done.specs.items():
                break
            mended = _predicted(replace(start, specs=pins, chosen=frozenset(pins)), rules).as_step_after(
                start
            )
        else:
            mended = mend_all(start, rules, settled)
            settled |= mended.identities
            if mended is start:
                break
            if not _prediction(start).dry_runs:  # offline, less is known than uv's resolution gave
                mended = _fewest_pins(mended, rules)
            if not mended.facts.packages:
                break  # those pins cannot be installed together
        done = done.followed_by(mended)
    return done


def _fewest_pins(attempt: Attempt, rules: Sequence[Rule]) -> Attempt:
    """A dependency is pinned only if the user's line holds it back, or the installer's pick is at fault."""
    held = {own.name for own in overstepped(attempt.start, attempt.facts)}
    moved = {name: f"{name}=={attempt.facts.version(name)}" for name in held & attempt.facts.packages.keys()}
    chosen = {name: spec for name, spec in attempt.specs.items() if name in attempt.chosen | held}
    tried = []
    for specs in dict.fromkeys(tuple((moved | each).items()) for each in (chosen, dict(attempt.specs))):
        pinned = replace(attempt, specs=dict(specs), chosen=frozenset(dict(specs)))
        tried.append(_predicted(pinned, rules))
        if tried[-1].identities <= attempt.identities:
            return tried[-1]
    return min(tried, key=lambda one: (not one.facts.packages, one.score))


def _predicted(attempt: Attempt, rules: Sequence[Rule]) -> Attempt:
    plan = _with_pins(_prediction(attempt).plan, attempt.specs, attempt.removed)
    facts = predict(plan, Facts(python=attempt.start.python, machine=attempt.start.machine))
    if (run := attempt.start.run) and facts.packages:
        from envcheck.launch import with_defaults

        facts = replace(facts, run=with_defaults(run, facts), model=attempt.start.model)
    return replace(attempt, facts=facts, hits=hits(rules, facts))


def _prediction(attempt: Attempt) -> Prediction:
    return attempt.start.prediction or Prediction(InstallPlan(()))


def _with_pins(plan: InstallPlan, specs: Mapping[str, str], removed: Collection[str]) -> InstallPlan:
    """Each pin takes the place of the lines that name its package, or else joins the last resolving step."""
    pins = {
        name: read_spec(f"{name} @ {spec}" if "://" in spec else spec, None) for name, spec in specs.items()
    }
    indexes = tuple(f"--extra-index-url={url}" for url in indexes_for(specs.values()))

    def lines(step: InstallStep) -> Iterator[RequirementLine]:
        for line in step.requirements:
            if line.name in pins and line.source != "image":
                yield replace(pins[line.name], location=line.location, extras=line.extras, role=line.role)
            elif line.name not in removed:
                yield line

    steps = [
        replace(step, requirements=tuple(lines(step)), index_options=step.index_options + indexes)
        for step in plan.steps
    ]
    asked = {
        line.name
        for step in steps
        for line in step.requirements
        if line.role == "requirement" and line.source != "image"
    }
    last = max((number for number, step in enumerate(steps) if step.resolves), default=len(steps) - 1)
    added = tuple(pin for name, pin in pins.items() if name not in asked)
    steps[last] = replace(steps[last], requirements=steps[last].requirements + added)
    return replace(plan, steps=tuple(steps))
