"""Every bundled rule is well formed, and does on its own examples what it says."""

import re
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from envcheck.catalog.rules import Rule, bundled_rules
from envcheck.commands.facts import with_run
from envcheck.commands.target import StatedTarget, with_target
from envcheck.diagnose import diagnose
from envcheck.diagnose.judge import check_named
from envcheck.diagnose.own_rules import problems
from envcheck.dumps import read_listing
from envcheck.records.facts import Facts, Package
from envcheck.versions import canonical

RULES = bundled_rules()
IDS = [rule.id for rule in RULES]
EXAMPLE_KEYS = {"packages", "whole", "listing", "machine", "variables", "files", "gives", "says"}
FLAGS = {"gpu": "gpu", "driver": "driver", "python": "python_version", "glibc": "glibc", "arch": "arch"}


def facts_of(example, folder):
    if "listing" in example:
        facts = read_listing(example["listing"], "example")
    else:
        pairs = [pin.split("==") for pin in example.get("packages", "").split()]
        packages = {canonical(name): Package(canonical(name), version) for name, version in pairs}
        facts = Facts(packages, whole=example.get("whole", False))
    facts = with_target(facts, StatedTarget(**{flag: example.get(key) for key, flag in FLAGS.items()}))
    facts = replace(
        facts,
        machine=replace(facts.machine, **example.get("machine", {})),
        variables={**facts.variables, **example.get("variables", {})},
    )
    for name, text in example.get("files", {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    # A file in a folder is there to be followed, as a model's config.json is.
    return with_run(facts, [Path(name) for name in example.get("files", {}) if "/" not in name])


@pytest.mark.parametrize(
    ("rule", "example"),
    [
        pytest.param(rule, example, id=f"{rule.id}-{number}")
        for rule in RULES
        for number, example in enumerate(rule.examples, 1)
        if "log" not in example  # tests/logs runs those
        and not rule.withdrawn
    ],
)
def test_example(rule, example, tmp_path, monkeypatch):
    assert set(example) <= EXAMPLE_KEYS | set(FLAGS)
    monkeypatch.chdir(tmp_path)
    report = diagnose(facts_of(example, tmp_path), [rule])
    texts = [f"{finding.title} {finding.detail} {finding.fix}" for finding in report.findings]
    gives = report.findings[0].severity if texts else "unchecked" if report.unchecked else "nothing"
    assert gives == example["gives"], report
    if "says" in example:
        assert re.search(example["says"], " ".join(texts)), texts
    assert not any("(unknown)" in text for text in texts)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_rule_is_well_formed(rule):
    TypeAdapter(Rule).validate_python(asdict(rule))
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", rule.id)
    assert IDS.count(rule.id) == 1
    assert rule.sources or rule.evidence != "rule" or rule.severity == "note" or rule.reported_by
    assert all(source.startswith("https://") for source in rule.sources)
    assert "{" not in rule.summary
    assert not list(problems(rule, IDS))
    if rule.withdrawn:
        return
    if rule.reported_by:
        assert len(rule.fixes) == 1
        assert not (rule.is_judged or rule.log)
    elif rule.check:
        assert rule.when or rule.applies_to or rule.id == "python-broken"  # else it passes in an empty venv
        assert callable(check_named(rule.check))
    elif rule.only_in_logs:
        assert rule.log
        assert rule.fixes
        assert any("log" in example for example in rule.examples)
    else:
        outcomes = {example["gives"] for example in rule.examples}
        assert rule.fixes
        assert {rule.severity, "nothing"} <= outcomes
