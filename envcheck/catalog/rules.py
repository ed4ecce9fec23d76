"""The rule base: one TOML file per breakage. docs/reference/rule-language.md describes the format."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from envcheck import bundled, cache, toml
from envcheck.records.findings import Evidence, Severity

Condition = Mapping[str, Any]


@dataclass(frozen=True)
class Remedy:
    """One change: packages to install or remove, an edit told in words, or both."""

    text: str = ""
    install: tuple[str, ...] = ()  # ranges; the report pins the nearest release in them that works
    uninstall: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rule:
    id: str
    family: str
    summary: str
    title: str
    detail: str
    sources: tuple[str, ...] = ()
    severity: Severity = "error"
    evidence: Evidence = "rule"
    when: Condition = field(default_factory=dict)
    unless: Condition = field(default_factory=dict)
    uses: Condition = field(default_factory=dict)
    check: str | None = None
    fixes: tuple[Remedy, ...] = ()
    gives_way_to: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    examples: tuple[Mapping[str, Any], ...] = ()

    @property
    def only_in_logs(self) -> bool:
        """No fact foretells it; `explain` knows it by its signature."""
        return not self.when and self.check is None


@functools.cache
def bundled_rules() -> tuple[Rule, ...]:
    """The files are trusted here, for speed; the tests validate every one."""
    key = str(bundled.RULES)
    records = cache.load("rules", key)  # parsing them all takes longer than judging by them
    if records is None:
        families = [path for path in bundled.RULES.iterdir() if path not in bundled.NOT_RULES]
        paths = [path for family in families for path in family.glob("*.toml")]
        records = [(path.stem, path.parent.name, toml.loads(path.read_text("utf-8"))) for path in paths]
        cache.store("rules", key, records, [bundled.RULES, *families, *paths])
    return tuple(sorted((rule_from(*record) for record in records), key=lambda rule: rule.id))


def rule_from(rule_id: str, family: str, table: Mapping[str, Any]) -> Rule:
    record = _frozen(table)
    fixes = tuple(Remedy(**_frozen(fix)) for fix in record.pop("fix", ()))
    for key in ("summary", "title", "detail"):
        record[key] = " ".join(record[key].split())
    return Rule(id=rule_id, family=family, fixes=fixes, **record)


def _frozen(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}
