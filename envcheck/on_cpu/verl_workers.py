"""verl's workers take their GPU paths, apart from those that no patch of torch can carry."""

from __future__ import annotations

from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of
from envcheck.on_cpu.verl_sockets import TRANSFER

_BUCKET_MB = 256  # of /dev/shm, where verl would take 2 GB


@after_import("verl.utils.device", tested="verl 0.5 to 0.9.1")
def _send_weights_through_shared_memory(device: Any) -> None:
    instead_of(device, "is_support_ipc")(lambda _: False)


@after_import(TRANSFER, tested="verl 0.7.1 and 0.9.1")
def _use_a_small_bucket(module: Any) -> None:
    @instead_of(module.BucketedWeightSender, "__init__")
    def init(original: Any, sender: Any, *args: Any, **kwargs: Any) -> None:
        original(sender, *args, **{**kwargs, "bucket_size_mb": _BUCKET_MB})
