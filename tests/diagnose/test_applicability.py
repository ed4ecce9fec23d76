"""Only a check that applied, and saw what it rests on, counts as passed."""

import pytest

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose
from envcheck.records.facts import Gpu, Machine
from envcheck.records.run import Run, Setting
from tests.diagnose.test_engine import rule, stack, using_vllm

TRL = "trl==0.19.1 vllm==0.9.1 torch==2.7.0 transformers==4.52.4 accelerate==1.7.0 ray==2.47.0"
A100 = Machine(system="Linux", vendor="nvidia", gpus=(Gpu("A100", capability="8.0"),))
ZERO = {stage: Run(settings={"zero_stage": Setting("zero_stage", stage)}) for stage in (False, 2)}


def outcome(facts, **conditions):
    report = diagnose(facts, [rule(**conditions)])
    assert not report.findings
    return "passed" if report.passed else "unchecked" if report.unchecked else "left out"


@pytest.mark.parametrize(
    ("when", "facts", "expected"),
    [
        ({"vllm": "<0.7"}, stack(TRL), "passed"),
        ({"vllm": "<0.7"}, stack("", whole=True), "left out"),
        ({"vllm": "<0.7"}, stack(""), "unchecked"),
        ({"vllm": "<0.7", "verl": "<0.4"}, stack(TRL, whole=True), "left out"),
        ({"vllm": "<0.7", "verl": "<0.4"}, stack(TRL), "left out"),
        ({"trl": "present", "vllm": "absent"}, stack(TRL), "passed"),
        ({"any": [{"verl": "<0.4"}, {"trl": "<0.15"}]}, stack(TRL, whole=True), "passed"),
        ({"gpu": {"capability": "<8"}}, stack(TRL, machine=A100), "passed"),
        ({"gpu": {"capability": "<8"}}, stack(TRL, machine=Machine(vendor="amd")), "left out"),
        ({"run": {"framework": "verl"}}, stack(TRL, whole=True), "left out"),
        ({"run": {"framework": "verl"}}, stack(TRL), "unchecked"),
        ({"run": {"framework": "verl"}}, stack(f"{TRL} verl==0.4.0", run=Run("trl")), "left out"),
        ({"run": {"framework": "trl"}}, stack(TRL, whole=True), "unchecked"),
        ({"run": {"zero_stage": 3}}, stack(TRL, run=ZERO[2]), "passed"),
        ({"run": {"zero_stage": 3}}, stack(TRL, run=ZERO[False]), "left out"),
        ({"run": {"zero_stage": 3}}, stack(TRL, whole=True), "left out"),
    ],
)
def test_a_rule_counts_only_where_its_subject_is_there(when, facts, expected):
    assert outcome(facts, when=when) == expected


def test_a_feature_that_the_run_does_not_use_is_not_checked():
    conditions = {"when": {"vllm": "<0.7"}, "uses": {"run": {"vllm": True}}}
    assert outcome(stack(TRL, run=using_vllm(True)), **conditions) == "passed"
    assert outcome(stack(TRL, run=using_vllm(False)), **conditions) == "left out"


def test_applies_to_decides_the_count_and_hides_no_finding():
    about_verl = {"applies_to": {"verl": "present"}}
    assert outcome(stack(TRL, whole=True), when={"vllm": "<0.7"}, **about_verl) == "left out"
    assert diagnose(stack(TRL, whole=True), [rule(when={"vllm": ">0.7"}, **about_verl)]).findings


def test_an_empty_environment_is_credited_with_next_to_nothing():
    report = diagnose(
        stack("", whole=True, python="3.11", variables_whole=True, machine=Machine(vendor="none"))
    )
    assert report.passed <= 2
    assert len(report.unchecked) <= 2


@pytest.mark.parametrize("run", [None, Run("trl", "GRPOConfig", options_whole=True)])
@pytest.mark.parametrize("family", ["verl", "openrlhf", "swift"])
def test_a_trl_stack_is_not_credited_with_another_frameworks_checks(family, run):
    rules = [each for each in bundled_rules() if each.id.startswith(f"{family}-")]
    report = diagnose(stack(TRL, whole=True, machine=A100, run=run), rules)
    assert rules
    assert (report.passed, report.unchecked) == (0, ())
