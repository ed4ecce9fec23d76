"""What a run is expected to take of each GPU. Sizes are in GiB; the field names are keys of the JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["fits", "oom", "unknown"]

PHASES = ("load", "rollout", "log-probs", "update", "weight-sync")
PARTS = (
    "weights",
    "gradients",
    "optimizer",
    "reference",
    "critic",
    "activations",
    "logits",
    "kv-cache",
    "overhead",
)


@dataclass(frozen=True)
class Phase:
    name: str  # one of PHASES
    peak_gib: float  # with typical lengths
    low_gib: float  # short sequences, no overhead, and every unknown setting at its cheapest
    worst_gib: float  # every sequence at its limit
    parts: Mapping[str, float]  # of peak_gib, by the names in PARTS


@dataclass(frozen=True)
class Suggestion:
    """Settings with which the run is expected to fit."""

    settings: tuple[str, ...]  # as the user's files would spell them
    peak_gib: float
    same_result: bool  # False if the model learns something else


@dataclass(frozen=True)
class SizedMachine:
    gpu: str  # as --gpu takes it
    peak_gib: float
    settings: tuple[str, ...]  # that the run needs there; none of them changes what is learnt


@dataclass(frozen=True)
class ModelRow:
    """One of the models that a pattern matches."""

    model: str
    verdict: Verdict
    peak_gib: float | None
    gpu: str | None = None  # with none named, the smallest machine that holds the run as it is
    needs: str | None = None


@dataclass(frozen=True)
class Memory:
    verdict: Verdict = "unknown"
    peak_gib: float | None = None
    low_gib: float | None = None
    worst_gib: float | None = None
    allocated_gib: float | None = None  # the peak that the framework's log would show as allocated by torch
    phase: str | None = None  # the first that overflows, else the highest
    gpu: str | None = None  # "2xA100"
    capacity_gib: float | None = None
    vllm_lacks_gib: float | None = None  # by how much its own share is too small for it to start
    host_gib: float | None = None  # RAM per machine that offloading takes
    phases: tuple[Phase, ...] = ()
    changes: tuple[Suggestion, ...] = ()
    gpus_needed: tuple[str, ...] = ()  # for --gpu: machines on which it fits as it is
    assumptions: tuple[str, ...] = ()
    needs: str | None = None  # why the verdict is unknown, and how to settle it
    logged_gib: float | None = None  # the allocated peak in a finished run's log
    machines: tuple[SizedMachine, ...] = ()  # with no GPU named or found, the smallest that hold the run
    models: tuple[ModelRow, ...] = ()  # for a pattern, in place of all the above
