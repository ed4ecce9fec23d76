"""A team's own rule files. Each is checked in full, so that a mistake is an error and not a silent miss."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from envcheck.catalog.rules import LogAdvice, Rule, rule_from
from envcheck.diagnose import rule_facts
from envcheck.diagnose.conditions import RANGE, clauses
from envcheck.diagnose.wording import FIELD
from envcheck.errors import InputError
from envcheck.records.findings import Evidence, Severity
from envcheck.text import read_text
from envcheck.toml import parse_toml
from envcheck.versions import canonical, parse_version

MAX_NESTING = 20

Problem = tuple[str, str]  # the field, and what is wrong with it


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Fix(_Strict):
    text: str = ""
    install: list[str] = []
    uninstall: list[str] = []


class _LogAdvice(_Strict):
    detail: str = ""
    fix: str = ""


class _RuleFile(_Strict):
    summary: str
    title: str
    detail: str
    sources: list[str] = []
    severity: Severity = "error"
    evidence: Evidence = "rule"
    when: dict[str, Any] = {}
    unless: dict[str, Any] = {}
    uses: dict[str, Any] = {}
    applies_to: dict[str, Any] = {}
    fix: list[_Fix] = Field(min_length=1)
    gives_way_to: list[str] = []
    log: list[str] = []
    log_advice: _LogAdvice = _LogAdvice()
    examples: list[dict[str, Any]] = []
    withdrawn: str | None = Field(default=None, pattern=r"\S")


def with_own_rules(bundled: Iterable[Rule], folders: Iterable[Path]) -> list[Rule]:
    """An own rule replaces a bundled one of its name, so that no later release can clash with it."""
    own: dict[str, tuple[Path, Rule]] = {}
    for path in dict.fromkeys(path for folder in folders for path in _files(folder)):
        if path.stem in own and not path.samefile(own[path.stem][0]):
            raise InputError(f"{path} and {own[path.stem][0]} have the same name, which is the rule's id")
        own[path.stem] = path, _read(path)
    rules = {rule.id: rule for rule in (*bundled, *(rule for _, rule in own.values()))}
    for path, rule in own.values():
        for field, problem in problems(rule, rules):
            raise InputError(f"{path}: {field}: {problem}")
    return sorted(rules.values(), key=lambda rule: rule.id)


def _files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"there is no folder of rules at {folder}")
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() == ".toml" and not path.name.startswith(".") and path.is_file()
    ]
    if not found:
        raise InputError(f"{folder} holds no rule: each is a file named ID.toml")
    return found


def _read(path: Path) -> Rule:
    table = parse_toml(read_text(path), path)
    try:
        _RuleFile.model_validate(table)
    except ValidationError as error:
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        problem = first["msg"]
        if first["type"] == "extra_forbidden":
            keys = [*_RuleFile.model_fields, *_Fix.model_fields]
            problem = f"there is no such key{_nearest(str(first['loc'][-1]), keys)}"
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {problem}") from error
    return rule_from(path.stem, "own", table)


def problems(rule: Rule, ids: Collection[str]) -> Iterator[Problem]:
    """The mistakes in a rule whose keys and types are right. Tests run it on the bundled rules too."""
    if not re.fullmatch(r"[\w.-]+", rule.id, re.ASCII):
        yield "its name", "an id has only letters, digits, dots, dashes and underscores"
    if rule.only_in_logs and not rule.log:
        yield "when", "a rule needs a condition, or a `log` pattern"
    if rule.log_advice != LogAdvice() and not rule.log:
        yield "log_advice", "it is said only of a log, so the rule needs a `log` pattern"
    for key in ("when", "unless", "uses", "applies_to"):
        yield from _condition(getattr(rule, key), key, 0)
    for other in set(rule.gives_way_to) - {"*"}:
        if other not in ids:
            yield "gives_way_to", f"there is no rule {other!r}{_nearest(other, ids)}"
    for pattern in rule.log:
        yield from _pattern(pattern, "log")
    texts = {"title": rule.title, "detail": rule.detail}
    for number, fix in enumerate(rule.fixes):
        texts[f"fix.{number}.text"] = fix.text
        if not (fix.text.strip() or fix.install or fix.uninstall):
            yield f"fix.{number}", "it needs text, install or uninstall"
        for spec in (*fix.install, *fix.uninstall):
            if not (rule.check and "{" in spec):
                yield from _requirement(spec, f"fix.{number}")
    if rule.check or not rule.when:
        return  # its fields are filled by code, or by the groups of a log pattern
    for field, text in texts.items():
        for name in filter(None, FIELD.findall(text)):
            if not rule_facts.exists(name):
                yield field, f"{{{name}}} is not a fact; write {{{{ for a brace"


def _condition(condition: Any, field: str, depth: int) -> Iterator[Problem]:
    if not isinstance(condition, Mapping):
        yield field, 'a condition is a table, such as { vllm = "<0.7" }'
        return
    if depth + _depth_of_keys(condition) > MAX_NESTING:
        yield field, f"it is nested more than {MAX_NESTING} deep"
        return
    for name, test in clauses(condition):
        where = f"{field}.{name}"
        if name == "not":
            yield from _condition(test, where, depth + 1)
        elif name == "any":
            if not (isinstance(test, list) and test):
                yield (
                    where,
                    'a condition is a table, and `any` takes a list of them: [{ vllm = "<0.7" }]',
                )
                continue
            for branch in test:
                yield from _condition(branch, where, depth + 1)
        elif not rule_facts.exists(name):
            yield where, f"there is no such fact{_nearest(name, rule_facts.names())}"
        elif rule_facts.is_package(name) and name != canonical(name):
            yield where, f"write the package's name as {canonical(name)}"
        else:
            alternatives = test if isinstance(test, list) and test else [test]
            for one in alternatives:
                yield from _test(one, name, where)


def _depth_of_keys(table: Mapping[str, Any]) -> int:
    """How deep its tables nest. A long dotted key would overflow the stack of a recursive count."""
    depth, level = 0, [table]
    while level := [value for one in level for value in one.values() if isinstance(value, Mapping)]:
        depth += 1
    return depth


def _test(test: Any, name: str, field: str) -> Iterator[Problem]:
    if isinstance(test, Mapping):
        if set(test) == {"matches"} and isinstance(test["matches"], str):
            yield from _pattern(test["matches"], field)
        else:
            yield field, 'the only table that is a test is { matches = "..." }'
    elif isinstance(test, str) and RANGE.match(test):
        try:
            SpecifierSet(test)
        except ValueError:
            yield field, f'{test!r} is not a range, such as ">=0.14,<0.16"'
    elif not isinstance(test, str | int | float):
        yield field, "a test is a string, a number, true or false"
    elif rule_facts.is_package(name) and test not in ("present", "absent"):
        meant = f'"=={test}"' if parse_version(str(test)) else '">=0.14,<0.16"'
        yield field, f'a package takes "present", "absent" or a range, such as {meant}'


def _pattern(pattern: str, field: str) -> Iterator[Problem]:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        yield field, f"{pattern!r} is not a regular expression: {error}"


def _requirement(spec: str, field: str) -> Iterator[Problem]:
    try:
        url = Requirement(spec).url
    except ValueError:
        yield field, f'{spec!r} is not a requirement, such as "vllm>=0.7.1"'
    else:
        if url and not re.search(r"/[^/-]+-[^/]+\.whl$", url):
            yield field, "a URL must name a wheel; give any other command as `text`"


def _nearest(word: str, among: Iterable[str]) -> str:
    near = get_close_matches(word, list(among), n=1)
    return f"; did you mean {near[0]}?" if near else ""
