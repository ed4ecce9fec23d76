"""A workload's tensors, with what CUDA and the allocator add to them."""

from dataclasses import replace

from envcheck.memory import constants
from envcheck.memory.capacity import Card
from envcheck.memory.lengths import Case
from envcheck.memory.workload import Parts, Usage, Workload, total

_GPUS_IN_A_MACHINE = 8


def peaks(workload: Workload, case: Case, card: Card) -> Usage:
    usage = workload.usage(case, card.capacity)
    phases = {}
    for name, parts in usage.phases.items():
        if case == "low":
            phases[name] = {part: size * constants.LEAST_SHARE for part, size in parts.items()}
            continue
        # vLLM takes its share in a few blocks, and never more.
        own = total(parts) - (usage.engine if "kv-cache" in parts else 0)
        margin = (constants.WORST_SHARE - 1) * max(0, own) if case == "worst" else 0
        phases[name] = {**parts, "overhead": _outside_torch(workload, card) + _gaps(workload, parts) + margin}
    return replace(usage, phases=phases)


def peak(usage: Usage) -> float:
    return max(map(total, usage.phases.values()))


def _outside_torch(workload: Workload, card: Card) -> float:
    size = constants.CUDA_CONTEXT
    if workload.gpus > 1 and card.has_nvls:
        size += constants.NCCL_BUFFERS_WITH_NVLS * min(workload.gpus, _GPUS_IN_A_MACHINE)
    elif workload.gpus > 1:
        size += constants.NCCL_BUFFERS
    if workload.vllm == "colocate":
        size += (
            constants.ENGINE_RESIDUE_PARALLEL if workload.tensor_parallel > 1 else constants.ENGINE_RESIDUE
        )
        size += constants.CUDA_GRAPHS if workload.graphs else 0
    return size


def _gaps(workload: Workload, parts: Parts) -> float:
    changing = ("activations", "logits") if workload.vllm else ("activations", "logits", "kv-cache")
    waste = constants.FRAGMENTATION_EXPANDABLE if workload.expandable else constants.FRAGMENTATION
    return waste * sum(parts.get(name, 0) for name in changing)
