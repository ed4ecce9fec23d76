"""Which code is shown the user's GPUs. Libraries are told that there is none, and take their CPU paths."""

from __future__ import annotations

from types import FrameType

from envcheck.on_cpu.gpus import Shown, is_verl

from . import events
from .own_files import is_own_file
from .settings import gpus_are_known, settings, visible_gpus

# These count GPUs to place processes, and run nothing on them.
_COUNTING_MODULES = ("accelerate.commands", "torch.distributed.run", "swift.utils.torch_utils.get_dev")
_TRL_CHECKS = ("__init__", "init_communicator")


def show_the_machine() -> None:
    machine = settings()
    Shown.name, Shown.memory_mib, Shown.capability = (
        machine.gpu_name,
        machine.gpu_memory_mib,
        machine.capability,
    )
    Shown.count, Shown.to = counted_gpus, _sees_gpus


def counted_gpus() -> int:
    if not gpus_are_known():
        text = "No machine was named or found, so the script was shown 8 GPUs. Pass --gpu."
        events.stand_in(text, topic="gpu count")
    return visible_gpus()


def _sees_gpus(frame: FrameType) -> bool:
    name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
    if name.startswith("trl."):
        return frame.f_code.co_name in _TRL_CHECKS
    return is_own_file(frame.f_code.co_filename) or is_verl(frame) or name.startswith(_COUNTING_MODULES)
