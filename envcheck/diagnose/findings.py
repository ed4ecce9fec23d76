"""The one place where a Finding is made, so that each has a rule which `rules show` and --ignore know."""

from collections.abc import Iterable

from envcheck.catalog.rules import Rule, Variant, bundled_rules
from envcheck.diagnose.wording import fill
from envcheck.records.facts import Facts
from envcheck.records.findings import Evidence, Finding, Severity
from envcheck.records.run import Location


def reported(
    rule_id: str,
    rules: Iterable[Rule],
    /,
    *,
    variant: str | None = None,
    location: Location | None = None,
    excerpt: str | None = None,
    **values: object,
) -> tuple[Finding, ...]:
    """The finding of a rule that a command reports itself, or nothing if the user ignores that rule.

    `rules` are those in force, which lack the ignored ones. `variant` names one of the rule's other
    wordings, and `values` fill its fields. An error is returned even if it is ignored: it says that
    the command did not do its job, and the exit code rests on it.
    """
    rule = next(rule for rule in bundled_rules() if rule.id == rule_id)
    words = rule.variants[variant] if variant else Variant()
    severity = words.severity or rule.severity
    ignored = all(other.id != rule_id for other in rules)
    if rule.withdrawn or (ignored and severity != "error"):
        return ()
    templates = (words.title or rule.title, words.detail or rule.detail, words.fix or rule.fixes[0].text)
    title, detail, fix = (fill(" ".join(text.split()), values, Facts()).strip() for text in templates)
    return (finding_of(rule, severity, title, detail, fix, location=location, excerpt=excerpt),)


def finding_of(
    rule: Rule,
    severity: Severity,
    title: str,
    detail: str,
    fix: str,
    *,
    evidence: Evidence | None = None,
    location: Location | None = None,
    excerpt: str | None = None,
) -> Finding:
    """A rule's finding, in words that are already filled in. `evidence` replaces the rule's own."""
    evidence = evidence or rule.evidence
    return Finding(rule.id, severity, title, detail, fix, evidence, rule.sources, location, excerpt)
