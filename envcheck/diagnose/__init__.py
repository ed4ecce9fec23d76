"""Facts in, findings out."""

from collections.abc import Sequence

from envcheck.catalog.rules import Rule, bundled_rules
from envcheck.diagnose import fixes
from envcheck.diagnose.findings import finding_of
from envcheck.diagnose.judge import Hit, judge, root_causes
from envcheck.diagnose.wording import fill
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding, Report, Unchecked


def diagnose(facts: Facts, rules: Sequence[Rule] | None = None) -> Report:
    rules = bundled_rules() if rules is None else rules
    found: list[Hit] = []
    unchecked: dict[Unchecked, None] = {}
    passed = 0
    for rule in rules:
        outcomes = list(judge(rule, facts))
        passed += rule.is_judged and not outcomes
        for outcome in outcomes:
            if isinstance(outcome, Hit):
                found.append(outcome)
            else:
                unchecked[Unchecked(rule.id, outcome.needs, outcome.how)] = None
    return Report(findings_of(found, facts, rules, found), tuple(unchecked), passed=passed)


def findings_of(
    told: Sequence[Hit], facts: Facts, rules: Sequence[Rule], found: Sequence[Hit]
) -> tuple[Finding, ...]:
    """The root causes in `told`, each with a fix that brings nothing beyond `found`, the hits of `rules`."""
    if facts.prediction:
        from envcheck.diagnose.planned import as_planned

        told = [as_planned(hit, facts, facts.prediction) for hit in told]
    return tuple(
        _finding(hit, fixes.describe(fixes.best_fix(hit, facts, rules, found), facts), facts)
        for hit in root_causes(told)
    )


def _finding(hit: Hit, fix: str, facts: Facts) -> Finding:
    rule, fault = hit.rule, hit.fault
    title = fill(rule.title, fault.values, facts)
    detail = " ".join([fill(rule.detail, fault.values, facts), *hit.caveats])
    return finding_of(rule, hit.severity, title, detail, fix, location=fault.location, excerpt=fault.excerpt)
