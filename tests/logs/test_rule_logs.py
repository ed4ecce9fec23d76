"""Every example that has a log does what its rule says, among all the other rules."""

import re

import pytest

from envcheck.catalog.rules import bundled_rules
from envcheck.logs.cause import explain_text
from envcheck.logs.kinds.readers import READERS
from tests.diagnose.test_rule_examples import facts_of

RULES = bundled_rules()


@pytest.mark.parametrize(
    ("rule", "example"),
    [
        pytest.param(rule, example, id=f"{rule.id}-{number}")
        for rule in RULES
        for number, example in enumerate(rule.examples, 1)
        if "log" in example
    ],
)
def test_example(rule, example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = explain_text(example["log"], facts_of(example, tmp_path), RULES).findings[0]
    assert (first.severity if first.id == rule.id else "nothing") == example["gives"], first
    text = f"{first.title} {first.detail} {first.fix}"
    assert re.search(example.get("says", ""), text), text
    assert "(unknown)" not in text


def test_advice_and_readers_belong_to_rules_that_have_signatures():
    assert set(READERS) <= {rule.id for rule in RULES if rule.log}
