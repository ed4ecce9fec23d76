"""Rules against facts: which faults are there, and how serious each is."""

import importlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.rules import Remedy, Rule
from envcheck.diagnose import rule_facts, runs
from envcheck.diagnose.conditions import Verdict, evaluate, named_facts
from envcheck.diagnose.outcome import Check, Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.records.findings import SEVERITIES, Severity
from envcheck.records.run import Location, Run

# What tells one fault from another: its rule, its packages and its key.
Identity = tuple[str, frozenset[str], str]


@dataclass(frozen=True)
class Hit:
    """A fault, with the severity that the evidence supports."""

    rule: Rule
    fault: Fault
    severity: Severity
    caveats: tuple[str, ...] = ()
    other_run: Run | None = None  # the run that has the fault, if that is not the first

    @property
    def identity(self) -> Identity:
        return self.rule.id, self.fault.packages, self.fault.key

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return self.fault.remedies + self.rule.fixes


def judge(rule: Rule, facts: Facts) -> Iterator[Hit | Unknown]:
    """Each fault that the rule finds, and each fact that it lacks. It yields nothing if all is well."""
    if not rule.is_judged:
        return
    told: set[object] = set()  # a fault that several runs share is told once
    for other_run in runs.runs_to_judge(rule, facts):
        earlier = frozenset(told)
        for outcome in _judge_one_run(rule, runs.with_other_run(facts, other_run)):
            if isinstance(outcome, Unknown):
                yield outcome
            elif (mark := (outcome.identity, outcome.fault.location, outcome.severity)) not in earlier:
                told.add(mark)
                yield replace(outcome, other_run=other_run) if other_run else outcome
    yield from runs.unread_by(rule, facts)


def _judge_one_run(rule: Rule, facts: Facts) -> Iterator[Hit | Unknown]:
    when = evaluate(rule.when, facts)
    if when.holds is False or (rule.unless and evaluate(rule.unless, facts).holds):
        return
    uses = evaluate(rule.uses, facts)
    if unversioned := _exempting_package(rule, facts):
        yield rule_facts.unknown(unversioned)
        return
    if when.missing:
        if uses.holds is not False:
            yield rule_facts.unknown(when.missing[0])
        return

    ceilings = list(_ceilings(rule, facts, when, uses))
    outcomes = check_named(rule.check)(facts) if rule.check else [Fault()]
    for outcome in outcomes:
        if isinstance(outcome, Fault):
            fault = replace(
                outcome,
                packages=outcome.packages or _packages_named(rule, facts),
                location=outcome.location or _location(rule, facts, when, uses),
            )
            severities = [fault.severity or rule.severity, *(ceiling for ceiling, _ in ceilings)]
            yield Hit(rule, fault, max(severities, key=SEVERITIES.index), tuple(why for _, why in ceilings))
        elif uses.holds is not False:
            yield outcome


def _exempting_package(rule: Rule, facts: Facts) -> str | None:
    """A package that is there with no known version, as one from git is, and that may lift the rule."""
    if not rule.unless or evaluate(rule.unless, facts).holds is False:
        return None
    return next(
        (name for name in named_facts(rule.unless) if name in facts.packages and not facts.version(name)),
        None,
    )


def _ceilings(rule: Rule, facts: Facts, when: Verdict, uses: Verdict) -> Iterator[tuple[Severity, str]]:
    """Each reason to report the fault as less serious, with the highest severity that it allows."""
    if when.holds is None:
        yield (
            "warning",
            "This is not certain: it rests on a development build, or on a line that may not run.",
        )
    elif not rule.check and (checkout := _checkout_named(rule, facts)):
        yield "warning", f"{checkout} comes from a checkout, whose code may not be that release's."
    if uses.holds is False:
        yield "note", "This run does not use the feature."
    elif uses.holds is None:
        yield "warning", "The files given, if any, do not show whether your run uses this."


def hits(rules: Iterable[Rule], facts: Facts) -> list[Hit]:
    return [outcome for rule in rules for outcome in judge(rule, facts) if isinstance(outcome, Hit)]


def root_causes(found: Iterable[Hit]) -> list[Hit]:
    """The hits that no other hit explains, most serious first."""
    ordered = sorted(found, key=lambda hit: (hit.rank, bool(hit.rule.gives_way_to)))
    kept = list(ordered)
    for hit in reversed(ordered):
        if any(_gives_way(hit, other) for other in kept):
            kept.remove(hit)
    return kept


def _gives_way(hit: Hit, other: Hit) -> bool:
    if other.rule is hit.rule or other.rank > hit.rank:
        return False
    shared = hit.fault.packages & other.fault.packages
    if other.rule.id in hit.rule.gives_way_to:
        return len(shared) >= min(2, len(hit.fault.packages))
    # If both rules give way to "*", the hit of the more serious rule stays.
    return "*" in hit.rule.gives_way_to and len(shared) >= 2 and _weight(other) >= _weight(hit)


def _weight(hit: Hit) -> tuple[bool, int]:
    return "*" not in hit.rule.gives_way_to, -SEVERITIES.index(hit.rule.severity)


def _location(rule: Rule, facts: Facts, when: Verdict, uses: Verdict) -> Location | None:
    if location := when.location or (uses.location if uses.holds else None):
        return location
    about_a_default = any(name.startswith(("option.", "run.")) for name in named_facts(rule.when))
    return facts.run.location if facts.run and about_a_default else None


def _checkout_named(rule: Rule, facts: Facts) -> str | None:
    """A package of the rule's, installed from a checkout, whose version may not match its code."""
    forked = {each.distribution for each in frameworks() if each.forks_keep_version}
    named = _packages_named(rule, facts) & forked
    return next((name for name in named if facts.packages[name].origin in ("editable", "vcs")), None)


def _packages_named(rule: Rule, facts: Facts) -> frozenset[str]:
    return frozenset(name for name in named_facts(rule.when) if name in facts.packages)


@cache
def check_named(name: str) -> Check:
    module, _, function = name.rpartition(".")
    check: Check = getattr(importlib.import_module(f"envcheck.diagnose.checks.{module}"), function)
    return check
