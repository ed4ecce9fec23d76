"""Launch files may start several runs. A rule that looks at the run is judged on each of them."""

from collections.abc import Iterator
from dataclasses import replace

from envcheck.catalog.rules import Rule
from envcheck.diagnose.conditions import named_facts
from envcheck.records.facts import Facts

_RUN_FACTS = ("run.", "option.", "model.", "env.")
_RUN_CHECKS = ("run.", "device_map.")


def each_run(rule: Rule, facts: Facts) -> Iterator[Facts]:
    """The facts as they are, and then with each further run in place of the first."""
    yield facts
    run = facts.run
    if run is None or not run.others or not _looks_at_run(rule):
        return
    model = run.get("model")
    for other in run.others:
        its_model = other.get("model")
        # Only the first run's model was looked up.
        same_model = (model and model.value) == (its_model and its_model.value)
        yield replace(facts, run=other, model=facts.model if same_model else None)


def _looks_at_run(rule: Rule) -> bool:
    if rule.check:
        return rule.check.startswith(_RUN_CHECKS)
    return any(name.startswith(_RUN_FACTS) for part in (rule.when, rule.uses) for name in named_facts(part))
