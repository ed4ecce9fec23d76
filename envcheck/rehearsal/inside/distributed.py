"""accelerate and DeepSpeed shard a model on the CPU as they would on GPUs."""

from __future__ import annotations

import copy
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

from . import events

_BUCKETS = (
    "reduce_bucket_size", "allgather_bucket_size", "stage3_prefetch_bucket_size", "sub_group_size",
)  # fmt: skip
# DeepSpeed's defaults would take 2 GB for each bucket.
_BUCKET_ELEMENTS = 2**24


@after_import("accelerate.utils.dataclasses", tested="accelerate 1.4 to 1.16")
def _fsdp_without_broadcast(module: Any) -> None:
    """Loading on one rank and sending to the others works only on GPUs, so each rank loads the model."""

    @instead_of(module.FullyShardedDataParallelPlugin, "__post_init__")
    def load_everywhere(original: Any, plugin: Any) -> None:
        plugin.sync_module_states = plugin.cpu_ram_efficient_loading = False
        os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
        original(plugin)


@after_import("accelerate.state", tested="accelerate 1.4 to 1.16")
def _accelerate_as_on_gpus(state: Any) -> None:
    """accelerate shards a model only when it takes the ranks for GPUs."""

    @instead_of(state.PartialState, "_prepare_backend")
    def choose(
        original: Any, partial: Any, cpu: bool = False, sagemaker: Any = False, backend: Any = None
    ) -> Any:
        if cpu or os.environ.get("LOCAL_RANK", "-1") == "-1":
            return original(partial, cpu, sagemaker, backend)
        return backend or "gloo", state.DistributedType.MULTI_GPU

    @instead_of(state.AcceleratorState, "__init__")
    def in_float32(
        original: Any, shared: Any, mixed_precision: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        original(shared, "no", *args, **kwargs)


@after_import("deepspeed.comm.torch", tested="DeepSpeed 0.15 to 0.20")
def _deepspeed_without_shared_memory(module: Any) -> None:
    # That operator takes minutes of C++, and no GPU run uses it.
    instead_of(module, "build_shm_op")(lambda _: None)


@after_import("deepspeed.accelerator.cpu_accelerator", tested="DeepSpeed 0.15 to 0.20")
def _deepspeed_without_numactl(module: Any) -> None:
    instead_of(module.CPU_Accelerator, "device_count")(lambda *_: int(os.environ.get("WORLD_SIZE", "1")))


@after_import("deepspeed", tested="DeepSpeed 0.15 to 0.20")
def _deepspeed_on_the_cpu(deepspeed: Any) -> None:
    def with_cpu_config(original: Any, *args: Any, **kwargs: Any) -> Any:
        for name in ("config", "config_params", "config_dict_or_path"):
            given = kwargs.get(name)
            if isinstance(given, (str, os.PathLike)):
                given = json.loads(Path(given).read_text())
            if isinstance(given, dict):
                kwargs[name] = copy.deepcopy(given)
                suit_zero_to_the_cpu(kwargs[name])
                if kwargs[name].get("zero_optimization", {}).get("stage") == 3:
                    _infer_without_inference_mode()
        return original(*args, **kwargs)

    instead_of(deepspeed, "initialize")(with_cpu_config)
    instead_of(deepspeed.zero.Init, "__init__")(with_cpu_config)


@cache
def _infer_without_inference_mode() -> None:
    """gloo gathers weights in a thread of its own, which may not write to an inference tensor."""
    import torch

    @instead_of(torch.inference_mode, "__enter__")
    def enter(_: Any, context: Any) -> None:
        context.had_gradients = torch.is_grad_enabled()
        torch.set_grad_enabled(not context.mode)

    instead_of(torch.inference_mode, "__exit__")(
        lambda _, context, *__: torch._C._set_grad_enabled(context.had_gradients)
    )


def suit_zero_to_the_cpu(config: dict[str, Any]) -> None:
    """Change a DeepSpeed config in place. Its stage, and every key that is not named here, stay."""
    events.stand_in("DeepSpeed ran with torch's optimizer and no offloading, and compiled none of its own.")
    if "train_micro_batch_size_per_gpu" in config:
        config.pop("train_batch_size", None)
    for precision in ("fp16", "bf16", "bfloat16"):
        if precision in config:
            config[precision] = {"enabled": False}
    config.pop("communication_data_type", None)
    if str(config.get("optimizer", {}).get("type")).lower() in ("adam", "adamw"):
        config["optimizer"].setdefault("params", {})["torch_adam"] = True
    zero = config.get("zero_optimization")
    if isinstance(zero, dict):
        for name in ("offload_optimizer", "offload_param"):
            if name in zero:
                zero[name] = {"device": "none"}
        zero.update(dict.fromkeys(_BUCKETS, _BUCKET_ELEMENTS), overlap_comm=False)
        for name in ("cpu_offload", "zero_hpz_partition_size", "zero_quantized_weights", "mics_shard_size"):
            zero.pop(name, None)
