"""The trainer checks its settings against the real machine. What needs a GPU is switched off afterwards."""

from __future__ import annotations

import re
from typing import Any

from envcheck.on_cpu.patching import after_import, caller, instead_of, is_installed

from .. import events
from ..settings import REAL_TENSOR_PARALLEL, real_world_size, scratch, settings

_LIGER = ("use_liger_kernel", "use_liger_loss")
_GPU_GENERATION = ("use_transformers_paged", "use_transformers_continuous_batching")


class Phase:
    training = False  # from the first train(), everything sees the ranks that really run


@after_import("transformers.training_args", tested="transformers 4.49 to 5.27")
def _check_arguments_as_on_gpus(module: Any) -> None:
    instead_of(module, "is_torch_bf16_gpu_available")(lambda _: True)
    instead_of(module, "is_torch_tf32_available")(lambda _: float(settings().capability) >= 8)

    @instead_of(module.TrainingArguments, "world_size")
    def world_size(original: Any, args: Any) -> Any:
        return original(args) if Phase.training else max(original(args), real_world_size())


@after_import("accelerate.accelerator", tested="accelerate 1.4 to 1.16")
def _count_processes_as_on_gpus(module: Any) -> None:
    @instead_of(module.Accelerator, "num_processes")
    def num_processes(original: Any, accelerator: Any) -> Any:
        asks = caller()
        is_check = asks.f_code.co_name == "__init__" and hasattr(asks.f_locals.get("self"), "train_dataset")
        return max(original(accelerator), real_world_size()) if is_check else original(accelerator)


def suit_to_the_cpu(args: Any) -> None:
    """Before a trainer is built. A setting whose package is missing stays, so that the trainer says so."""
    events.stand_in("The CPU computed in float32. No CUDA kernel ran, and GPU memory was not measured.")
    if getattr(args, "use_vllm", False) and is_installed("vllm"):
        args.envcheck_uses_vllm = True
        _choose_the_engine(args)
    for name in _LIGER:
        if getattr(args, name, False) and is_installed("liger_kernel"):
            events.stand_in("Liger's kernels were left out.", topic="liger")
            setattr(args, name, False)
    for name in _GPU_GENERATION:
        if getattr(args, name, False):
            events.stand_in(f"Plain generation stood in for {name}.")
            setattr(args, name, False)

    optimizer = getattr(args.optim, "value", args.optim)
    is_bitsandbytes = any(mark in optimizer for mark in ("8bit", "32bit", "bnb", "paged"))
    if optimizer.endswith("_fused") or (is_bitsandbytes and is_installed("bitsandbytes")):
        if is_bitsandbytes:
            events.stand_in(f"torch's AdamW stood in for {optimizer}.")
        args.optim = type(args.optim)("adamw_torch")
    args.bf16_full_eval = args.fp16_full_eval = args.dataloader_pin_memory = False


def engine_mode(args: Any) -> str:
    """colocate, server, or none where transformers generates."""
    return str(getattr(args, "vllm_mode", "server")) if getattr(args, "use_vllm", False) else "none"


def _choose_the_engine(args: Any) -> None:
    if why := _why_not_vllm(args):
        events.stand_in(f"transformers generated in vLLM's place, since {why}.", topic="vllm")
        args.use_vllm = False
        return
    if engine_mode(args) == "server":
        address = str(getattr(args, "vllm_server_base_url", None))
        args.vllm_server_host = "127.0.0.1"  # the script's server runs here, whichever node it names
        if "://" in address:
            args.vllm_server_base_url = re.sub(r"//[^:/]+", "//127.0.0.1", address, count=1)
    elif getattr(args, "vllm_tensor_parallel_size", 1) > 1:
        (scratch() / REAL_TENSOR_PARALLEL).write_text(str(args.vllm_tensor_parallel_size))
        events.stand_in(
            "Whether the engines divide among the ranks was taken from doctor's rules.", topic="sizes"
        )
        args.vllm_tensor_parallel_size = 1
    if getattr(args, "mask_truncated_completions", False):
        events.stand_in("Completions that were cut off were not masked, since all of them were.")
        args.mask_truncated_completions = False


def _why_not_vllm(args: Any) -> str | None:
    if not settings().real_engine:
        return "this vLLM does not run on a CPU"
    if type(args).__module__.startswith("swift") or not hasattr(args, "vllm_server_port"):
        return "only TRL's own use of it, from 0.16 on, runs on a CPU"
    if engine_mode(args) == "server" and not (scratch() / "server").exists():
        return "the script starts no server"
    return None
