"""Stages: cuda, flash-attn and all-reduce."""

from __future__ import annotations

import os
from collections import Counter
from datetime import timedelta
from typing import Any, Callable

from envcheck.stages.script.devices import needs_gpus, usable_gpus
from envcheck.stages.script.outcome import Failed, Skipped, root_cause
from envcheck.stages.script.packages import needs
from envcheck.stages.script.ranks import across_ranks, is_rank

HALF_TOLERANCE = 0.02  # float16 against float32, on values of about 1


def check_cuda() -> str:
    import torch

    names = needs_gpus(f"torch {torch.__version__} on your GPU and driver")

    def multiply(device: str) -> None:
        matrix = torch.arange(64.0).reshape(8, 8)
        on_gpu = matrix.to(device)
        # cuBLAS has kernels for more GPUs than torch has, so one of torch's own runs too.
        agree("A matrix product", on_gpu @ on_gpu + 1, matrix @ matrix + 1, 0)

    return f"torch {torch.__version__} ran a kernel on each GPU: {on_each(dict(enumerate(names)), multiply)}."


def on_each(gpus: dict[int, str], kernel: Callable[[str], None]) -> str:
    """Run it on every GPU, and name them."""
    import torch

    for index, name in gpus.items():
        try:
            with torch.cuda.device(index):
                kernel(f"cuda:{index}")
        except Failed as failure:
            raise Failed(f"GPU {index} ({name}): {failure}") from None
        except Exception as error:
            raise Failed(f"GPU {index} ({name}) cannot run the kernel: {root_cause(error)}") from error
    return " + ".join(f"{count}x{name}" for name, count in Counter(gpus.values()).items())


def agree(what: str, got: Any, expected: Any, tolerance: float) -> None:
    got, expected = got.detach().float().cpu(), expected.detach()
    if not got.allclose(expected, rtol=tolerance, atol=tolerance):
        raise Failed(f"{what} is off by {float((got - expected).abs().max()):.3g} from the CPU's.")


def check_flash_attn() -> str:
    label = needs("flash-attn")
    names = needs_gpus("flash-attn's kernels")

    import torch

    able = {
        index: name for index, name in enumerate(names) if torch.cuda.get_device_capability(index)[0] >= 8
    }
    if not able:
        raise Skipped(f"{label} needs Ampere or later, not a {names[0]}", "flash-attn's kernels")
    return f"{label} matched SDPA, forward and backward, on {on_each(able, compare_attention)}."


def compare_attention(device: str) -> None:
    import torch
    from flash_attn import flash_attn_func, flash_attn_varlen_func

    torch.manual_seed(0)
    batch, length = 2, 128
    *inputs, upstream = torch.randn(4, batch, length, 2, 64).half()  # flash-attn's order: heads after tokens

    def sdpa(*tensors: Any) -> Any:
        by_head = (tensor.transpose(1, 2) for tensor in tensors)
        return torch.nn.functional.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)

    def padded(*tensors: Any) -> Any:
        return flash_attn_func(*tensors, causal=True)

    def packed(*tensors: Any) -> Any:
        starts = torch.arange(batch + 1, dtype=torch.int32, device=device) * length
        flat = (tensor.flatten(0, 1) for tensor in tensors)
        return flash_attn_varlen_func(*flat, starts, starts, length, length, causal=True).view_as(upstream)

    def outputs(attention: Callable[..., Any], *placement: Any) -> list[Any]:
        tensors = [tensor.to(*placement).detach().requires_grad_() for tensor in inputs]
        output = attention(*tensors)
        return [output, *torch.autograd.grad(output, tensors, upstream.to(*placement))]

    expected = outputs(sdpa, torch.float32)
    parts = ("output", "query gradient", "key gradient", "value gradient")
    for attention in (padded, packed):
        for part, got, wanted in zip(parts, outputs(attention, device), expected):
            agree(f"The {part} of {attention.__name__} attention", got, wanted, HALF_TOLERANCE)


def check_all_reduce() -> str:
    gpus = usable_gpus()
    if is_rank():
        return sum_over_ranks(bool(gpus))
    detail = across_ranks("all-reduce", len(gpus) or 2)
    return detail if gpus else f"{detail} Not proven: NCCL between GPUs."


def sum_over_ranks(on_gpu: bool) -> str:
    import torch

    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if on_gpu:
        torch.cuda.set_device(rank)
    # Broken peer-to-peer access shows as a hang, which torch's watchdog ends after this long.
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=timedelta(seconds=180))
    # 16 MB, since NCCL sends small messages by another protocol than gradients.
    values = torch.full((2**22,), rank + 1.0, device="cuda" if on_gpu else "cpu")
    torch.distributed.all_reduce(values)
    agree("The sum over ranks", values, torch.full((2**22,), count * (count + 1) / 2), 0)
    torch.distributed.barrier()  # a rank that leaves early breaks the others' connections
    if on_gpu and count == 1:
        return "NCCL started and summed 16 MB on the only GPU."
    return f"{count} ranks summed 16 MB with {'NCCL, one on each GPU' if on_gpu else 'gloo on the CPU'}."
