"""Launch files may start several runs, and reading may not settle all of them.

A rule that looks at the run is judged on each, and has not passed while one of them was left unread.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envcheck.catalog.rules import Rule
from envcheck.diagnose import rule_facts
from envcheck.diagnose.conditions import evaluate, named_facts
from envcheck.diagnose.outcome import Unknown
from envcheck.records.facts import Facts
from envcheck.records.findings import Unchecked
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
    run = facts.run
    if run is None or not _looks_at_run(rule):
        return
    if any(part.hides_a_run for part in run.unread):
        if evaluate(rule.when, replace(facts, run=None, model=None)).holds is not False:
            yield Unknown("a run that was not read", "envcheck rehearse runs the files")
    elif (sure := _without_doubted(run)) is not run:
        for name in evaluate(rule.when, replace(facts, run=sure)).missing[:1]:
            if evaluate(rule.when, facts).holds is False:
                yield rule_facts.unknown(name)


def reading_of(facts: Facts, unchecked: Iterable[Unchecked] = ()) -> RunReading | None:
    """How the launch files were understood, given the checks that lacked a fact. None with no files."""
    if facts.run is None:
        return None
    from envcheck.launch.account import account_of  # loaded only when there are launch files

    needs = {each.needs for each in unchecked}
    return account_of(facts.run, facts, lambda fact: rule_facts.unknown(fact).needs in needs)


def _without_doubted(run: Run) -> Run:
    """The run with each value unknown that the files set only on some branch."""
    tables = {"settings": run.settings, "options": run.options, "variables": run.variables}
    if all(each.certain for table in tables.values() for each in table.values()):
        return run
    settings, options, variables = (
        {name: replace(each, known=False) if run.is_doubted(each) else each for name, each in table.items()}
        for table in tables.values()
    )
    return replace(run, settings=settings, options=options, variables=variables)


def _looks_at_run(rule: Rule) -> bool:
    if rule.check and rule.check.startswith(_RUN_CHECKS):
        return True
    return any(name.startswith(_RUN_FACTS) for part in (rule.when, rule.uses) for name in named_facts(part))
