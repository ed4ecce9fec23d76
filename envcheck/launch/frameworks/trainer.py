"""The settings of a run on transformers' Trainer, which TRL and the frameworks built on it extend."""

from dataclasses import replace

from envcheck.launch.frameworks.lookup import Derived, Lookup, converted
from envcheck.records.run import Run, Setting

ENTRIES_WITHOUT_ROLLOUT = ("SFTConfig", "DPOConfig", "KTOConfig", "RewardConfig")
# The settings of vLLM, by the names that the engine itself gives them.
_ENGINE = {
    "vllm_dtype": "dtype",
    "vllm_memory": "gpu_memory_utilization",
    "vllm_max_model_len": "max_model_len",
    "tensor_parallel": "tensor_parallel_size",
}


def derive(lookup: Lookup, run: Run) -> Derived:
    """For a script whose trainer is its own, or out of sight."""
    found = training_settings(lookup, run)
    if run.entry and "GRPO" in run.entry:
        found["grpo"] = Setting(run.entry, True, run.location)
    if run.entry in ENTRIES_WITHOUT_ROLLOUT or (run.entry == "TrainingArguments" and run.framework):
        found.setdefault("vllm", Setting("use_vllm", False))
    return with_engine(found, run)


def training_settings(lookup: Lookup, run: Run) -> Derived:
    return lookup.with_values() | {
        "precision": stated_precision(lookup) or _implied_precision(lookup, run),
        "attention": converted(lookup.first("attention"), _attention),
        "lora": converted(lookup.first("lora"), lambda kind: kind not in (False, "full", "freeze")),
        "liger": lookup.any_on(["use_liger_kernel", "use_liger_loss"]),
        "resume": converted(lookup.first("resume"), bool),
        "vllm_sleep": converted(lookup.first("vllm_sleep"), bool),
        "quantization": _quantization(lookup),
        "vllm_mode": lookup.first("vllm_mode"),
    }


def with_engine(settings: Derived, run: Run) -> Derived:
    """vLLM's settings come from whoever starts it: the trainer, the script or a server."""
    found = dict(settings)
    uses_vllm, mode = found.get("vllm"), found["vllm_mode"]
    if run.engine and run.engine.command == "LLM":
        found["vllm"] = Setting("LLM", True, run.engine.location)
    elif uses_vllm and uses_vllm.value is False:
        return {key: each for key, each in found.items() if key not in (*_ENGINE, "vllm_mode", "vllm_sleep")}
    if mode and mode.value == "server":
        found |= dict.fromkeys(_ENGINE)  # the server's own options count, not the trainer's
    if run.engine and not (mode and mode.value == "colocate"):
        found |= {key: run.engine.options.get(name) for key, name in _ENGINE.items()}
        found.setdefault("vllm", Setting(run.engine.command, True, run.engine.location))
        found.setdefault("model", run.engine.options.get("model"))
        if run.engine.options_whole:
            found["vllm_dtype"] = found["vllm_dtype"] or Setting("dtype", "auto")
    return found


def stated_precision(lookup: Lookup) -> Setting | None:
    for name in ("bf16", "fp16"):
        flag = lookup.option(name)
        if flag and flag.location and (flag.value or not flag.known):
            return replace(flag, value=name)
    return None


def _implied_precision(lookup: Lookup, run: Run) -> Setting | None:
    bf16, fp16 = lookup.option("bf16"), lookup.option("fp16")
    # Where TRL's default is None, bf16 is on unless fp16 is.
    if bf16 and not bf16.location and bf16.value in (None, True):
        return replace(bf16, value="bf16")
    mixed = run.accelerate.get("mixed_precision")
    if mixed and mixed.value not in ("no", False, None):
        return mixed
    for name in ("bf16", "fp16"):
        if (enabled := run.deepspeed.get(f"{name}.enabled")) and enabled.value is True:
            return replace(enabled, value=name)
    return replace(bf16, value="fp32") if bf16 and fp16 and (mixed or not run.accelerate) else None


def _attention(name: object) -> object:
    return "flash_attention_2" if name == "flash_attn" else name or "sdpa"


def _quantization(lookup: Lookup) -> Setting | None:
    if bits := lookup.first("quantization"):
        return converted(bits, lambda value: value in (4, 8) and f"{value}bit")
    chosen = lookup.any_on(["load_in_4bit", "load_in_8bit"])
    if chosen is None:
        return None
    return converted(chosen, lambda on: on and chosen.name[-len("4bit") :])
