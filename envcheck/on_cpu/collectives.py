"""Process groups, data parallelism and FSDP on the CPU, through gloo."""

from __future__ import annotations

import inspect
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

    @instead_of(c10d, "all_gather_into_tensor", "all_gather_single")
    def all_gather_into_one(
        original: Any, output_tensor: Any, input_tensor: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """NCCL stacks the parts too, and gloo only joins them."""
        if output_tensor.ndim > input_tensor.ndim:
            output_tensor, input_tensor = output_tensor.view(-1), input_tensor.reshape(-1)
        return original(output_tensor, input_tensor, *args, **kwargs)

    @instead_of(c10d, "barrier")
    def barrier(original: Any, *args: Any, device_ids: Any = None, **kwargs: Any) -> Any:
        return original(*args, **kwargs)


@after_import("torch.distributed.distributed_c10d", tested="torch 2.7 and 2.14")
def _what_only_nccl_has(c10d: Any) -> None:
    """Each of these ends before it returns, and gives its finished work to a caller that wants to wait."""

    @instead_of(c10d, "all_reduce", "reduce", "reduce_scatter_tensor")
    def average(original: Any, *args: Any, **kwargs: Any) -> Any:
        """Before torch 2.8 gloo refuses to average, or sums instead."""
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        if "op" not in given or given["op"] != c10d.ReduceOp.AVG:
            return original(*args, **kwargs)
        work = original(**{**given, "op": c10d.ReduceOp.SUM})
        if work:
            work.wait()
        result = next(iter(given.values())).detach()
        result.copy_(result / abs(c10d.get_world_size(given.get("group"))))  # -1 outside the group
        return work

    @instead_of(c10d, "reduce_scatter")
    def reduce_scatter(
        _: Any,
        output: Any,
        input_list: Any,
        op: Any = c10d.ReduceOp.SUM,
        group: Any = None,
        async_op: bool = False,
    ) -> Any:
        whole = _joined(input_list)
        work = c10d.all_reduce(whole, op, group, async_op=True)
        work.wait()
        mine = whole.split(_sizes(input_list))[c10d.get_rank(group)]
        output.detach().copy_(mine.view_as(output))
        return work if async_op else None

    @instead_of(c10d, "all_to_all")
    def all_to_all(
        _: Any, output_tensor_list: Any, input_tensor_list: Any, group: Any = None, async_op: bool = False
    ) -> Any:
        whole, sizes = _joined(output_tensor_list), _sizes(output_tensor_list)
        work = c10d.all_to_all_single(
            whole, _joined(input_tensor_list), sizes, _sizes(input_tensor_list), group, async_op=True
        )
        work.wait()
        for output, part in zip(output_tensor_list, whole.split(sizes)):
            output.detach().copy_(part.view_as(output))
        return work if async_op else None


def _joined(tensors: Any) -> Any:
    import torch

    return torch.cat([one.detach().reshape(-1) for one in tensors])


def _sizes(tensors: Any) -> list[int]:
    return [one.numel() for one in tensors]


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
