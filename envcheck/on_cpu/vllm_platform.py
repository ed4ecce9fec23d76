"""vLLM's own CPU platform, for a wheel that was built for CUDA. vLLM imports this by its name."""

from __future__ import annotations

import os
import sys
from types import SimpleNamespace
from typing import Any

import torch
from vllm.platforms.cpu import CpuPlatform

_LEAST_CACHE_BYTES = 2**25


class StandInPlatform(CpuPlatform):  # type: ignore[misc]
    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def uses_standalone_cpu_model_runner(cls) -> bool:
        return True  # the one that needs no Triton

    def is_sleep_mode_available(self) -> bool:
        return True

    @classmethod
    def get_device_uuid(cls, device_id: Any = 0) -> str:
        return "engine"

    @classmethod
    def check_and_update_config(cls, config: Any) -> None:
        """A setting that only the CPU would refuse is switched off before the CPU's checks see it."""
        cache, parallel, model = config.cache_config, config.parallel_config, config.model_config
        cache.cache_dtype = "auto"
        if model:
            model.dtype, model.enforce_eager = torch.float32, True
            model.enable_sleep_mode = False  # its allocator is CUDA's
        executor, variables = parallel.distributed_executor_backend, dict(os.environ)
        triton: Any = sys.modules.get("vllm.triton_utils", SimpleNamespace())
        triton.HAS_TRITON = True  # from 0.35 it asks for a build of Triton for CPUs
        super().check_and_update_config(config)
        triton.HAS_TRITON = False
        # It tunes its kernels through variables, which the trainer's process would be left with.
        os.environ.clear()
        os.environ.update(variables)
        # It takes "mp" for every executor. A trainer's own has to stay, and one rank needs no process.
        is_builtin = executor in (None, "mp", "uni", "ray") and parallel.world_size == 1
        parallel.distributed_executor_backend = "uni" if is_builtin else executor
        for name in ("cpu_kvcache_space_bytes", "kv_cache_memory_bytes"):
            setattr(cache, name, _cache_bytes(model, parallel))
        for name in ("level", "mode", "cudagraph_mode"):
            if chosen := getattr(config.compilation_config, name, None):
                setattr(config.compilation_config, name, type(chosen)(0))


def _cache_bytes(model: Any, parallel: Any) -> int:
    """Room for two whole sequences. vLLM would take a share of all the machine's memory."""
    if not model:
        return _LEAST_CACHE_BYTES
    per_token = (
        2 * 4 * model.get_num_layers(parallel) * model.get_total_num_kv_heads() * model.get_head_size()
    )
    return int(max(_LEAST_CACHE_BYTES, 2 * per_token * model.max_model_len))
