"""A run, reduced to the figures that its memory depends on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from envcheck.memory.constants import COMMON_COMPLETION
from envcheck.memory.lengths import Case, Length
from envcheck.memory.shape import ALL_LINEAR, Shape

Parts = dict[str, float]  # bytes on one GPU at one moment, by the names in records.memory.PARTS
# What vLLM's share is a share of: see engine.py.
Budget = Literal["own", "whole-gpu", "free", "unsloth"]


@dataclass(frozen=True)
class Usage:
    phases: Mapping[str, Parts]  # tensors only
    host: float = 0  # bytes of RAM per GPU
    engine: float = 0  # what vLLM holds while it is awake
    shortfall: float = 0  # by how much its share is too small for it to start
    allocated: float = 0  # the peak that torch counts in the trainer's process


@dataclass(frozen=True)
class Adjustment:
    """A change to some options, and to the workload's fields."""

    options: Mapping[str, object]
    fields: Mapping[str, Any]
    cost: float  # in time and trouble; about 1 for a switch that slows training a little
    same_result: bool = True


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    shape: Shape
    gpus: int  # that train, over all machines
    prompt: Length
    completion: Length
    weight_bytes: int  # per parameter, as stored
    compute_bytes: int  # per element of a matrix product
    attention: str = "flash"  # or sdpa or eager
    checkpointing: bool = False
    liger: bool = False  # its norms and SwiGLU
    rank: int = 0  # of the adapters; 0 trains every weight
    targets: frozenset[str] = ALL_LINEAR
    bits: int = 0  # of the quantized layers
    expandable: bool = False  # the allocator's segments

    vllm: Literal["colocate", "apart"] | None = None
    share: float = 0.9
    budget: Budget = "own"
    tensor_parallel: int = 1
    sleeps: bool = False
    graphs: bool = True
    engine_bytes: int = 2
    context: int | None = None  # that vLLM must have room for; None for a prompt and a completion
    batched_tokens: int = 4096
    engine_sequences: int = 256

    @cached_property
    def trained(self) -> int:
        return self.shape.adapters(self.rank, self.targets) if self.rank else self.shape.parameters

    def stored(self, size: int) -> float:
        """The model's bytes, at `size` for each parameter that is not quantized."""
        quantized = self.shape.parameters - self.shape.ends if self.bits else 0
        # NF4 keeps an fp32 scale for every 64 weights.
        each = 0.5 + 4 / 64 if self.bits == 4 else 1
        return quantized * each + (self.shape.parameters - quantized) * size

    def can_run(self) -> bool:
        """False for settings that exclude each other, which a search may bring together."""
        return True

    @abstractmethod
    def usage(self, case: Case, capacity: float) -> Usage: ...


def shorter_completions(workload: Workload, option: str) -> list[Adjustment]:
    limits = [(times, workload.completion.limit // times) for times in (2, 4)]
    return [
        Adjustment(
            {option: limit},
            {"completion": replace(workload.completion, limit=limit)},
            3 + times / 2,
            same_result=False,
        )
        for times, limit in limits
        if limit >= COMMON_COMPLETION
    ]


def total(parts: Parts) -> float:
    return sum(parts.values())


def together(*some: Parts, **more: float) -> Parts:
    parts: Parts = {}
    for each in (*some, more):
        for name, size in each.items():
            parts[name] = parts.get(name, 0) + size
    return parts


def highest(*moments: Parts) -> Parts:
    return max(moments, key=total)
