"""Every tensor lies on the CPU, in float32 where half precision is asked for."""

from __future__ import annotations

import threading
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of


@after_import("torch", tested="torch 2.5 to 2.14")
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

    # A mode holds for one thread, and Ray runs an actor's methods in another.
    @instead_of(threading.Thread, "_bootstrap_inner")
    def in_each_thread(original: Any, thread: Any) -> None:
        with OnTheCpu():
            original(thread)

    @instead_of(torch, "set_default_device", "set_default_dtype")
    def set_default(original: Any, value: Any) -> None:
        original(for_the_cpu(value))

    @instead_of(torch, "load")
    def load(original: Any, file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return original(file, for_the_cpu(map_location) or "cpu", *args, **kwargs)
