"""GPUs for the code that asks after them to place its work. Other libraries are told that there is none."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any

from envcheck.on_cpu.patching import after_import, caller, instead_of

_NOTHING_TO_DO = (
    "set_device", "synchronize", "empty_cache", "ipc_collect", "reset_peak_memory_stats",
    "reset_max_memory_allocated", "set_per_process_memory_fraction", "set_rng_state", "current_stream",
)  # fmt: skip
_ZERO = (
    "current_device", "memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved",
    "utilization",
)  # fmt: skip


def is_verl(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("verl.")


class Shown:
    """The machine that is stood in for. A rehearsal puts the user's in its place."""

    name = "NVIDIA H100 80GB HBM3"
    memory_mib = 81559
    capability = "9.0"
    count: Callable[[], int] = lambda: 1
    to: Callable[[FrameType], bool] = is_verl  # whether the code that asks is shown it


def _first_uuid() -> str:
    """TRL refuses a server on the trainer's own GPU. Under Slurm the two may be meant for different nodes."""
    node = os.getpid() if "SLURM_JOB_ID" in os.environ else 0
    return f"GPU-{node}-{os.environ.get('CUDA_VISIBLE_DEVICES', '0').split(',')[0]}"


@after_import("torch", tested="torch 2.5 to 2.14")
def _stand_in_for_gpus(torch: Any) -> None:
    major, minor = map(int, Shown.capability.split("."))
    memory = Shown.memory_mib * 2**20
    properties = SimpleNamespace(
        name=Shown.name,
        total_memory=memory,
        major=major,
        minor=minor,
        multi_processor_count=108,
        uuid=_first_uuid(),
    )

    # Without a sandbox, real GPUs would show.
    instead_of(torch.cuda, "is_available")(lambda _: False)
    instead_of(torch.cuda, "device_count")(lambda _: 0)

    def answer(name: str, value: Any) -> None:
        @instead_of(torch.cuda, name)
        def if_shown(original: Any, *args: Any, **kwargs: Any) -> Any:
            if not Shown.to(caller()):
                return original(*args, **kwargs)
            return value() if callable(value) else value

    answer("is_available", lambda: Shown.count() > 0)
    answer("device_count", Shown.count)
    answer("is_bf16_supported", major >= 8)
    answer("get_device_name", Shown.name)
    answer("get_device_capability", (major, minor))
    answer("get_device_properties", properties)
    answer("mem_get_info", (memory, memory))
    answer("memory_summary", "")
    answer("memory_stats", {})
    answer("get_rng_state", torch.get_rng_state)
    instead_of(torch.cuda, *_NOTHING_TO_DO)(lambda *_, **__: None)
    instead_of(torch.cuda, *_ZERO)(lambda *_, **__: 0)
    accelerator = getattr(torch, "accelerator", None)  # from 2.6
    instead_of(accelerator, "synchronize", "set_device_index", "empty_cache")(lambda *_: None)
    instead_of(accelerator, "current_device_index")(lambda _: 0)
    instead_of(torch.cuda.memory, "_set_allocator_settings")(lambda *_: None)
    instead_of(torch.cuda.device, "__init__", "__enter__", "__exit__")(lambda *_, **__: None)
    instead_of(torch.cuda.nvtx, "range_push", "range_pop")(lambda *_: 0)
    instead_of(torch.autocast, "__init__", "__enter__", "__exit__")(lambda *_, **__: None)
