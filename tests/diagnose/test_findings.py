"""Every finding has a rule, which can be shown, ignored and withdrawn, and whose id stays."""

import ast
from pathlib import Path

import pytest

import envcheck as package
from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose.findings import reported

SOURCE = Path(package.__file__).parent
RULES = {rule.id: rule for rule in bundled_rules()}
WRONG_RULE = """
summary = "Old TRL"
title = "TRL {trl} is old"
detail = "It is."
log = ["flux capacitor"]
when = { trl = "<9" }
fix = [{ text = "Upgrade." }]
log_advice = { detail = "The capacitor is TRL's.", fix = "Ask the platform team." }
"""


def calls_of(name):
    for path in SOURCE.rglob("*.py"):
        text = path.read_text("utf-8")
        if f"{name}(" not in text:
            continue
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name:
                yield path.relative_to(SOURCE).as_posix(), node


def test_findings_are_made_in_one_place():
    assert [path for path, _ in calls_of("Finding")] == ["diagnose/findings.py"]


def test_the_rules_that_commands_report_are_those_that_the_code_names():
    named = {call.args[0].value for _, call in calls_of("reported") if isinstance(call.args[0], ast.Constant)}
    assert named
    assert all(RULES[name].reported_by or RULES[name].withdrawn for name in named)
    code = "".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    assert [rule.id for rule in RULES.values() if rule.reported_by and f'"{rule.id}"' not in code] == []


def test_no_released_id_is_gone():
    """Users' settings name these. A wrong rule is withdrawn, and never deleted or renamed."""
    released = (Path(__file__).parents[1] / "stored/rule_ids.txt").read_text().split()
    assert len(released) > 400
    assert set(released) <= set(RULES)


def test_a_variant_replaces_only_what_it_gives():
    [usual] = reported("lock-leaves-out", RULES.values(), reason="No {wheel}.")
    [asked] = reported("lock-leaves-out", RULES.values(), variant="asked", reason="No {wheel}.")
    assert (usual.severity, asked.severity) == ("warning", "note")
    assert usual.detail == asked.detail == "No {wheel}."


def test_a_commands_warning_can_be_ignored_but_not_its_failure():
    assert reported("lock-needs-index", []) == ()
    [refusal] = reported("no-working-lock", [], variant="errors-above", target="a CPU")
    assert (refusal.severity, refusal.title) == ("error", "No working lock for a CPU")


def test_ignoring_an_unknown_error_does_not_call_the_log_clean(envcheck, tmp_path):
    (tmp_path / "log").write_text(
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\nOddError: x\n'
    )
    assert envcheck("explain", "log", "--format=json").finding("unknown-error")
    assert envcheck("explain", "log", "--format=json", "--ignore", "unknown-error").json["findings"] == []


@pytest.fixture
def own_rule(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "freeze.txt").write_text("trl==0.19.1\n")
    (tmp_path / "other.txt").write_text("numpy==2.2.0\n")
    (tmp_path / "log").write_text("RuntimeError: flux capacitor\n")
    (tmp_path / "own/old-trl.toml").write_text(WRONG_RULE)
    return tmp_path / "own/old-trl.toml"


def test_an_own_rule_gives_its_log_advice_when_the_facts_are_missing(envcheck, own_rule):
    found = envcheck("explain", "log", "--from", "other.txt", "--rules", "own", "--format=json").finding(
        "old-trl"
    )
    assert found["detail"].startswith("The capacitor is TRL's.")
    assert found["fix"] == "Ask the platform team."


def test_a_withdrawn_rule_never_fires_and_can_still_be_named(envcheck, own_rule, tmp_path):
    given = ("--from", "freeze.txt", "--rules", "own", "--format=json")
    commands = [("doctor", *given), ("explain", "log", *given)]
    assert all(envcheck(*command).finding("old-trl") for command in commands)

    own_rule.write_text(f'withdrawn = "Old TRL works."{WRONG_RULE}')
    (tmp_path / "own/later.toml").write_text(f'gives_way_to = ["old-trl"]{WRONG_RULE}')
    for command in commands:
        assert envcheck(*command).finding("later")
        assert '"old-trl"' not in envcheck(*command).out
    assert "Old TRL works." in envcheck("rules", "show", "old-trl", "--rules", "own").out
    (tmp_path / "envcheck.toml").write_text('ignore = ["old-trl"]\n')
    assert envcheck("doctor", *given, "--ignore", "old-trl").finding("later")
