"""vLLM's defaults, where neither the trainer nor the run's files give it a value."""

from collections.abc import Iterator
from typing import Any

from envcheck.catalog.spelling import spell
from envcheck.catalog.tables import table
from envcheck.catalog.vocabulary import Vocabulary, vocabulary
from envcheck.diagnose.move.changed import UNKNOWN, ChangedDefault, from_toml, usual_form
from envcheck.records.facts import Facts
from envcheck.records.run import Run

_VERL_KEYWORDS = "actor_rollout_ref.rollout.engine_kwargs.vllm"


def changed_in_vllm(old: Facts, new: Facts, run: Run) -> Iterator[ChangedDefault]:
    uses = run.get("vllm")
    if not (uses and uses.value and old.version("vllm") and new.version("vllm")):
        return
    known = table("defaults")["vllm"]
    for entry in ("SamplingParams", "LLM"):
        before, after = (vocabulary(facts, "vllm", entry) for facts in (old, new))
        for name in known[entry]:
            was, now = _default(before, name), _default(after, name)
            if (
                UNKNOWN in (was, now)
                or usual_form(name, was) == usual_form(name, now)
                or _is_given(name, run)
            ):
                continue
            location = run.engine.location if run.engine and entry == "LLM" else None
            yield ChangedDefault(name, was, now, _line(entry, name, was, run), "vLLM's", location)


def _default(known: Vocabulary | None, name: str) -> Any:
    value = known.options.get(name, {}).get("default", UNKNOWN) if known else UNKNOWN
    return from_toml(table("defaults")["vllm"]["unset"].get(name, UNKNOWN)) if value is None else value


def _is_given(name: str, run: Run) -> bool:
    if run.engine and name in run.engine.options:
        return True
    if name in table("defaults")["vllm"]["only_when_served"] and not (
        run.engine and run.engine.command == "vllm serve"
    ):
        return True
    is_own_engine = run.engine is not None and run.engine.command in ("LLM", "vllm serve")
    by_trainer = table("defaults")["vllm"]["always_passed"]
    return f"{_VERL_KEYWORDS}.{name}" in run.options or (not is_own_engine and name in by_trainer)


def _line(entry: str, name: str, value: Any, run: Run) -> str | None:
    if entry == "SamplingParams":
        return f"{name}={value!r} in SamplingParams" if run.engine and run.engine.command == "LLM" else None
    if run.engine and run.engine.command == "LLM":
        return f"{name}={value!r} in LLM"
    if run.engine and run.engine.command == "vllm serve" and not isinstance(value, bool | None):
        return f"--{name.replace('_', '-')} {value} to vllm serve"
    return "+" + spell(f"{_VERL_KEYWORDS}.{name}", value, run) if run.framework == "verl" else None
