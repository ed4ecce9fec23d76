"""Write the rule reference from rules/: ./dev python -m tools.rule_reference"""

from itertools import groupby
from pathlib import Path

from envcheck.catalog.rules import Rule, bundled_rules
from envcheck.records.findings import SEVERITIES

PAGE = Path(__file__).parents[1] / "docs/reference/rules.md"


def page_text() -> str:
    rules = sorted(bundled_rules(), key=lambda rule: (rule.family, rule.id))
    sourced = sum(bool(rule.sources) for rule in rules)
    lines = [
        "# Rule reference",
        "",
        "Written by `./dev python -m tools.rule_reference`. `envcheck rules show ID` prints a rule in full.",
        f"There are {len(rules)} rules, {sourced} of them with public sources. Each is listed at its highest",
        "severity; `log` marks a cause that only [`explain`](../guides/explain.md) can find.",
    ]
    for family, members in groupby(rules, key=lambda rule: rule.family):
        lines += ["", f"## {family}", "", "| Rule | Severity | Evidence | Fault |", "|---|---|---|---|"]
        lines += map(_row, members)
    return "\n".join(lines) + "\n"


def _row(rule: Rule) -> str:
    link = f"[{rule.id}](../../rules/{rule.family}/{rule.id}.toml)"
    summary = rule.summary.replace("|", "\\|").replace("<", "&lt;")
    if rule.withdrawn:
        return f"| {link} | withdrawn | | {summary} |"
    severities = {rule.severity, *(variant.severity for variant in rule.variants.values())}
    highest = next(severity for severity in SEVERITIES if severity in severities)
    return f"| {link} | {highest} | {'log' if rule.only_in_logs else rule.evidence} | {summary} |"


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
