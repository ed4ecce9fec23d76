"""A rule's condition against the facts, in three-valued logic."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from envcheck.catalog.rules import Condition
from envcheck.diagnose import rule_facts
from envcheck.records.facts import Facts
from envcheck.records.run import Location
from envcheck.versions import parse_version, within

RANGE = re.compile(r"[<>]|[=!~]=")


@dataclass(frozen=True)
class Verdict:
    holds: bool | None
    # The facts that would settle an unknown. It can be unknown with none missing: a pre-release
    # may lie on a range's bound, or a setting on a branch that may not be taken.
    missing: tuple[str, ...] = ()
    location: Location | None = None


def evaluate(condition: Condition, facts: Facts) -> Verdict:
    return _all(_clause(name, test, facts) for name, test in clauses(condition))


def named_facts(condition: Condition) -> Iterator[str]:
    for name, test in clauses(condition):
        if name == "any":
            for branch in test:
                yield from named_facts(branch)
        elif name == "not":
            yield from named_facts(test)
        else:
            yield name


def clauses(condition: Condition, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Undo TOML's nesting of dotted keys."""
    for key, test in condition.items():
        if isinstance(test, Mapping) and key != "not" and "matches" not in test:
            yield from clauses(test, f"{prefix}{key}.")
        else:
            yield prefix + key, test


def _clause(name: str, test: Any, facts: Facts) -> Verdict:
    if name == "any":
        return _any(evaluate(branch, facts) for branch in test)
    if name == "not":
        return _negate(evaluate(test, facts))
    if isinstance(test, list | tuple):
        return _any(_clause(name, one, facts) for one in test)
    if name.endswith(".framework") and facts.run and test == facts.run.extends:
        return Verdict(None, (name,))  # a subclass may or may not do as the framework's own trainer does
    reading = rule_facts.read(facts, name)
    if reading.present is None:
        return Verdict(None, (name,))
    if test in ("present", "absent"):
        return _verdict(reading.present == (test == "present"), reading)
    if reading.known:
        return _verdict(_passes(reading.value, test), reading)
    if isinstance(test, Mapping) and isinstance(reading.value, str) and _passes(reading.value, test):
        return _verdict(True, reading)  # the known part of $HOME/Qwen2.5-VL-3B is enough
    # An option that is not set still has a default, which here is unknown.
    if reading.present or name.startswith("option."):
        return Verdict(None, (name,))
    return Verdict(False)


def _verdict(holds: bool | None, reading: rule_facts.Reading) -> Verdict:
    if holds and not reading.certain:
        holds = None
    return Verdict(holds, location=reading.location)


def _passes(value: Any, test: Any) -> bool | None:
    if isinstance(test, Mapping):
        return re.search(test["matches"], str(value)) is not None
    if isinstance(test, str) and RANGE.match(test):
        return parse_version(str(value)) is not None and within(str(value), test)
    # To Python, False == 0; ZeRO stage 0 is not "no DeepSpeed".
    return isinstance(value, bool) == isinstance(test, bool) and bool(value == test)


def _all(verdicts: Iterable[Verdict]) -> Verdict:
    seen = []
    for verdict in verdicts:
        if verdict.holds is False:
            return verdict
        seen.append(verdict)
    return Verdict(
        holds=True if all(verdict.holds for verdict in seen) else None,
        missing=tuple(name for verdict in seen for name in verdict.missing),
        location=next((verdict.location for verdict in seen if verdict.location), None),
    )


def _negate(verdict: Verdict) -> Verdict:
    return verdict if verdict.holds is None else replace(verdict, holds=not verdict.holds)


def _any(verdicts: Iterable[Verdict]) -> Verdict:
    return _negate(_all(map(_negate, verdicts)))
