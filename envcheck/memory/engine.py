"""vLLM's budget. It loads its weights, profiles one batch, and fills the rest of its share with KV cache."""

from dataclasses import dataclass

from envcheck.catalog.features import version_has
from envcheck.memory.constants import CUDA_CONTEXT, SAMPLER_COPIES
from envcheck.memory.lengths import Case
from envcheck.memory.workload import Adjustment, Budget, Parts, Workload


@dataclass(frozen=True)
class EngineMemory:
    awake: Parts
    weights: float
    shortfall: float


def budget_of(version: str | None, *, v1: bool = True) -> Budget:
    return "whole-gpu" if v1 and version_has(version, "vllm.v1_budgets_whole_gpu") else "own"


def engine(workload: Workload, case: Case, capacity: float, beside: float) -> EngineMemory:
    """`beside` is what the trainer has on the GPU when vLLM starts."""
    shape, ways, size = workload.shape, workload.tensor_parallel, workload.engine_bytes
    weights = workload.stored(size) / ways
    # Key heads are split among the GPUs until each has one.
    key_heads = shape.keys * shape.heads // shape.queries
    context = workload.context or workload.prompt.limit + workload.completion.limit
    least_cache = context * shape.cache_per_token * size / min(ways, key_heads)
    working = workload.batched_tokens * size * (3 * shape.mlp_width / ways + 4 * shape.hidden)
    working = max(working, workload.engine_sequences * shape.vocabulary * 4 * SAMPLER_COPIES)
    beside += CUDA_CONTEXT
    if case == "low":
        working = least_cache = 0
    if workload.budget == "unsloth":  # which scales the share by what is free
        cache = workload.share * (capacity - CUDA_CONTEXT) - weights - working
    elif workload.budget == "free":  # verl's own copy of vLLM, up to 0.6.3
        cache = workload.share * (capacity - beside - weights - working)
    else:
        cache = (
            workload.share * capacity - weights - working - (beside if workload.budget == "whole-gpu" else 0)
        )
    awake = {"weights": weights, "activations": working, "kv-cache": max(cache, least_cache)}
    # Which engine runs is not always plain, so the lower bound asks only whether the weights have room.
    shortfall = (
        weights - workload.share * capacity
        if case == "low" and workload.budget != "free"
        else least_cache - cache
    )
    return EngineMemory(awake, weights, max(0, shortfall))


def share_savings(workload: Workload, option: str) -> list[list[Adjustment]]:
    """A smaller share leaves more to the trainer; a larger one lets an engine start that could not."""
    shares = [step / 20 for step in range(2, 20)]
    ways = (
        [each for each in reversed(shares) if each < workload.share],
        [s for s in shares if s > workload.share],
    )
    return [
        [
            Adjustment({option: share}, {"share": share}, 0.5 + 2 * abs(share - workload.share))
            for share in way
        ]
        for way in ways
    ]


def parallel_saving(workload: Workload, option: str) -> list[Adjustment]:
    return [
        Adjustment({option: ways}, {"tensor_parallel": ways}, 1.5 + ways / 8)
        for ways in (2, 4, 8)
        if ways > workload.tensor_parallel and not workload.gpus % ways and not workload.shape.heads % ways
    ]
