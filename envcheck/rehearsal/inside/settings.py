"""What envcheck tells the hooks, and the machine that they stand in for."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
KIT = PACKAGE.parent
MOST_RANKS = 2
# Set for each rank by the launcher: how many there would really be.
REAL_WORLD_SIZE = "ENVCHECK_REAL_WORLD_SIZE"
LATER_STEP = "The callback was told of a later step, which the real run reaches:"
NEW_TOKENS = 6
# The file that holds how many GPUs a vLLM engine would really have.
REAL_TENSOR_PARALLEL = "tensor-parallel"
# Set for a control that has only to show that verl's launch, data and reward can be rehearsed.
STOP_BEFORE_WORKERS = "ENVCHECK_STOP_BEFORE_WORKERS"
# Set by sbatch: how many GPUs the job asked for on each node.
JOB_GPUS = "ENVCHECK_JOB_GPUS"


@dataclass(frozen=True)
class Settings:
    gpu_name: str = "NVIDIA H100 80GB HBM3"
    gpu_count: int | None = None  # None: no machine was named or found
    gpu_memory_mib: int = 81559
    capability: str = "9.0"
    budget_seconds: float = 60  # for each pass over the rows
    real_engine: bool = True  # False: transformers generates in vLLM's place
    # What --online fetched: the folder of each, under "model/NAME" or "dataset/NAME".
    fetched: dict[str, str] = field(default_factory=dict)


@cache
def settings() -> Settings:
    return Settings(**json.loads((KIT / "settings.json").read_text()))


def scratch() -> Path:
    """A folder that all the processes share."""
    return KIT / "scratch"


def node_gpus() -> int:
    return int(os.environ.get(JOB_GPUS) or settings().gpu_count or 8)


def visible_gpus() -> int:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None or "RAY_JOB_ID" in os.environ:  # Ray hides the GPUs that a worker has not asked for
        return node_gpus()
    # CUDA stops at the first entry that names no device.
    count = 0
    for entry in map(str.strip, listed.split(",")):
        if not (entry.startswith(("GPU-", "MIG-")) or (entry.isdigit() and int(entry) < node_gpus())):
            break
        count += 1
    return count


def gpus_are_known() -> bool:
    return JOB_GPUS in os.environ or settings().gpu_count is not None


def real_world_size() -> int:
    return int(os.environ.get(REAL_WORLD_SIZE, "1"))


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"
