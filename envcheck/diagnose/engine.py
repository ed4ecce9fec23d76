"""Judge every rule, and report the root causes with their fixes."""

from collections.abc import Sequence
from dataclasses import replace

from envcheck.catalog.rules import Rule, bundled_rules
from envcheck.diagnose.applicability import applies
from envcheck.diagnose.findings import finding_of
from envcheck.diagnose.judge import Hit, judge, root_causes
from envcheck.diagnose.runs import reading_of, with_other_run
from envcheck.diagnose.wording import fill
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding, Report, Unchecked, by_severity


def diagnose(facts: Facts, rules: Sequence[Rule] | None = None) -> Report:
    """What `rules` (by default the bundled ones) find in `facts`, what they lack, and how many passed.

    A rule has passed only if it surely applies, lacked no fact and found nothing.
    """
    rules = bundled_rules() if rules is None else rules
    found: list[Hit] = []
    unchecked: dict[Unchecked, None] = {}
    passed = 0
    for rule in rules:
        if not rule.is_judged:
            continue
        outcomes = list(judge(rule, facts))
        if not outcomes and applies(rule, facts):
            passed += 1
        for outcome in outcomes:
            if isinstance(outcome, Hit):
                found.append(outcome)
            elif applies(rule, facts) is not False:
                unchecked[Unchecked(rule.id, outcome.needs, outcome.how)] = None
    report = report_of(found, facts, rules, found)
    return replace(report, unchecked=tuple(unchecked), passed=passed, reading=reading_of(facts, unchecked))


def report_of(
    to_report: Sequence[Hit], facts: Facts, rules: Sequence[Rule], all_hits: Sequence[Hit]
) -> Report:
    """A finding for each root cause among `to_report`, and the plan that clears them.

    `all_hits` is all that `rules` find in `facts`. A fix is not blamed for a fault that is among them.
    """
    if not to_report:
        return Report()
    from envcheck.diagnose.plan.telling import plan_for  # imported late: a healthy stack needs none of it

    if facts.prediction:
        from envcheck.diagnose.planned import as_planned

        to_report = [as_planned(hit, facts, facts.prediction) for hit in to_report]
    causes = root_causes(to_report)
    fixes, plan, after = plan_for(causes, facts, rules, all_hits)
    findings = tuple(_finding(hit, fix, facts) for hit, fix in zip(causes, fixes, strict=True))
    if plan and plan.moves and facts.run:
        from envcheck.diagnose.move.warning import changed_defaults

        defaults = changed_defaults(facts, after, rules)
        findings = by_severity((*findings, *defaults))
        if defaults:
            remark = "It changes defaults under the run: default-changed has the lines that keep them."
            plan = replace(plan, remarks=(*plan.remarks, remark))
    return Report(findings, plans=(plan,) if plan else ())


def _finding(hit: Hit, fix: str, facts: Facts) -> Finding:
    rule, fault, facts = hit.rule, hit.fault, with_other_run(facts, hit.other_run)
    title = fill(rule.title, fault.values, facts)
    detail = " ".join([fill(rule.detail, fault.values, facts), *hit.caveats])
    return finding_of(rule, hit.severity, title, detail, fix, location=fault.location, excerpt=fault.excerpt)
