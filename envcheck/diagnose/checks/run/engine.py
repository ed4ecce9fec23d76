"""What vLLM is asked for, against the model, whichever trainer or command starts it."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from envcheck.catalog.features import has
from envcheck.catalog.options import option
from envcheck.catalog.vocabulary import releases_with, vocabulary
from envcheck.diagnose import rule_facts
from envcheck.diagnose.checks.run.placement import engine_number, splits_heads
from envcheck.diagnose.checks.run.verl_batches import ROLLOUT
from envcheck.diagnose.checks.run.verl_workers import sequence_length
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, divisors, listed, run_check
from envcheck.records.run import Location, Setting

_MAX_FLAGS = 50

# Ways to give the model a longer context than its config.json has.
_OVERRIDES = ("rope_scaling", "rope_parameters", "hf_overrides", "max_position_embeddings")


@run_check
def heads(settings: RunView) -> Iterator[Fault]:
    engine = settings.run.engine
    where: Location | None
    if engine:
        size = engine_number(settings, engine, "tensor_parallel_size")
        name, where = "tensor_parallel_size", engine.location
    else:
        size = settings.count("tensor_parallel")
        name, where = settings.run.settings["tensor_parallel"].name, settings.where("tensor_parallel")
    if size == 1:
        return
    model = settings.model()
    if model.heads is None:
        raise Unsettled("model.type")
    if not splits_heads(settings, size):
        valid = [each for each in divisors(model.heads) if splits_heads(settings, each)]
        best = max(each for each in valid if size % each == 0)  # it divides the GPUs as `size` did
        shape = f"{model.heads} attention heads" + (
            f" and {model.kv_heads} key-value heads" if model.kv_heads else ""
        )
        yield settings.fault(where, name=name, size=size, shape=shape, valid=listed(valid), best=best)


def _asked_length(settings: RunView) -> Setting | None:
    """The context that the engine must have. None if it takes the model's own."""
    run = settings.run
    if run.engine:
        return run.engine.options.get("max_model_len") or run.engine.options.get("vllm_max_model_len")
    if run.framework == "verl":
        name = f"{ROLLOUT}.max_model_len"
        asked = settings.limit(name)
        if not settings.has("verl.whole_context_by_default") and (asked or 0) <= (
            length := sequence_length(settings)
        ):
            where = settings.where("data.max_response_length")
            return Setting("data.max_prompt_length + data.max_response_length", length, where)
        return None if settings.has("verl.ignores_max_model_len") else run.options.get(name)
    if (
        run.framework == "trl"
        and settings.has("trl.vllm_colocate")
        and settings.get("vllm_mode") == "colocate"
    ):
        prompt, completion = settings.limit("max_prompt_length"), settings.limit("max_completion_length")
        if prompt and completion and not settings.has("trl.own_vllm_context"):
            where = settings.where("max_completion_length", "max_prompt_length")
            return Setting("max_prompt_length + max_completion_length", prompt + completion, where)
    return run.settings.get("vllm_max_model_len")


@run_check
def context(settings: RunView) -> Iterator[Fault]:
    run, asked = settings.run, _asked_length(settings)
    names = [*run.options, *(run.engine.options if run.engine else ())]
    if asked is None or any(word in name for name in names for word in _OVERRIDES):
        return
    length = settings.value(asked, "run.vllm_max_model_len")
    allowed = rule_facts.read(settings.facts, "env.VLLM_ALLOW_LONG_MAX_MODEL_LEN").present
    allowed = allowed or (run.engine is not None and "VLLM_ALLOW_LONG_MAX_MODEL_LEN" in run.engine.variables)
    # verl makes the same check itself, whatever that variable says.
    if type(length) is not int or (allowed and run.framework != "verl"):
        return
    if length > (limit := settings.model_context()):
        yield settings.fault(asked.location or run.location, name=asked.name, length=length, limit=limit)


@run_check
def room_for_prompts(settings: RunView) -> Iterator[Fault]:
    """A context that is set by hand, and is shorter than the prompts and completions may be."""
    engine = settings.run.engine
    asked = engine.options.get("max_model_len") if engine else settings.run.get("vllm_max_model_len")
    if asked and asked.location and type(length := settings.value(asked, "run.vllm_max_model_len")) is int:
        prompt = settings.run.get("prompt_length")
        needed = settings.count("completion_length") + (
            prompt.value if prompt and type(prompt.value) is int else 0
        )
        if 0 < length < needed:
            yield settings.fault(asked.location, name=asked.name, length=length, needed=needed)


@run_check
def tokens_per_sequence(settings: RunView) -> Iterator[Fault]:
    run, names = settings.run, ("max_num_batched_tokens", "max_num_seqs")
    if run.engine:
        tokens, sequences = (run.engine.options.get(name) for name in names)
    else:
        tokens, sequences = (option(settings.facts, f"{ROLLOUT}.{name}") for name in names)
        if run.framework != "verl" or not settings.has("verl.server_only"):
            return
    if tokens and sequences:
        budget, count = (settings.value(each, f"option.{each.name}") for each in (tokens, sequences))
        if type(budget) is type(count) is int and budget < count:
            where = tokens.location or sequences.location
            yield settings.fault(where, tokens=budget, sequences=count, name=sequences.name)


@run_check
def server_flags(settings: RunView) -> Iterator[Fault]:
    engine = settings.run.engine
    if engine is None or engine.command != "trl vllm-serve":
        return
    if has(settings.facts, "trl.vllm_server") is False:
        fix = "Start no server: this release runs vLLM in the training process. The server came in TRL 0.16."
        yield settings.fault(engine.location, what="vllm-serve command", fix=fix)
    elif known := vocabulary(settings.facts, "trl", "vllm-serve"):
        settings.certain = known.exact
        for name, setting in islice(engine.options.items(), _MAX_FLAGS):
            starts = (each.startswith(name.removeprefix("no_")) for each in (*known.options, "config"))
            if setting.via == "flag" and setting.certain and name not in known.doubtful and not any(starts):
                near = get_close_matches(name, known.options, n=1, cutoff=0.8)
                releases = releases_with("trl", "vllm-serve", name)
                fix = f"Remove --{name}" + (
                    f", or move to TRL {releases[0]}, which has it." if releases else "."
                )
                fix = f"Write --{near[0]} in place of --{name}." if near and not releases else fix
                yield settings.fault(setting.location, key=name, what=f"vllm-serve flag --{name}", fix=fix)
