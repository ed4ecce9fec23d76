"""What a user of verl can change to need less memory, in the installed release's own options."""

from collections.abc import Iterator
from dataclasses import replace

from envcheck.memory.engine import parallel_saving, share_savings
from envcheck.memory.shape import ALL_LINEAR
from envcheck.memory.verl.names import ACTOR, MODEL, REFERENCE, ROLLOUT, named
from envcheck.memory.verl.phases import Batch, VerlWorkload
from envcheck.memory.workload import Adjustment, shorter_completions


def savings(workload: VerlWorkload) -> Iterator[list[Adjustment]]:
    def name(option: str) -> str:
        return named(option, easyr1=workload.easyr1)

    def switch(cost: float, **options: str) -> list[Adjustment]:
        """Turn on whichever of these fields are off."""
        off = {field: name(option) for field, option in options.items() if not getattr(workload, field)}
        off = {
            field: option
            for field, option in off.items()
            if option and (workload.critic or "critic" not in field)
        }
        return [Adjustment(dict.fromkeys(off.values(), True), dict.fromkeys(off, True), cost)] if off else []

    for field in ("update", "critic_update", "scoring", "reference"):
        if batch := getattr(workload, field):
            yield list(_smaller(workload, field, batch))
    yield switch(
        1,
        checkpointing=f"{MODEL}.enable_gradient_checkpointing",
        critic_checkpointing="critic.model.enable_gradient_checkpointing",
    )
    if workload.attention == "flash":
        yield switch(
            0.6, packed=f"{MODEL}.use_remove_padding", critic_packed="critic.model.use_remove_padding"
        )
    yield switch(
        2,
        offload_optimizer=f"{ACTOR}.fsdp_config.optimizer_offload",
        critic_offload_optimizer=f"{workload.critic_table}.optimizer_offload",
    )
    yield switch(
        2,
        offload_weights=f"{ACTOR}.fsdp_config.param_offload",
        critic_offload_weights=f"{workload.critic_table}.param_offload",
    )
    if workload.reference_resident:
        yield [
            Adjustment(
                {name(f"{REFERENCE}.fsdp_config.param_offload"): True}, {"reference_resident": False}, 1.5
            )
        ]
    yield from share_savings(workload, name(f"{ROLLOUT}.gpu_memory_utilization"))
    yield parallel_saving(workload, name(f"{ROLLOUT}.tensor_model_parallel_size"))
    yield switch(0.8, sleeps=f"{ROLLOUT}.free_cache_engine")
    if workload.release.has("verl.fused_kernels") and not workload.easyr1:
        yield switch(1.5, fused=f"{MODEL}.use_fused_kernels")
        if workload.summons:
            layered = {name(f"{ROLLOUT}.layered_summon"): True, name(f"{ROLLOUT}.load_format"): "safetensors"}
            yield [Adjustment(layered, {"summons": False}, 0.5)]
        if workload.release.has("verl.offload_policy") and not workload.offload_policy:
            on_host = {name(f"{ACTOR}.strategy"): "fsdp2", name(f"{ACTOR}.fsdp_config.offload_policy"): True}
            on_host |= {"critic.strategy": "fsdp2"} if workload.critic else {}
            yield [Adjustment(on_host, {"offload_policy": True, "fsdp2": True}, 5)]
        if workload.release.has("verl.lora") and not workload.rank:
            adapters = {
                name(f"{MODEL}.lora_rank"): 32,
                name(f"{ROLLOUT}.layered_summon"): True,
                name(f"{ROLLOUT}.load_format"): "safetensors",
            }
            fields = {"rank": 32, "targets": ALL_LINEAR, "own_reference": False}
            yield [Adjustment(adapters, fields, 3, same_result=False)]
    yield shorter_completions(workload, "data.max_response_length")


def _smaller(workload: VerlWorkload, field: str, batch: Batch) -> Iterator[Adjustment]:
    """A divisor keeps the divisibility that verl asks for. A token budget must hold the longest sequence."""
    if batch.sequences:
        units = batch.value // batch.unit
        values = [each * batch.unit for each in range(min(units // 2, 256), 0, -1) if not units % each]
    else:
        longest = (workload.prompt.limit + workload.completion.limit) / workload.sequence_parallel
        values = [batch.value >> times for times in (1, 2, 3, 4) if batch.value >> times >= longest]
    for value in values:
        smaller = replace(batch, value=value, sequences=batch.sequences * value // batch.value)
        yield Adjustment(
            {batch.option: value}, {field: smaller}, 0.6 + (batch.value // value).bit_length() / 10
        )
