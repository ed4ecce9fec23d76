"""The rule base: one TOML file per breakage. docs/reference/rule-language.md describes the format."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from envcheck import bundled, cache, toml
from envcheck.records.findings import Evidence, Severity

Condition = Mapping[str, Any]

_TRIGGERS = ("when", "check", "log", "log_advice", "reported_by")


@dataclass(frozen=True)
class Remedy:
    """One change: packages to install or remove, an edit told in words, or both."""

    text: str = ""
    install: tuple[str, ...] = ()  # ranges; the report pins the nearest release in them that works
    uninstall: tuple[str, ...] = ()

    @property
    def changes_packages(self) -> bool:
        return bool(self.install or self.uninstall)


@dataclass(frozen=True)
class LogAdvice:
    """What `explain` says when a log shows the fault, but no facts fill the fields of the rule."""

    detail: str = ""
    fix: str = ""


@dataclass(frozen=True)
class Variant:
    """Another wording of a finding that a command reports. What it leaves out is the rule's own."""

    severity: Severity | None = None
    title: str = ""
    detail: str = ""
    fix: str = ""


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
    applies_to: Condition = field(default_factory=dict)  # what it is about, where `when` does not say
    check: str | None = None
    fixes: tuple[Remedy, ...] = ()
    gives_way_to: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    log_advice: LogAdvice = LogAdvice()
    examples: tuple[Mapping[str, Any], ...] = ()
    reported_by: str | None = None  # the command that meets this in its own work, with no condition
    variants: Mapping[str, Variant] = field(default_factory=dict)
    withdrawn: str | None = None  # why the rule was wrong

    @property
    def is_judged(self) -> bool:
        """Whether facts can show the fault."""
        return bool(self.when or self.check)

    @property
    def only_in_logs(self) -> bool:
        """No fact shows it beforehand; `explain` knows it by its log patterns."""
        return not (self.is_judged or self.reported_by or self.withdrawn)


@functools.cache
def bundled_rules() -> tuple[Rule, ...]:
    """The files are trusted here, for speed; the tests validate every one."""
    key = str(bundled.RULES)
    records = cache.load("rules", key)  # parsing the files takes longer than judging the rules
    if records is None:
        families = [path for path in bundled.RULES.iterdir() if path not in bundled.NOT_RULES]
        paths = [path for family in families for path in family.glob("*.toml")]
        records = [(path.stem, path.parent.name, toml.loads(path.read_text("utf-8"))) for path in paths]
        cache.store("rules", key, records, [bundled.RULES, *families, *paths])
    return tuple(sorted((rule_from(*record) for record in records), key=lambda rule: rule.id))


def rule_from(rule_id: str, family: str, table: Mapping[str, Any]) -> Rule:
    """A withdrawn rule keeps its id and its words, and loses all that could make it fire."""
    record = _frozen(table)
    if "withdrawn" in record:
        record = {key: value for key, value in record.items() if key not in _TRIGGERS}
    for key in record.keys() & {"summary", "title", "detail", "withdrawn"}:
        record[key] = _one_line(record[key])
    fixes = tuple(Remedy(**_frozen(fix)) for fix in record.pop("fix", ()))
    advice = LogAdvice(**_one_line_each(record.pop("log_advice", {})))
    variants = {name: Variant(**_one_line_each(words)) for name, words in record.pop("variants", {}).items()}
    return Rule(id=rule_id, family=family, fixes=fixes, log_advice=advice, variants=variants, **record)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _one_line_each(table: Mapping[str, str]) -> dict[str, Any]:
    """Runs of spaces stay, since they set a comment apart from a command."""
    return {key: text.strip().replace("\n", " ") for key, text in table.items()}


def _frozen(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}
