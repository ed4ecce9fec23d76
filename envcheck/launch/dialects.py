"""What each framework calls each setting."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from envcheck.catalog.options import option
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting
from envcheck.versions import within

Derived = dict[str, Setting | None]

# The top-level keys of verl's config, and of EasyR1's.
VERL_ROOTS = ("actor_rollout_ref.", "worker.")

_ENGINE = {
    "vllm_dtype": "dtype",
    "vllm_memory": "gpu_memory_utilization",
    "vllm_max_model_len": "max_model_len",
    "tensor_parallel": "tensor_parallel_size",
}
# Each setting's options, the newest name first.
_TRANSFORMERS = {
    "model": "model_name_or_path model model_id",
    "model_dtype": "dtype torch_dtype",
    "lora_rank": "lora_r lora_rank",
    "lora_targets": "lora_target_modules target_modules",
    "gradient_checkpointing": "gradient_checkpointing",
    "micro_batch": "per_device_train_batch_size",
    "gradient_accumulation": "gradient_accumulation_steps",
    "generations": "num_generations",
    "prompt_length": "max_prompt_length",
    "completion_length": "max_completion_length",
    "vllm": "use_vllm",
    "vllm_dtype": "vllm_dtype",
    "vllm_memory": "vllm_gpu_memory_utilization",
    "vllm_max_model_len": "vllm_max_model_length vllm_max_model_len",
    "tensor_parallel": "vllm_tensor_parallel_size",
}
_VERL = {
    "model": "@model.path worker.actor.model.model_path",
    "model_dtype": "@actor.fsdp_config.model_dtype",
    "nodes": "trainer.nnodes",
    "lora_rank": "@model.lora_rank",
    "lora_targets": "@model.target_modules",
    "gradient_checkpointing": "@model.enable_gradient_checkpointing",
    "liger": "@model.use_liger",
    "offload_optimizer": "@actor.fsdp_config.optimizer_offload @actor.megatron.optimizer_offload",
    "offload_parameters": "@actor.fsdp_config.param_offload @actor.megatron.param_offload",
    "micro_batch": "@actor.ppo_micro_batch_size_per_gpu",
    "generations": "@rollout.n worker.rollout.n",
    "prompt_length": "data.max_prompt_length",
    "completion_length": "data.max_response_length",
    "vllm_dtype": "@rollout.dtype worker.rollout.dtype",
    "vllm_memory": "@rollout.gpu_memory_utilization worker.rollout.gpu_memory_utilization",
    "vllm_max_model_len": "@rollout.max_model_len",
    "vllm_sleep": "@rollout.free_cache_engine",
    "tensor_parallel": "@rollout.tensor_model_parallel_size worker.rollout.tensor_parallel_size",
}
_OPENRLHF = {
    "model": "actor.model_name_or_path model.model_name_or_path pretrain",
    "zero_stage": "ds.zero_stage zero_stage",
    "lora_rank": "ds.lora.rank lora_rank",
    "lora_targets": "ds.lora.target_modules target_modules",
    "gradient_checkpointing": "actor.gradient_checkpointing_enable gradient_checkpointing",
    "liger": "ds.use_liger_kernel use_liger_kernel",
    "offload_optimizer": "ds.adam_offload adam_offload",
    "micro_batch": "train.micro_batch_size micro_train_batch_size",
    "generations": "rollout.n_samples_per_prompt n_samples_per_prompt",
    "prompt_length": "prompt_max_len",
    "completion_length": "rollout.max_new_tokens generate_max_len",
    "vllm_memory": "vllm.gpu_memory_utilization vllm_gpu_memory_utilization",
    "vllm_sleep": "vllm.enable_sleep vllm_enable_sleep",
    "tensor_parallel": "vllm.tensor_parallel_size vllm_tensor_parallel_size",
}


def is_verl_like(run: Run) -> bool:
    return run.framework == "verl" or any(name.startswith(VERL_ROOTS) for name in run.options)


def derive(facts: Facts, run: Run) -> Derived:
    if is_verl_like(run):
        return _verl(facts, run)
    return _openrlhf(facts, run) if run.framework == "openrlhf" else _transformers(facts, run)


def _first(facts: Facts, names: str) -> Setting | None:
    """Of several names for one thing, the one that the files set, else the one with a default."""
    found = [
        each for name in names.replace("@", "actor_rollout_ref.").split() if (each := option(facts, name))
    ]
    return next((each for each in found if each.location), found[0] if found else None)


def _named(facts: Facts, table: dict[str, str]) -> Derived:
    found = {key: _first(facts, names) for key, names in table.items()}
    return {key: each for key, each in found.items() if each and each.value not in (None, "???", "")}


def _as(setting: Setting | None, convert: Callable[[Any], Any]) -> Setting | None:
    if setting is None or setting.value == "???":
        return None
    return replace(setting, value=convert(setting.value)) if setting.known else setting


def _product(per_node: Setting | None, nodes: Setting | None) -> Setting | None:
    if per_node and nodes and all(each.known and type(each.value) is int for each in (per_node, nodes)):
        return replace(
            per_node, value=per_node.value * nodes.value, certain=per_node.certain and nodes.certain
        )
    return None


def _built_in(run: Run, value: Any) -> Setting | None:
    """What the framework's code does when no option says otherwise."""
    return Setting("", value, certain=run.options_whole) if run.options_whole or run.open_ended else None


def _transformers(facts: Facts, run: Run) -> Derived:
    found = _named(facts, _TRANSFORMERS)
    found["precision"] = _precision(facts, run)
    found["attention"] = _as(_first(facts, "attn_implementation attn_impl"), _attention)
    found["lora"] = _as(
        _first(facts, "use_peft lora_enable tuner_type train_type finetuning_type"),
        lambda v: v not in (False, "full", "freeze"),
    )
    found["liger"] = _any(facts, "use_liger_kernel use_liger_loss")
    found["resume"] = _as(_first(facts, "resume_from_checkpoint"), bool)
    found["vllm_sleep"] = _as(_first(facts, "vllm_enable_sleep_mode sleep_level"), bool)
    found["quantization"] = _quantization(facts)
    found["vllm_mode"] = _first(facts, "vllm_mode") or _early_vllm_mode(facts, run)
    if run.framework == "swift":
        found["grpo"] = _as(_first(facts, "rlhf_type"), lambda kind: kind == "grpo")
    elif run.entry and (run.framework == "trl" or "GRPO" in run.entry):
        found["grpo"] = Setting(run.entry, "GRPO" in run.entry, run.location)
    if run.entry in ("SFTConfig", "DPOConfig", "KTOConfig", "RewardConfig", "sft", "pt") or (
        run.entry == "TrainingArguments" and run.framework
    ):
        found.setdefault("vllm", Setting("use_vllm", False))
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
    elif run.framework == "trl" and mode and mode.value == "colocate":
        found.setdefault("vllm_dtype", Setting("dtype", "auto"))
    return found


def _attention(name: Any) -> Any:
    return "flash_attention_2" if name == "flash_attn" else name or "sdpa"


def _any(facts: Facts, names: str) -> Setting | None:
    found = [each for name in names.split() if (each := option(facts, name))]
    return _as(max(found, key=lambda each: (bool(each.value), not each.known), default=None), bool)


def _precision(facts: Facts, run: Run) -> Setting | None:
    bf16, fp16 = option(facts, "bf16"), option(facts, "fp16")
    for name, flag in (("bf16", bf16), ("fp16", fp16)):
        if flag and flag.location and (flag.value or not flag.known):
            return replace(flag, value=name)
    if run.framework == "swift":
        return run.options.get("torch_dtype")
    # From TRL 0.19, bf16 is on unless fp16 is; None is its way to say so.
    if bf16 and not bf16.location and bf16.value in (None, True):
        return replace(bf16, value="bf16")
    mixed = run.accelerate.get("mixed_precision")
    if mixed and mixed.value not in ("no", False, None):
        return mixed
    for name in ("bf16", "fp16"):
        if (enabled := run.deepspeed.get(f"{name}.enabled")) and enabled.value is True:
            return replace(enabled, value=name)
    return replace(bf16, value="fp32") if bf16 and fp16 and (mixed or not run.accelerate) else None


def _quantization(facts: Facts) -> Setting | None:
    if bits := _first(facts, "quant_bits quantization_bit bits"):
        return _as(bits, lambda value: value in (4, 8) and f"{value}bit")
    chosen = _any(facts, "load_in_4bit load_in_8bit")
    return _as(chosen, lambda on: on and chosen is not None and chosen.name[-4:])


def _early_vllm_mode(facts: Facts, run: Run) -> Setting | None:
    """Before vllm_mode came, in TRL 0.18, each release had one way."""
    for bounds, mode in (("<0.16", "device"), ("<0.18", "server")):
        if (run.framework, run.entry) == ("trl", "GRPOConfig") and within(facts.version("trl"), bounds):
            return Setting("vllm_mode", mode)
    return None


def _verl(facts: Facts, run: Run) -> Derived:
    found = _named(facts, _VERL)
    found["grpo"] = _as(_first(facts, "algorithm.adv_estimator"), lambda name: str(name).startswith("grpo"))
    found["vllm"] = _as(_first(facts, "@rollout.name worker.rollout.name"), lambda name: name == "vllm")
    found["processes"] = _product(_first(facts, "trainer.n_gpus_per_node"), found.get("nodes"))
    found["lora"] = _any(
        facts, "actor_rollout_ref.model.lora_rank actor_rollout_ref.model.lora.rank"
    ) or _built_in(run, False)
    found["fsdp"] = _as(_first(facts, "@actor.strategy"), lambda name: str(name).startswith("fsdp"))
    found["precision"] = _first(
        facts, "@actor.fsdp_config.mixed_precision.param_dtype @actor.fsdp_config.dtype @actor.megatron.dtype"
    ) or _built_in(run, "bf16")
    found["attention"] = _first(facts, "@model.override_config.attn_implementation")
    if found["fsdp"] and found["fsdp"].value:
        found["attention"] = found["attention"] or _built_in(run, "flash_attention_2")
    if run.framework == "verl":
        found |= {
            "zero_stage": Setting("", False),
            "quantization": Setting("", False),
            "vllm_mode": Setting("", "colocate"),
        }
    return found


def _openrlhf(facts: Facts, run: Run) -> Derived:
    found = _named(facts, _OPENRLHF)
    found["lora"] = _as(found.get("lora_rank"), bool)
    found["quantization"] = _as(_first(facts, "ds.load_in_4bit load_in_4bit"), lambda on: on and "4bit")
    found["precision"] = _first(facts, "ds.param_dtype param_dtype") or _as(
        _first(facts, "bf16"), lambda on: "bf16" if on else "fp32"
    )
    found["attention"] = _first(facts, "ds.attn_implementation attn_implementation") or _as(
        _first(facts, "flash_attn"), lambda on: "flash_attention_2" if on else "eager"
    )
    if run.entry != "train_ppo_ray":
        return found | {
            "vllm": Setting("", False),
            "grpo": None if run.entry == "train_ppo" else Setting("", False),
        }
    estimator = _first(facts, "algo.advantage.estimator advantage_estimator")
    found["grpo"] = _as(estimator, lambda name: name in ("group_norm", "dr_grpo"))
    found["vllm"] = _as(_first(facts, "vllm.num_engines vllm_num_engines"), bool)
    found["nodes"] = _first(facts, "actor.num_nodes actor_num_nodes")
    found["processes"] = _product(
        _first(facts, "actor.num_gpus_per_node actor_num_gpus_per_node"), found["nodes"]
    )
    return found
