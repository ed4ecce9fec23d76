"""What a user of TRL can change to need less memory, in the installed release's own options."""

from collections.abc import Iterator

from envcheck.catalog.spelling import Code
from envcheck.memory.engine import parallel_saving, share_savings
from envcheck.memory.shape import ALL_LINEAR
from envcheck.memory.trl.phases import TrlWorkload
from envcheck.memory.workload import Adjustment, shorter_completions


def savings(workload: TrlWorkload) -> Iterator[list[Adjustment]]:
    yield from _same_result(workload)
    yield from _rollout(workload)
    yield from _other_result(workload)


def _trl_has(workload: TrlWorkload, feature: str) -> bool:
    """False for a trainer that is not TRL's own, whose options may differ."""
    return workload.trainer == "trl" and workload.release.has(feature)


def _same_result(workload: TrlWorkload) -> Iterator[list[Adjustment]]:
    if not workload.checkpointing:
        yield [Adjustment({"gradient_checkpointing": True}, {"checkpointing": True}, 1)]
    yield list(_smaller_batches(workload))
    if workload.attention == "eager":
        yield [Adjustment(_of_model(workload, "attn_implementation", "sdpa"), {"attention": "sdpa"}, 0.5)]
    if workload.foreach and workload.zero is None and not workload.rank:
        yield [Adjustment({"optim": "adamw_torch_fused"}, {"foreach": False}, 0.5)]
    if (
        workload.head in ("selective", "scaled")
        and _trl_has(workload, "trl.liger_loss_with_adapters")
        and workload.zero != 3
    ):
        name = "use_liger_kernel" if _trl_has(workload, "trl.liger_kernel_sets_loss") else "use_liger_loss"
        yield [Adjustment({name: True}, {"head": "liger"}, 2)]
    if not (workload.fsdp or workload.bits or workload.spread > 1 or workload.trainer == "unsloth"):
        yield list(_more_sharding(workload))


def _smaller_batches(workload: TrlWorkload) -> Iterator[Adjustment]:
    """Accumulation grows as the batch shrinks, so that an optimizer step sees the same sequences."""
    # In these releases one micro-batch over all GPUs has to hold whole groups.
    whole_groups = workload.per_prompt == 1 and (
        not workload.release.has("trl.generates_whole_step") or workload.trainer in ("fork", "unsloth")
    )
    for batch in range(min(workload.batch // 2, 256), 0, -1):
        times, rest = divmod(workload.batch, batch)
        if not rest and not (whole_groups and batch * workload.gpus % workload.generations):
            accumulation = workload.accumulation * times
            steps = workload.generation_steps * (1 if whole_groups or workload.per_prompt > 1 else times)
            options = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
            if _trl_has(workload, "trl.steps_per_generation") and workload.steps_stated:
                options["steps_per_generation"] = steps
            fields = {"batch": batch, "accumulation": accumulation, "generation_steps": steps}
            yield Adjustment(options, fields, 0.8 + times.bit_length() / 10)


def _more_sharding(workload: TrlWorkload) -> Iterator[Adjustment]:
    now = (workload.zero or 0, workload.offload_optimizer)
    for stage, offload, cost in ((2, False, 2), (3, False, 2.5), (2, True, 3.5), (3, True, 4)):
        useful = workload.gpus > 1 or (stage, offload) == (2, True)
        if useful and stage >= now[0] and offload >= now[1] and (stage, offload) != now:
            zero: dict[str, object] = {"stage": stage}
            if offload:
                zero["offload_optimizer"] = {"device": "cpu"}
            options: dict[str, object] = {"zero_optimization": zero}
            if workload.trainer == "swift":
                options = {"deepspeed": f"zero{stage}{'_offload' if offload else ''}"}
            yield Adjustment(
                options, {"zero": stage, "offload_optimizer": offload}, cost + (workload.zero is None)
            )


def _rollout(workload: TrlWorkload) -> Iterator[list[Adjustment]]:
    swift = workload.trainer == "swift"
    if workload.vllm and workload.engine_prefix is not None:
        yield from share_savings(workload, f"{workload.engine_prefix}gpu_memory_utilization")
    if workload.vllm == "colocate":
        if not workload.sleeps and (swift or _trl_has(workload, "trl.vllm_sleep")):
            yield [
                Adjustment(
                    {"sleep_level": 1} if swift else {"vllm_enable_sleep_mode": True}, {"sleeps": True}, 1
                )
            ]
        if swift and not workload.yields_weights:
            moved = {"yields_weights": True, "yields_optimizer": True}
            yield [Adjustment({"offload_model": True, "offload_optimizer": True}, moved, 2)]
        if swift or _trl_has(workload, "trl.vllm_colocate"):
            yield parallel_saving(workload, "vllm_tensor_parallel_size")
    elif (
        not workload.vllm
        and workload.zero == 3
        and workload.gathers
        and _trl_has(workload, "trl.optional_gather")
    ):
        yield [Adjustment({"ds3_gather_for_generation": False}, {"gathers": False}, 4)]
    length = workload.prompt.limit + workload.completion.limit
    if workload.vllm and workload.trainer != "unsloth" and (workload.context or 0) > length:
        renamed = workload.vllm == "colocate" and _trl_has(workload, "trl.own_vllm_context")
        name = "vllm_max_model_length" if renamed else f"{workload.engine_prefix}max_model_len"
        yield [Adjustment({name: length}, {"context": length}, 0.3)]


def _other_result(workload: TrlWorkload) -> Iterator[list[Adjustment]]:
    if workload.weight_bytes == 4 and workload.zero is None and workload.has_bf16:
        options = _of_model(
            workload, "dtype" if _trl_has(workload, "trl.dtype_option") else "torch_dtype", "bfloat16"
        )
        halved = {"weight_bytes": 2, "compute_bytes": 2, "reference_bytes": min(2, workload.reference_bytes)}
        yield [Adjustment(options, halved, 1, same_result=False)]
    if workload.reference_bytes and (
        workload.trainer == "swift" or _trl_has(workload, "trl.no_reference_at_zero_beta")
    ):
        yield [Adjustment({"beta": 0.0}, {"reference_bytes": 0}, 2, same_result=False)]
    if not workload.rank and not workload.moment_bytes and workload.zero is None and not workload.fsdp:
        yield [
            Adjustment({"optim": "adamw_8bit"}, {"moment_bytes": 1, "foreach": False}, 1.5, same_result=False)
        ]
    if not workload.rank:
        fields = {"rank": 16, "targets": ALL_LINEAR, "reference_bytes": 0}
        yield [Adjustment(_adapters(workload), fields, 3, same_result=False)]
    elif not workload.bits and workload.zero != 3 and not workload.fsdp and workload.trainer != "swift":
        options = {"load_in_4bit": True}
        if workload.in_python and workload.trainer != "unsloth":
            options = _of_model(
                workload, "quantization_config", Code("BitsAndBytesConfig(load_in_4bit=True)")
            )
        yield [Adjustment(options, {"bits": 4}, 3, same_result=False)]
    if workload.per_prompt > 2:
        counts = [count for count in (8, 4, 2) if count < workload.per_prompt]
        yield [
            Adjustment(
                {"num_generations": count},
                {"per_prompt": count},
                2 + workload.per_prompt / count / 2,
                same_result=False,
            )
            for count in counts
        ]
    yield shorter_completions(workload, "max_completion_length")


def _adapters(workload: TrlWorkload) -> dict[str, object]:
    if workload.in_python:
        return {"peft_config": Code('LoraConfig(r=16, target_modules="all-linear")')}
    if workload.trainer == "swift":
        return {workload.tuner_option: "lora", "lora_rank": 16}
    return {"use_peft": True, "lora_r": 16, "lora_target_modules": "all-linear"}


def _of_model(workload: TrlWorkload, name: str, value: object) -> dict[str, object]:
    """A keyword of from_pretrained, which a script that names its model has to pass through TRL."""
    return (
        {"model_init_kwargs": {name: value}}
        if workload.in_python and not workload.own_load
        else {name: value}
    )
