"""Whether what a rule is about is there at all: its packages, framework, run and hardware.

`vllm = "<0.7"` is false both with vLLM 0.8 and with no vLLM. Only the first is a check that passed.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from envcheck.catalog.frameworks import framework_named, frameworks
from envcheck.catalog.rules import Condition, Rule
from envcheck.diagnose import rule_facts
from envcheck.diagnose.conditions import clauses, evaluate
from envcheck.records.facts import Facts

# A test of one of these picks the kind of run or machine that the rule is for, and is not its fault.
_KINDS = ("run.entry", "run.vllm_mode", "gpu.vendor", "host.system")
# No run can use these features without their package.
_FEATURE_PACKAGES = {
    "run.vllm": "vllm",
    "run.zero_stage": "deepspeed",
    "run.unsloth": "unsloth",
    "run.liger": "liger-kernel",
    "run.lora": "peft",
}


def applies(rule: Rule, facts: Facts) -> bool | None:
    """None if the facts do not show whether it does."""
    subject = _all(_is_there(condition, facts) for condition in (rule.when, rule.applies_to))
    if subject is False or not rule.uses:
        return subject
    if evaluate(rule.uses, facts).holds is False or _is_there(rule.uses, facts) is False:
        return False
    return subject


def _is_there(condition: Condition, facts: Facts) -> bool | None:
    return _all(_clause(name, test, facts) for name, test in clauses(condition))


def _clause(name: str, test: Any, facts: Facts) -> bool | None:
    tests = test if isinstance(test, list | tuple) else [test]
    if name == "any":
        return _any(_is_there(branch, facts) for branch in tests)
    if name == "not" or "absent" in tests or name.startswith("env."):
        return True  # being missing is one of the things that these look at
    if name in ("run.framework", "stack.framework"):
        if facts.run and facts.run.framework:
            return evaluate({name: test}, facts).holds
        installed = _any(_has_framework(each, facts) for each in tests)
        if installed is False:
            return False
        return True if evaluate({name: test}, facts).holds else None
    if name.startswith(("run.", "option.", "model.")) and facts.run is None:
        return _without_a_run(name, tests, facts)
    if name.startswith("stack.") or (name in _KINDS and test != "present"):
        return evaluate({name: test}, facts).holds
    if name.startswith("run.") and test != "present":
        return _is_switched_on(name, tests, facts)
    if name.startswith(("run.", "option.")):
        return True
    if name.startswith("build."):
        return facts.has("torch")
    if name.startswith("gpu.") and facts.machine.vendor == "none":
        return False
    return rule_facts.read(facts, name).present


def _is_switched_on(name: str, tests: Sequence[Any], facts: Facts) -> bool | None:
    """A rule about ZeRO-3 applies to a run with ZeRO-2, and not to one without DeepSpeed."""
    reading = rule_facts.read(facts, name)
    if not reading.known:
        return None
    return reading.value is not False or any(test is False for test in tests)


def _without_a_run(name: str, tests: Sequence[Any], facts: Facts) -> bool | None:
    """With no launch files, a rule about a run is ruled out only if nothing here could make that run."""
    if name.startswith("model.") and facts.model:
        return True
    if name in _FEATURE_PACKAGES and not any(each is False for each in tests):
        needed = [_FEATURE_PACKAGES[name]]
    else:
        needed = ["transformers", *(each.distribution for each in frameworks())]
    return False if _any(map(facts.has, needed)) is False else None


def _has_framework(name: Any, facts: Facts) -> bool | None:
    """A run of no known framework is a fork's or a plain Trainer's."""
    framework = framework_named(name)
    return facts.has(framework.distribution) if framework else _without_a_run("run.framework", [name], facts)


def _all(answers: Iterable[bool | None]) -> bool | None:
    result: bool | None = True
    for answer in answers:
        if answer is False:
            return False
        if answer is None:
            result = None
    return result


def _any(answers: Iterable[bool | None]) -> bool | None:
    seen = set(answers)
    if True in seen:
        return True
    return None if None in seen else False
