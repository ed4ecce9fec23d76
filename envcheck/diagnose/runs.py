"""Launch files may start several runs, and reading may not settle all of them.

A rule that looks at the run is judged on each, and has not passed while one of them was left unread.
"""

from collections.abc import Iterator
from dataclasses import replace

from envcheck.catalog.rules import Rule
from envcheck.diagnose.conditions import named_facts
from envcheck.diagnose.outcome import Unknown
from envcheck.records.facts import Facts
from envcheck.records.run import Run, RunReading

_RUN_FACTS = ("run.", "option.", "model.", "env.")
_RUN_CHECKS = ("run.", "device_map.")


def runs_to_judge(rule: Rule, facts: Facts) -> tuple[Run | None, ...]:
    """None for the facts as they are, and then each further run that can change the rule's answer."""
    others = facts.run.others if facts.run else ()
    return (None, *others) if others and _looks_at_run(rule) else (None,)


def with_other_run(facts: Facts, other: Run | None) -> Facts:
    """The facts with a further run in place of the first."""
    if other is None or facts.run is None:
        return facts
    first_model, model = facts.run.get("model"), other.get("model")
    # Only the first run's model was looked up.
    same_model = (first_model and first_model.value) == (model and model.value)
    return replace(facts, run=other, model=facts.model if same_model else None)


def unread_by(rule: Rule, facts: Facts) -> Iterator[Unknown]:
    """What keeps a rule about the run from passing, whatever it found in the runs that were read."""
    if facts.run and any(part.hides_a_run for part in facts.run.unread) and _looks_at_run(rule):
        yield Unknown("a run that was not read", "envcheck rehearse runs the files")


def reading_of(facts: Facts) -> RunReading | None:
    """How the launch files were understood. None if there are none."""
    if facts.run is None:
        return None
    from envcheck.launch.account import account_of  # loaded only when there are launch files

    return account_of(facts.run, facts)


def _looks_at_run(rule: Rule) -> bool:
    if rule.check and rule.check.startswith(_RUN_CHECKS):
        return True
    return any(name.startswith(_RUN_FACTS) for part in (rule.when, rule.uses) for name in named_facts(part))
