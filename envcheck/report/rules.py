"""Rules as `envcheck rules` prints them."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from envcheck.catalog.rules import Rule, Variant
from envcheck.report.as_json import SCHEMA


def rules_json(rules: Iterable[Rule]) -> str:
    return json.dumps({"schema": SCHEMA, "rules": list(map(_record, rules))}, indent=2)


def _record(rule: Rule) -> dict[str, Any]:
    record = asdict(rule)
    keys = ("id", "family", "severity", "evidence", "summary", "sources", "withdrawn")
    return {key: record[key] for key in keys}


def rules_table(rules: Iterable[Rule]) -> str:
    rules = list(rules)
    width = max(len(rule.id) for rule in rules)
    return "\n".join(f"{rule.id:{width}}  {rule.severity:7}  {_summary(rule)}" for rule in rules)


def _summary(rule: Rule) -> str:
    return f"(withdrawn) {rule.summary}" if rule.withdrawn else rule.summary


def rule_text(rule: Rule) -> str:
    if rule.withdrawn:
        return f"{rule.id}: {rule.summary}\n  withdrawn, and never reported: {rule.withdrawn}"
    rows = [
        ("severity", f"{rule.severity} (evidence: {rule.evidence})"),
        ("about", rule.applies_to and json.dumps(rule.applies_to)),
        ("when", rule.when and json.dumps(rule.when)),
        ("unless", rule.unless and json.dumps(rule.unless)),
        ("if used", rule.uses and json.dumps(rule.uses)),
        ("check", rule.check),
        ("from", rule.reported_by and f"envcheck {rule.reported_by}"),
        ("says", f"{rule.title}. {rule.detail}"),
        *(
            ("fix", " ".join([*_verb("uninstall", fix.uninstall), *_verb("install", fix.install), fix.text]))
            for fix in rule.fixes
        ),
        *(("or", _variant(variant)) for variant in rule.variants.values()),
        *(("log", pattern) for pattern in rule.log),
        ("log only", f"{rule.log_advice.detail} {rule.log_advice.fix}".strip()),
        *(("source", source) for source in rule.sources),
    ]
    lines = (f"  {label:9}{' '.join(str(text).split())}" for label, text in rows if text)
    return "\n".join([f"{rule.id}: {rule.summary}", *lines])


def _variant(variant: Variant) -> str:
    return "; ".join(f"{key}: {text}" for key, text in asdict(variant).items() if text)


def _verb(verb: str, specs: tuple[str, ...]) -> tuple[str, ...]:
    return (verb, *specs) if specs else ()
