"""Values that a trainer refuses as it starts, where its option index does not tell."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from envcheck.catalog.options import schema
from envcheck.catalog.tables import table
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, listed, run_check
from envcheck.records.run import Setting

_TRUTHS = re.compile(r"yes|no|true|false|[tfyn01]", re.IGNORECASE)  # transformers' string_to_bool
# Read by every verl run. A key of a part that is off may hold anything.
_VERL_NUMBER = re.compile(
    r"data\.(?:train_batch_size|max_(?:prompt|response)_length)|trainer\.(?:nnodes|n_gpus_per_node|total_epochs)"
    r"|actor_rollout_ref\.(?:actor\.(?:ppo_mini_batch_size|optim\.lr)"
    r"|rollout\.(?:n|tensor_model_parallel_size|gpu_memory_utilization))"
)
_WHOLE = re.compile(
    r"per_device_\w+_size|gradient_accumulation_steps|num_generations|max_steps|max_\w+_length"
)


def _given(view: RunView) -> Iterator[tuple[str, Setting]]:
    own = view.run.own_options or ()
    return ((name, each) for name, each in view.run.options.items() if each.known and name not in own)


@run_check
def wrong_type(view: RunView) -> Iterator[Fault]:
    known = schema(view.facts)
    for name, setting in _given(view):
        default = known.options.get(name, {}).get("default") if known else None
        if wanted := _wanted(view, name, setting, default):
            view.certain = setting.certain
            given = "empty" if setting.value == "" else f"not {wanted}"
            edit = view.spell(name, default)
            yield view.fault(setting.location, key=name, name=name, given=given, wanted=wanted, edit=edit)


def _wanted(view: RunView, name: str, setting: Setting, default: object) -> str | None:
    value = setting.value
    if not isinstance(default, int | float):
        return None
    if view.run.framework == "verl":
        return "a number" if _VERL_NUMBER.fullmatch(name) and _is_word(value) else None
    if setting.via != "flag":
        return None
    if isinstance(default, bool):
        by_transformers = view.run.framework != "openrlhf"
        return (
            "true or false"
            if by_transformers and isinstance(value, str) and not _TRUTHS.fullmatch(value)
            else None
        )
    if _WHOLE.fullmatch(name) and (isinstance(value, float) or _is_word(value)):
        return "a whole number"
    return "a number" if _is_word(value) else None


def _is_word(value: object) -> bool:
    if not isinstance(value, str) or "${" in value:
        return False
    try:
        float(value)
    except ValueError:
        return True
    return False


@run_check
def unknown_word(view: RunView) -> Iterator[Fault]:
    words = table("values").get(view.run.framework or "", {})
    for name, setting in _given(view):
        entry, value = words.get(name), setting.value
        if not (entry and _is_word(value)) or value in entry["valid"]:
            continue
        plain = value.lower().replace("-", "_")
        # Forks and plugins add to an open set, so only another spelling of a member is known to be wrong.
        if plain in entry["valid"] or not entry.get("open"):
            view.certain = setting.certain
            guess = entry.get("meant", {}).get(plain) or get_close_matches(plain, entry["valid"], 1, 0)[0]
            values = {"value": value, "valid": listed(entry["valid"]), "edit": view.spell(name, guess)}
            yield view.fault(setting.location, key=name, name=name, **values)


@run_check
def training_arguments(view: RunView) -> Iterator[Fault]:
    """TrainingArguments.__post_init__, and that of TRL's ModelConfig."""
    given = {name: each.value for name, each in _given(view) if each.certain and each.via != "attribute"}
    numbers = {name: value for name, value in given.items() if type(value) in (int, float)}
    found = {}
    if not 0 <= numbers.get("warmup_ratio", 0) <= 1:
        found["warmup_ratio"] = "is not between 0 and 1", "Give a count of steps to warmup_steps instead."
    if numbers.get("logging_steps") == 0 and view.option("logging_strategy") == "steps":
        found["logging_steps"] = "is 0 while logging is by steps", "Set it to 1 or more."
    if given.get("load_in_4bit") is True and given.get("load_in_8bit") is True:
        found["load_in_8bit"] = "is on together with load_in_4bit", "Keep one of the two."
    if given.get("fp16_full_eval") is True and given.get("bf16_full_eval") is True:
        found["fp16_full_eval"] = "is on together with bf16_full_eval", "Keep one of the two."
    if given.get("lr_scheduler_type") == "reduce_lr_on_plateau" and not (
        "evaluation_strategy" in given or view.option("eval_strategy") != "no"
    ):
        found["lr_scheduler_type"] = (
            "needs an evaluation to follow",
            "Set eval_strategy, or another scheduler.",
        )
    low, high = (numbers.get(f"vllm_importance_sampling_clip_{end}") for end in ("min", "max"))
    if low is not None and high is not None and low > high:
        found["vllm_importance_sampling_clip_min"] = "is above the clip's maximum", "Swap the two."
    for name, (why, fix) in found.items():
        yield view.fault(view.where(name), key=name, name=name, why=why, fix=fix)
