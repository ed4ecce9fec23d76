"""Without chunked prefill, vLLM's token budget has to hold its whole context."""

from collections.abc import Iterator

from envcheck.diagnose import rule_facts
from envcheck.diagnose.checks.run.placement import engine_number, engine_option
from envcheck.diagnose.checks.run.verl.batches import ROLLOUT
from envcheck.diagnose.checks.run.verl.workers import is_synchronous, rollout_context
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.diagnose.run_view import RunView, run_check
from envcheck.records.facts import Facts
from envcheck.records.run import Engine

_TOKENS, _LENGTH, _SWITCH = "max_num_batched_tokens", "max_model_len", "enable_chunked_prefill"
# Past this context, the V0 engine may turn chunked prefill on by itself.
_LONG_CONTEXT = 32768


def unchunked(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.run is None or facts.run.framework != "verl":
        yield from _own_engine(facts)
    else:
        yield from _verl_rollout(facts)


@run_check
def _own_engine(view: RunView) -> Iterator[Fault]:
    engine = view.run.engine
    if engine is None or engine.command not in ("vllm serve", "LLM") or _TOKENS not in engine.options:
        return
    negated = engine.options.get(f"no_{_SWITCH}")
    chunked = not view.value(negated, _SWITCH) if negated else engine_option(view, engine, _SWITCH)
    if chunked or engine_option(view, engine, _TOKENS) is None:
        return
    if not (_is_v0(view, engine) or (chunked is False and view.has("vllm.v1_can_leave_prefill_whole"))):
        return
    tokens = engine_number(view, engine, _TOKENS)
    asked = engine_option(view, engine, _LENGTH)
    length = view.model_context() if asked is None else engine_number(view, engine, _LENGTH)
    if tokens < length and (chunked is False or length <= _LONG_CONTEXT):
        fix = f"Turn {_SWITCH} on, or raise {_TOKENS} to {length}, or set {_LENGTH} to {tokens} or less."
        yield view.fault(engine.options[_TOKENS].location, tokens=tokens, length=length, fix=fix)


@run_check
def _verl_rollout(view: RunView) -> Iterator[Fault]:
    """Only an engine in the worker can fail so: verl's server drops the False, or raises the budget."""
    if not is_synchronous(view) or view.option(f"{ROLLOUT}.{_SWITCH}", True):
        return
    tokens = view.number(f"{ROLLOUT}.{_TOKENS}")
    length = rollout_context(view)
    if tokens < length and (_is_v0(view) or view.has("vllm.v1_can_leave_prefill_whole")):
        where = view.where(f"{ROLLOUT}.{_TOKENS}", f"{ROLLOUT}.{_SWITCH}")
        fix = f"Set {ROLLOUT}.{_TOKENS}={length}."
        yield view.fault(where, tokens=tokens, length=length, fix=fix)


def _is_v0(view: RunView, engine: Engine | None = None) -> bool:
    def variable(name: str) -> str:
        if engine and name in engine.variables:
            return str(view.value(engine.variables[name], f"env.{name}") or "")
        value = rule_facts.read(view.facts, f"env.{name}").value
        return "" if value is None else str(value)

    if not view.has("vllm.v0_engine"):
        return False
    if chosen := variable("VLLM_USE_V1"):
        return chosen == "0"
    return not view.has("vllm.v1_by_default") or (
        variable("VLLM_ATTENTION_BACKEND") == "XFORMERS" and view.has("vllm.xformers_needs_v0")
    )
