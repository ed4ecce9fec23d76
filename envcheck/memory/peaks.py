"""A workload's tensors, with what CUDA and the allocator add to them."""

from dataclasses import replace

from envcheck.memory import constants
from envcheck.memory.lengths import Case
from envcheck.memory.workload import Parts, Usage, Workload, total


def peaks(workload: Workload, case: Case, capacity: float) -> Usage:
    usage = workload.usage(case, capacity)
    finish = _least if case == "low" else _with_overhead
    return replace(
        usage, phases={name: finish(workload, parts, usage) for name, parts in usage.phases.items()}
    )


def peak(usage: Usage) -> float:
    return max(map(total, usage.phases.values()))


def _with_overhead(workload: Workload, parts: Parts, usage: Usage) -> Parts:
    overhead = constants.CUDA_CONTEXT + (constants.NCCL_BUFFERS if workload.gpus > 1 else 0)
    tensors = total(parts)
    if workload.vllm == "colocate":
        overhead += constants.ENGINE_RESIDUE + (constants.CUDA_GRAPHS if workload.graphs else 0)
        # vLLM takes its share in a few blocks, which leave no gaps.
        tensors -= usage.engine if "kv-cache" in parts else 0
    waste = constants.FRAGMENTATION_EXPANDABLE if workload.expandable else constants.FRAGMENTATION
    return {**parts, "overhead": overhead + waste * max(0, tensors)}


def _least(workload: Workload, parts: Parts, usage: Usage) -> Parts:
    return {name: size * constants.TRUSTED for name, size in parts.items()}
