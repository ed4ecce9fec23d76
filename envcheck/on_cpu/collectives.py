"""Process groups, data parallelism and FSDP on the CPU, through gloo."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of


@after_import("torch.distributed.distributed_c10d", tested="torch 2.5 to 2.14")
def _use_gloo(c10d: Any) -> None:
    @instead_of(c10d, "init_process_group")
    def init(original: Any, backend: Any = None, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("device_id", None)
        return original("gloo", *args, **kwargs)

    @instead_of(c10d, "new_group")
    def new_group(original: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("backend", None)
        return original(*args, **kwargs)

    @instead_of(c10d, "all_gather")
    def all_gather(original: Any, tensor_list: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        """NCCL counts only the elements, and gloo wants one shape."""
        shaped = [one.view(1) if one.ndim == 0 else one for one in (*tensor_list, tensor)]
        return original(shaped[:-1], shaped[-1], *args, **kwargs)

    @instead_of(c10d, "barrier")
    def barrier(original: Any, *args: Any, device_ids: Any = None, **kwargs: Any) -> Any:
        return original(*args, **kwargs)


@after_import("torch.nn.parallel.distributed", tested="torch 2.5 to 2.14")
def _ddp_without_devices(module: Any) -> None:
    @instead_of(module.DistributedDataParallel, "__init__")
    def init(original: Any, ddp: Any, module: Any, *_: Any, **kwargs: Any) -> None:
        original(ddp, module, **{**kwargs, "device_ids": None, "output_device": None})


@after_import("torch.distributed.fsdp._init_utils", tested="torch 2.5 to 2.14")
def _fsdp_without_devices(module: Any) -> None:
    instead_of(module, "_check_module_states_for_sync_module_states")(lambda *_, **__: None)


@after_import("torch.distributed.fsdp._flat_param", tested="torch 2.5 to 2.14")
def _fsdp_without_offloading(module: Any) -> None:
    # Moving a shard from the CPU to the CPU would free its own storage.

    instead_of(module.FlatParamHandle, "to_cpu")(lambda *_: nullcontext())


@after_import("torch.distributed.fsdp.fully_sharded_data_parallel", tested="torch 2.5 to 2.14")
def _fsdp_in_float32(module: Any) -> None:
    @instead_of(module.FullyShardedDataParallel, "__init__")
    def init(original: Any, *args: Any, **kwargs: Any) -> None:
        import torch

        original(*args, **{**kwargs, "device_id": torch.device("cpu"), "mixed_precision": None})


@after_import("torch.distributed.device_mesh", tested="torch 2.5 to 2.14")
def _mesh_of_cpus(module: Any) -> None:
    @instead_of(module, "init_device_mesh")
    def init(original: Any, device_type: str, *args: Any, **kwargs: Any) -> Any:
        return original("cpu", *args, **kwargs)
