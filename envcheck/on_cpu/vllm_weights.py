"""A trainer sends its weights to a vLLM server through files, in place of NCCL."""

from __future__ import annotations

import inspect
import tempfile
from pathlib import Path
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of
from envcheck.on_cpu.vllm_releases import TESTED


@after_import("vllm.distributed.device_communicators.pynccl", tested=TESTED)
def _broadcast_through_files(module: Any) -> None:
    import torch

    @instead_of(module.PyNcclCommunicator, "__init__")
    def init(original: Any, channel: Any, group: Any, *args: Any, **kwargs: Any) -> None:
        if not hasattr(group, "broadcast_obj"):  # the ranks of one engine
            original(channel, group, *args, **kwargs)
            return
        vars(channel).update(group=group, rank=group.rank, world_size=group.world_size)
        vars(channel).update(device=torch.device("cpu"), available=False, disabled=False)

    @instead_of(module.PyNcclCommunicator, "broadcast")
    def broadcast(_: Any, channel: Any, tensor: Any, src: int, stream: Any = None) -> None:
        """The group's own store takes only small values. There is one receiver."""
        if channel.rank == src:
            with tempfile.NamedTemporaryFile(delete=False) as file:
                torch.save(tensor.detach().clone(), file)
            channel.group.broadcast_obj(file.name, src)
        else:
            sent = Path(channel.group.broadcast_obj(None, src))
            tensor.copy_(torch.load(sent))
            sent.unlink()


@after_import("vllm.distributed.weight_transfer.packed_tensor", tested=TESTED)
def _send_one_at_a_time(module: Any) -> None:
    import torch

    @instead_of(module, "packed_nccl_broadcast_producer", "packed_broadcast_producer")
    def send(_: Any, iterator: Any, group: Any, src: int, post_iter_func: Any, *__: Any, **___: Any) -> None:
        for item in iterator:
            group.broadcast(post_iter_func(item), src=src)

    @instead_of(module, "packed_nccl_broadcast_consumer", "packed_broadcast_consumer")
    def receive(
        _: Any, iterator: Any, group: Any, src: int, post_unpack_func: Any, *__: Any, **___: Any
    ) -> None:
        weights = [(name, torch.empty(shape, dtype=dtype)) for name, (shape, dtype) in iterator]
        for _, tensor in weights:
            group.broadcast(tensor, src=src)
        post_unpack_func(weights)


@after_import("trl.extras.vllm_client", "trl.generation.vllm_client", tested="TRL 0.18 to 1.21")
def _connect_as_from_a_gpu(module: Any) -> None:
    @instead_of(getattr(module, "VLLMClient", None), "init_communicator")
    def connect(original: Any, client: Any, *_: Any, **__: Any) -> None:
        original(client, **({"device": 0} if "device" in inspect.signature(original).parameters else {}))

    instead_of(getattr(module, "VLLMClient", None), "_check_weight_transfer")(
        lambda original, client, _: original(client, 0)
    )
