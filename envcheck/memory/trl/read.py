"""A TRL run as a workload, by what its release of GRPOTrainer does."""

import re
from dataclasses import replace

from envcheck.catalog.features import Release, has
from envcheck.catalog.loading import ignored_dtype
from envcheck.catalog.options import option
from envcheck.catalog.spelling import style
from envcheck.memory.engine import budget_of
from envcheck.memory.reader import Reader
from envcheck.memory.shape import ALL_LINEAR
from envcheck.memory.trl.phases import TrlWorkload
from envcheck.memory.trl.setup import ZERO_BUCKET, ZERO_LIVE, Head
from envcheck.records.run import Setting
from envcheck.versions import within

# What PEFT adapts in a Llama-style model when target_modules is not given.
_PEFT_TARGETS = frozenset({"q_proj", "v_proj"})
_OWN_OPTIMIZER = re.compile(r"\b(optimizers|optimizer_cls_and_kwargs) *=|\brequires_grad")
_QUANTIZED_NAME = re.compile(r"\b(4bit|int4|awq|gptq)\b", re.IGNORECASE)
_APPROXIMATE = {
    "fork": "The run's own trainer is taken to work as TRL 0.14's does, with logits for the prompt too.",
    "swift": "ms-swift's trainer is taken to work as TRL's does, with full logits for each completion.",
    "unsloth": "Unsloth is taken to share weights with vLLM, chunk its logits and offload its checkpoints.",
}


def read_trl(reader: Reader) -> TrlWorkload:
    run = reader.run
    trainer = "unsloth" if reader.setting("unsloth", False) else run.extends or run.framework
    trainer = trainer if trainer in ("trl", "swift", "unsloth") else "fork"
    if run.extends and trainer != "fork":
        reader.assume("The run's own trainer is taken to work as the one that it extends.", sure=False)
    if trainer in _APPROXIMATE:
        reader.assume(_APPROXIMATE[trainer], sure=False)
    elif not (run.options_whole or run.open_ended):
        reader.assume("Some options come from out of sight, and are taken at their defaults.", sure=False)
    if any(map(_OWN_OPTIMIZER.search, run.scripts.values())):
        reader.assume("The script's own optimizer, or freezing of weights, is not allowed for.", sure=False)
    release = reader.release("trl")
    batch = reader.get(
        "micro_batch", 8 if release.has("trl.batch_counts_completions") and trainer != "fork" else 1, 1
    )
    generations, accumulation = reader.get("generations", 8, 2), reader.get("gradient_accumulation", 1, 1)
    counts_prompts = (
        batch < generations if trainer == "fork" else not release.has("trl.batch_counts_completions")
    )
    unlimited = reader.known(run.settings.get("prompt_length"), 0) is None and (
        release.has("trl.prompts_unlimited") or trainer == "swift" or "max_prompt_length" in run.options
    )
    prompt, completion = reader.lengths(
        0 if unlimited else reader.get("prompt_length", 512, 16), reader.get("completion_length", 256, 16)
    )
    rank = reader.get("lora_rank", 16, 1) if reader.get("lora", trainer == "unsloth", True) else 0
    bits = {"4bit": 4, "8bit": 8}.get(reader.setting("quantization", ""), 0)
    bits = bits or reader.model.bits or (4 if _QUANTIZED_NAME.search(reader.model.name) else 0)
    precision = reader.get("precision", "bf16" if release.has("trl.bf16_by_default") else "fp32", "bf16")
    weight_bytes = _weight_bytes(reader, release, trainer, bits)
    beta = reader.option(
        "beta", 0.0 if release.has("trl.zero_beta_by_default") and trainer in ("trl", "unsloth") else 0.04
    )
    penalised = beta > 0 or not release.has("trl.no_reference_at_zero_beta")
    capability = next((gpu.capability for gpu in reader.facts.machine.gpus or ()), None)
    workload = TrlWorkload(
        shape=reader.shape,
        gpus=1,
        release=release,
        trainer=trainer,
        in_python=style(run) in ("keyword", "attribute"),
        own_load=any(not load.by_trainer for load in run.policy_loads) or trainer == "unsloth",
        has_bf16=within(capability, "<8") is not True,
        prompt=prompt,
        completion=completion,
        batch=batch,
        per_prompt=generations if counts_prompts else 1,
        generations=generations,
        accumulation=accumulation,
        weight_bytes=weight_bytes,
        compute_bytes=weight_bytes if precision == "fp32" else 2,
        autocast=precision != "fp32",
        attention="flash" if trainer == "unsloth" else reader.attention("sdpa"),
        checkpointing=_checkpointing(reader, release.has("trl.checkpointing_by_default"))
        or trainer == "unsloth",
        liger=reader.option("use_liger_kernel", False) or trainer == "unsloth",
        head=_head(reader, release, trainer),
        prompt_logits=trainer == "fork"
        or (
            release.has("trl.passes_logits_to_keep")
            and has(reader.facts, "transformers.logits_to_keep") is False
        ),
        tuner_option="tuner_type" if option(reader.facts, "tuner_type") else "train_type",
        rank=rank,
        targets=reader.targets(_PEFT_TARGETS if trainer == "trl" else ALL_LINEAR),
        adapter_bytes=2 if bits and release.has("trl.quantized_adapters_in_bf16") else 4,
        bits=bits,
        reference_bytes=_reference_bytes(reader, release, weight_bytes) if penalised and not rank else 0,
        expandable=reader.expandable(),
    )
    workload = _with_rollout(reader, _with_optimizer(reader, _with_sharding(reader, workload)))
    corrected = (
        workload.vllm
        and release.has("trl.corrects_vllm_sampling")
        and reader.option("vllm_importance_sampling_correction", True)
    )
    stale = reader.option("num_iterations", 1) > 1 or accumulation % workload.generation_steps
    return replace(workload, scores=workload.head != "rows" and bool(penalised or corrected or stale))


def _checkpointing(reader: Reader, by_default: bool) -> bool:
    # transformers 5.23 renamed the option, and TRL reads None under either name as true.
    renamed, setting = (
        reader.run.options.get(f"{kind}_checkpointing") for kind in ("activation", "gradient")
    )
    if setting is None and renamed and renamed.known:
        return renamed.value is not False
    if setting is None and by_default and reader.run.options_whole:
        return True
    in_script = any("gradient_checkpointing_enable(" in text for text in reader.run.scripts.values())
    return in_script or reader.get("gradient_checkpointing", by_default, True)


def _default_bytes(reader: Reader, release: Release, by_trainer: bool) -> int:
    """Per parameter, where no dtype is given."""
    own = reader.size(reader.model.dtype or "", 2)
    if by_trainer and release.has("trl.loads_fp32"):
        return 4
    keeps_own = has(reader.facts, "transformers.loads_checkpoint_dtype")
    if keeps_own is None:
        # A TRL that asks for fp32 is of the time of a transformers that does not.
        keeps_own = reader.cheapest or release.has("trl.loads_fp32")
    return own if keeps_own else 4


def _weight_bytes(reader: Reader, release: Release, trainer: str, bits: int) -> int:
    run = reader.run
    setting = run.settings.get("model_dtype")
    if ignored_dtype(reader.facts, run) and not bits:
        reader.assume("This TRL ignores torch_dtype, so the weights load in fp32.")
        return 4
    if setting and setting.known and isinstance(setting.value, str):
        return reader.size(setting.value, reader.size(reader.model.dtype or "", 2))
    if trainer != "trl" or bits:
        return 2
    # A dtype that only running would tell is there to avoid the default.
    named = any({"dtype", "torch_dtype"} & load.keywords.keys() for load in run.policy_loads)
    if (named and not (setting and setting.known)) or (run.scripts and not run.policy_loads):
        reader.assume("The files do not show the weights' dtype, which is taken to be 16-bit.")
        return 2
    size = _default_bytes(reader, release, all(load.by_trainer for load in run.policy_loads))
    if size == 4:
        reader.assume("No dtype is given, so the weights load in fp32.")
    # A load with **keywords may hold a dtype, as it may a device_map.
    return 2 if reader.cheapest and run.policy_loads and run.get("device_map") is None else size


def _reference_bytes(reader: Reader, release: Release, weight_bytes: int) -> int:
    """A reference that is loaded anew does not follow the dtype of a policy that the script loaded."""
    own_load = "trl" in (reader.run.framework, reader.run.extends) and any(
        not load.by_trainer for load in reader.run.policy_loads
    )
    if not release.has("trl.reloads_reference") or not own_load or "model_init_kwargs" in reader.run.options:
        return weight_bytes
    return _default_bytes(reader, release, by_trainer=True)


def _head(reader: Reader, release: Release, trainer: str) -> Head:
    if trainer == "fork" or not release.has("trl.selective_log_softmax"):
        return "rows"
    if trainer == "unsloth":
        return "compiled"
    if trainer == "trl" and release.has("trl.always_tiles_logits"):
        return "tiled"
    names = (
        ["use_liger_loss", "use_liger_kernel"]
        if release.has("trl.liger_kernel_sets_loss")
        else ["use_liger_loss"]
    )
    if any(reader.option(name, False) for name in names):
        return "tiled" if release.has("trl.tiled_liger_loss") else "liger"
    return "scaled" if release.has("trl.scales_logits") else "selective"


def _with_sharding(reader: Reader, workload: TrlWorkload) -> TrlWorkload:
    run, present = reader.run, reader.facts.machine.gpu_count or 1
    visible = run.get("visible_gpus")
    present = len(visible.value) or 1 if visible else present
    if not visible and "visible_gpus" in run.settings and present > 1:
        reader.assume(
            f"The files limit the run's GPUs without showing how; it is taken to see all {present}.",
            sure=False,
        )
    mapped = reader.setting("device_map", False) or (
        workload.release.has("trl.sets_device_map") and not workload.own_load
    )
    alone = workload.trainer == "unsloth" or reader.setting("device_map", False)
    gpus = reader.get("processes", 1 if alone else present)
    stage = run.settings.get("zero_stage")
    if stage is None and gpus == 1 and run.options_whole and "deepspeed" not in run.options:
        stage = Setting("", False)
    if stage is None or not stage.known:
        usual = 2 if "deepspeed" in run.options or run.deepspeed_from else None
        reader.assume(
            f"The files do not show the sharding, which is taken to be {'ZeRO-2' if usual else 'DDP'}."
        )
        if reader.cheapest:
            return replace(
                workload, gpus=gpus, zero=3, offload_optimizer=True, offload_weights=True, gathers=False
            )
        stage = Setting("", usual)
    reader.sure &= stage.certain
    zero = stage.value if type(stage.value) is int else None
    fsdp = zero is None and reader.setting("fsdp", False)
    fsdp_offload = any(
        key.endswith("offload_params") and each.value is True for key, each in run.accelerate.items()
    )
    fsdp_offload |= "offload" in reader.option("fsdp", "")

    def elements(key: str, default: int, auto: int) -> int:
        setting = run.deepspeed.get(f"zero_optimization.{key}")
        return auto if setting and setting.value == "auto" else reader.known(setting, default) or default

    return replace(
        workload,
        gpus=gpus,
        zero=zero,
        fsdp=fsdp,
        spread=present if mapped and gpus == 1 and zero is None and workload.trainer != "unsloth" else 1,
        offload_optimizer=zero is not None and reader.setting("offload_optimizer", False),
        offload_weights=fsdp_offload if fsdp else zero == 3 and reader.setting("offload_parameters", False),
        on_disk=any(each.value == "nvme" for each in (*run.deepspeed.values(), *run.accelerate.values())),
        gathers=reader.option("ds3_gather_for_generation", True),
        bucket=elements("reduce_bucket_size", ZERO_BUCKET, reader.shape.hidden**2),
        live=elements("stage3_max_live_parameters", ZERO_LIVE, ZERO_LIVE),
    )


def _with_optimizer(reader: Reader, workload: TrlWorkload) -> TrlWorkload:
    facts = reader.facts
    fused = [has(facts, "transformers.fused_adamw_by_default"), has(facts, "torch.gets_fused_adamw")]
    by_default = False not in fused and (
        reader.cheapest or all(fused) or workload.release.has("trl.requires_fused_adamw_default")
    )
    name = reader.known(reader.run.options.get("optim"), "") or (
        "adamw_torch_fused" if by_default else "adamw_torch"
    )
    if "paged" in name and reader.cheapest:
        return replace(workload, moments=0, foreach=False)  # its state spills to the host
    if "adam" not in name:
        reader.assume(f"The {name} optimizer is taken to keep little state.")
        return replace(workload, moments=1 if "lion" in name else 0, foreach=False)
    return replace(
        workload,
        moment_bytes=1 if "8bit" in name or "4bit" in name else 4 if "32bit" in name else 0,
        foreach=name == "adamw_torch" and "optimizer.type" not in reader.run.deepspeed,
    )


def _with_rollout(reader: Reader, workload: TrlWorkload) -> TrlWorkload:
    steps = reader.option("steps_per_generation", 0)
    whole = reader.option("generation_batch_size", 0) // (workload.batch * workload.gpus)
    together = workload.release.has("trl.generates_whole_step") and workload.trainer != "fork"
    workload = replace(
        workload,
        generation_steps=steps or whole or (workload.accumulation if together else 1),
        steps_stated=bool(steps),
    )
    if not reader.get("vllm", False, False):
        return workload
    mode = reader.get(
        "vllm_mode", "colocate" if workload.release.has("trl.colocates_by_default") else "server", "server"
    )
    # TRL 0.14 and 0.15 let vLLM onto the first trainer's GPU if they are told to, or have no other.
    first_gpu = reader.option("vllm_device", "auto") == "cuda:0" or reader.facts.machine.gpu_count == 1
    shared = mode == "colocate" or (mode == "device" and first_gpu)
    if not shared:
        reader.assume("vLLM has GPUs of its own, of the same kind. The bars show the trainer's.")
    if mode == "server" and reader.run.engine is None:
        return replace(workload, vllm="apart", engine_prefix=None)
    unsloth = workload.trainer == "unsloth"
    limited = (
        mode == "colocate"
        and not workload.release.has("trl.own_vllm_context")
        and workload.trainer != "swift"
    )
    tensor_parallel = reader.setting("tensor_parallel", 1)
    return replace(
        workload,
        vllm="colocate" if shared else "apart",
        share=min(
            1.0,
            reader.get("vllm_memory", 0.5 if unsloth else 0.3)
            if mode == "colocate"
            else reader.setting("vllm_memory", 0.9),
        ),
        budget="unsloth"
        if unsloth
        else budget_of(reader.facts.version("vllm"), v1=reader.variable("VLLM_USE_V1") != "0"),
        engine_prefix="" if unsloth or (mode == "server" and workload.trainer != "swift") else "vllm_",
        tensor_parallel=tensor_parallel,
        sleeps=reader.setting("vllm_sleep", False)
        or (unsloth and reader.variable("UNSLOTH_VLLM_STANDBY") == "1"),
        context=reader.setting("vllm_max_model_len", 0) or (None if limited else reader.context()),
        engine_sequences=workload.rows * workload.generation_steps * tensor_parallel
        if mode == "colocate"
        else 256,
        yields_optimizer=workload.trainer == "swift" and reader.option("offload_optimizer", False),
        sync_batches=reader.option("move_model_batches", 1),
        yields_weights=workload.trainer == "swift" and reader.option("offload_model", False),
    )
