"""What to do about an overflow, in one sentence."""

from envcheck.catalog.spelling import joined
from envcheck.memory.constants import GIB
from envcheck.memory.estimate import advised, estimate_memory, family
from envcheck.records.facts import Facts
from envcheck.records.memory import Memory

# An overflow that the model did not foresee: aim this far under its estimate for that phase.
_UNFORESEEN = 0.8

_USUAL = {
    "trl": {
        "load": "Load the weights in bfloat16, lower vllm_gpu_memory_utilization, or shard with ZeRO-3"
        " or use LoRA.",
        "rollout": "Lower vllm_gpu_memory_utilization; without vLLM, generate fewer or shorter"
        " completions at once.",
        "log-probs": "Halve per_device_train_batch_size and double gradient_accumulation_steps.",
        "update": "Turn on gradient_checkpointing; halve per_device_train_batch_size and double"
        " gradient_accumulation_steps; then shard with ZeRO or use LoRA.",
        "weight-sync": "Lower vllm_gpu_memory_utilization, so that the gathered weights have room.",
    },
    "verl": {
        "load": "Raise @rollout.tensor_model_parallel_size, or set @actor.fsdp_config.param_offload=True.",
        "rollout": "Lower @rollout.gpu_memory_utilization, or set @actor.fsdp_config.optimizer_offload=True.",
        "log-probs": "Lower @rollout.log_prob_micro_batch_size_per_gpu and"
        " @ref.log_prob_micro_batch_size_per_gpu.",
        "update": "Lower @actor.ppo_micro_batch_size_per_gpu (with use_dynamic_bsz,"
        " ppo_max_token_len_per_gpu),"
        " and set @model.enable_gradient_checkpointing=True.",
        "weight-sync": "Lower @rollout.gpu_memory_utilization, or set"
        " @actor.fsdp_config.optimizer_offload=True.",
    },
    None: {
        "load": "Load the weights in 16 bits, shard them over more GPUs, or give the rollout engine a"
        " smaller share.",
        "rollout": "Give the rollout engine a smaller share of the GPU, or generate fewer or shorter"
        " completions.",
        "log-probs": "Lower the micro-batch size of the log-probability pass.",
        "update": "Turn on gradient checkpointing and lower the micro-batch size; then shard the"
        " optimizer or use LoRA.",
        "weight-sync": "Give the rollout engine a smaller share of the GPU, or offload the optimizer.",
    },
}


def remedy(memory: Memory) -> str:
    machines = " or ".join(memory.gpus_needed)
    if not memory.changes:
        return f"No setting leaves room to spare on these GPUs. Use {machines or 'a smaller model'}."
    best = memory.changes[0]
    effect = "" if best.same_result else "; this changes what is learnt"
    return f"Set {joined(best.settings)} (about {best.peak_gib:.0f} GiB{effect})."


def advice(facts: Facts, phase: str | None) -> str:
    """For a run that did run out of memory, in `phase` if that is known."""
    found = estimate_memory(facts)
    memory = found.memory
    if memory.verdict == "oom":
        return remedy(advised(found, facts.run))
    failed = next((each for each in memory.phases if each.name == (phase or memory.phase)), None)
    if (
        failed
        and (memory := advised(found, facts.run, failed.name, _UNFORESEEN * failed.peak_gib * GIB)).changes
    ):
        return remedy(memory)
    kind = family(facts.run)
    if facts.run is None and not facts.has("openrlhf"):
        kind = "verl" if facts.has("verl") else "trl" if facts.has("trl") else None
    usual = _USUAL[kind].get(phase or "", _USUAL[kind]["update"]).replace("@", "actor_rollout_ref.")
    return (
        usual
        if failed and found.card
        else f"{usual} `envcheck fit` with your launch files finds values that fit."
    )
