"""Imported as each Python process of the rehearsal starts."""

import mmap
import os
import sys

from . import data_sets, devices, distributed, failures, hub, launchers, models, network, services, trainer
from .patching import Finder
from .settings import KIT

# Importing these has registered their patches.
_PATCHES = (data_sets, devices, distributed, hub, launchers, models, services, trainer)

# Set here, and not only by envcheck, because scripts export their own values.
_VARIABLES = {
    "ACCELERATE_TORCH_DEVICE": "cpu",
    "DS_ACCELERATOR": "cpu",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    # A tiny model gains little from threads, and on a busy login node they spin waiting for each other.
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "SWANLAB_MODE": "disabled",
    "TORCHDYNAMO_DISABLE": "1",
    "TORCH_COMPILE_DISABLE": "1",
    "WANDB_MODE": "disabled",
}

os.environ.update(_VARIABLES)
sys.meta_path.insert(0, Finder())
failures.watch()
network.watch()
launchers.take_the_place_of_other_tasks()

# envcheck looks for this file among a process's mappings, and stops a trainer that lacks it.
with (KIT / "envcheck-hooked").open("rb") as _marker:
    _mapping = mmap.mmap(_marker.fileno(), 0, access=mmap.ACCESS_READ)
