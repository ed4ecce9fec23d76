"""GPUs for the code that asks after them, and the CPU in float32 for every tensor.

Libraries are told the truth, that there is no GPU, and so take their CPU paths.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from . import events
from .patching import after_import, caller, instead_of, is_own_file
from .settings import gpus_are_known, settings, visible_gpus

# These count GPUs to place processes, and run nothing on them.
_COUNTING_MODULES = (
    "accelerate.commands",
    "torch.distributed.run",
    "trl.",
    "swift.utils.torch_utils.get_dev",
)
_NOTHING_TO_DO = (
    "set_device", "synchronize", "empty_cache", "ipc_collect", "reset_peak_memory_stats",
    "reset_max_memory_allocated", "set_per_process_memory_fraction",
)  # fmt: skip
_ZERO = (
    "current_device", "memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved",
    "utilization",
)  # fmt: skip


def sees_gpus() -> bool:
    """Whether the code that called a patched function is to be shown the machine's GPUs."""
    frame = caller()
    name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
    if name.startswith("trl.") and frame.f_code.co_name != "__init__":
        return False
    return is_own_file(frame.f_code.co_filename) or name.startswith(_COUNTING_MODULES)


def counted_gpus() -> int:
    if not gpus_are_known():
        text = "No machine was named or found, so the script was shown 8 GPUs. Pass --gpu."
        events.stand_in(text, topic="gpu count")
    return visible_gpus()


@after_import("torch", tested="torch 2.5 to 2.16")
def _stand_in_for_gpus(torch: Any) -> None:
    machine = settings()
    major, minor = map(int, machine.capability.split("."))
    memory = machine.gpu_memory_mib * 2**20
    properties = SimpleNamespace(
        name=machine.gpu_name, total_memory=memory, major=major, minor=minor, multi_processor_count=108
    )

    # Without a sandbox, real GPUs would show.
    instead_of(torch.cuda, "is_available")(lambda _: False)
    instead_of(torch.cuda, "device_count")(lambda _: 0)

    def answer(name: str, value: Any) -> None:
        @instead_of(torch.cuda, name)
        def for_the_script(original: Any, *args: Any, **kwargs: Any) -> Any:
            if not sees_gpus():
                return original(*args, **kwargs)
            return value() if callable(value) else value

    answer("is_available", lambda: visible_gpus() > 0)
    answer("device_count", counted_gpus)
    answer("is_bf16_supported", major >= 8)
    answer("get_device_name", machine.gpu_name)
    answer("get_device_capability", (major, minor))
    answer("get_device_properties", properties)
    answer("mem_get_info", (memory, memory))
    answer("memory_summary", "")
    instead_of(torch.cuda, *_NOTHING_TO_DO)(lambda *_, **__: None)
    instead_of(torch.cuda, *_ZERO)(lambda *_, **__: 0)
    instead_of(torch.cuda.device, "__init__", "__enter__", "__exit__")(lambda *_, **__: None)
    instead_of(torch.autocast, "__enter__", "__exit__")(lambda *_, **__: None)
    _keep_tensors_on_the_cpu(torch)


def _keep_tensors_on_the_cpu(torch: Any) -> None:
    halves = (torch.float16, torch.bfloat16)
    unmoved = (torch.Tensor.cuda, torch.Tensor.pin_memory)
    halving = (torch.Tensor.half, torch.Tensor.bfloat16)
    moving = (torch.Tensor.to, torch._C._nn._parse_to)

    def for_the_cpu(value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return torch.float32 if value in halves else value
        is_gpu = isinstance(value, (str, torch.device)) and str(value).startswith("cuda")
        return "cpu" if is_gpu or type(value) is int else value

    class OnTheCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, original: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if original in unmoved:
                return args[0]
            if original in halving:
                return args[0].float()
            if original in moving:
                args = tuple(map(for_the_cpu, args))
            if not kwargs:
                return original(*args)
            if original is not torch.frombuffer:
                changed = {key: for_the_cpu(kwargs[key]) for key in ("device", "dtype") if key in kwargs}
                kwargs = {**kwargs, **changed}
            if kwargs.get("pin_memory"):
                kwargs = {**kwargs, "pin_memory": False}
            return original(*args, **kwargs)

    OnTheCpu().__enter__()

    @instead_of(torch, "set_default_device", "set_default_dtype")
    def set_default(original: Any, value: Any) -> None:
        original(for_the_cpu(value))

    @instead_of(torch, "load")
    def load(original: Any, file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return original(file, for_the_cpu(map_location) or "cpu", *args, **kwargs)
