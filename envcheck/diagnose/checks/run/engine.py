"""What vLLM is asked for, against the model, whichever trainer or command starts it."""

from collections.abc import Iterator

from envcheck.catalog.options import option
from envcheck.diagnose import rule_facts
from envcheck.diagnose.checks.run import trl
from envcheck.diagnose.checks.run.placement import engine_number, splits_heads
from envcheck.diagnose.checks.run.verl import workers
from envcheck.diagnose.checks.run.verl.batches import ROLLOUT
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, divisors, listed, run_check
from envcheck.records.run import Location, Setting

# The frameworks that work the context out from other options.
_ASKED_LENGTH = {"trl": trl.asked_length, "verl": workers.asked_length}
# Ways to give the model a longer context than its config.json has.
_OVERRIDES = ("rope_scaling", "rope_parameters", "hf_overrides", "max_position_embeddings")


@run_check
def heads(view: RunView) -> Iterator[Fault]:
    engine = view.run.engine
    where: Location | None
    if engine:
        size = engine_number(view, engine, "tensor_parallel_size")
        name, where = "tensor_parallel_size", engine.location
    else:
        size = view.count("tensor_parallel")
        name, where = view.run.settings["tensor_parallel"].name, view.where("tensor_parallel")
    if size == 1:
        return
    model = view.model()
    if model.heads is None:
        raise Unsettled("model.type")
    if not splits_heads(view, size):
        valid = [each for each in divisors(model.heads) if splits_heads(view, each)]
        best = max(each for each in valid if size % each == 0)  # it divides the GPUs as `size` did
        shape = f"{model.heads} attention heads" + (
            f" and {model.kv_heads} key-value heads" if model.kv_heads else ""
        )
        yield view.fault(where, name=name, size=size, shape=shape, valid=listed(valid), best=best)


def _asked_length(view: RunView) -> Setting | None:
    """The context that the engine must have. None if it takes the model's own."""
    run = view.run
    if run.engine:
        return run.engine.options.get("max_model_len") or run.engine.options.get("vllm_max_model_len")
    if run.framework in _ASKED_LENGTH:
        return _ASKED_LENGTH[run.framework](view)
    return run.settings.get("vllm_max_model_len")


@run_check
def context(view: RunView) -> Iterator[Fault]:
    run, asked = view.run, _asked_length(view)
    names = [*run.options, *(run.engine.options if run.engine else ())]
    if asked is None or any(word in name for name in names for word in _OVERRIDES):
        return
    length = view.value(asked, "run.vllm_max_model_len")
    allowed = rule_facts.read(view.facts, "env.VLLM_ALLOW_LONG_MAX_MODEL_LEN").present
    allowed = allowed or (run.engine is not None and "VLLM_ALLOW_LONG_MAX_MODEL_LEN" in run.engine.variables)
    # verl makes the same check itself, whatever that variable says.
    if type(length) is not int or (allowed and run.framework != "verl"):
        return
    if length > (limit := view.model_context()):
        yield view.fault(asked.location or run.location, name=asked.name, length=length, limit=limit)


@run_check
def room_for_prompts(view: RunView) -> Iterator[Fault]:
    """A context that is set by hand, and is shorter than the prompts and completions may be."""
    engine = view.run.engine
    asked = engine.options.get("max_model_len") if engine else view.run.get("vllm_max_model_len")
    if asked and asked.location and type(length := view.value(asked, "run.vllm_max_model_len")) is int:
        prompt = view.run.get("prompt_length")
        needed = view.count("completion_length") + (
            prompt.value if prompt and type(prompt.value) is int else 0
        )
        if 0 < length < needed:
            yield view.fault(asked.location, name=asked.name, length=length, needed=needed)


@run_check
def tokens_per_sequence(view: RunView) -> Iterator[Fault]:
    run, names = view.run, ("max_num_batched_tokens", "max_num_seqs")
    if run.engine:
        tokens, sequences = (run.engine.options.get(name) for name in names)
    else:
        tokens, sequences = (option(view.facts, f"{ROLLOUT}.{name}") for name in names)
        if run.framework != "verl" or not view.has("verl.server_only"):
            return
    if tokens and sequences:
        budget, count = (view.value(each, f"option.{each.name}") for each in (tokens, sequences))
        if type(budget) is type(count) is int and budget < count:
            where = tokens.location or sequences.location
            yield view.fault(where, tokens=budget, sequences=count, name=sequences.name)
