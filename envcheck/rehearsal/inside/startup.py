"""Imported as each Python process of the rehearsal starts."""

import mmap
import os

from envcheck.on_cpu import patching, start

from . import (
    data_sets,
    devices,
    distributed,
    engine,
    events,
    failures,
    hub,
    launchers,
    models,
    network,
    services,
    trainer,
    verl,
)
from .settings import KIT

# Importing these has registered their patches.
_PATCHES = (start, data_sets, distributed, engine, hub, launchers, models, services, trainer, verl)

# Set here, and not only by envcheck, because scripts export their own values.
_VARIABLES = {
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "SWANLAB_MODE": "disabled",
    "WANDB_MODE": "disabled",
}

os.environ.update(_VARIABLES)
patching.on_failure.append(lambda why: events.send("unpatched", why=why))
devices.show_the_machine()
failures.watch()
network.watch()
launchers.take_the_place_of_other_tasks()

# envcheck looks for this file among a process's mappings, and stops a trainer that lacks it.
with (KIT / "envcheck-hooked").open("rb") as _marker:
    _mapping = mmap.mmap(_marker.fileno(), 0, access=mmap.ACCESS_READ)
