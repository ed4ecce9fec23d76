"""How much of a GPU a run can use."""

from dataclasses import dataclass

from envcheck.catalog.hardware import find_model
from envcheck.memory.constants import GIB, USABLE, USABLE_WITH_ECC
from envcheck.records.facts import Facts, Gpu
from envcheck.versions import within

# GDDR cards that ship with ECC on.
_ECC = frozenset({"T4", "T4G", "A2", "A10", "A10G", "A16", "A40", "L4", "L20", "L40", "L40S"})


@dataclass(frozen=True)
class Card:
    name: str  # as --gpu takes it
    capacity: float  # bytes
    has_nvls: bool = False  # NVLink's switches reduce for it, for which NCCL keeps large buffers


def cards(facts: Facts) -> list[Card]:
    """The run's smallest GPU. If only its name is known, each size that it is sold in, the smallest first."""
    gpus = facts.machine.gpus or ()
    visible = facts.run.get("visible_gpus") if facts.run else None
    if visible and not facts.machine.hidden_gpus:
        chosen = [gpu for number, gpu in enumerate(gpus) if str(number) in visible.value]
        gpus = tuple(chosen) or gpus
    each = [sizes(gpu) for gpu in dict.fromkeys(gpus)]
    return min(each, key=lambda found: found[0].capacity) if each and all(each) else []


def sizes(gpu: Gpu) -> list[Card]:
    model = find_model(gpu.name or "")
    name, sold = (model.name, model.sizes_gb) if model else (gpu.name or "GPU", ())
    found = []
    for size in [gpu.memory_mib / 1024] if gpu.memory_mib else sold:
        # A size that was read from the driver has already lost what ECC takes.
        usable = USABLE * (USABLE_WITH_ECC if name in _ECC and size in sold else 1)
        label = f"{name}-{round(size)}GB" if len(sold) > 1 else name
        found.append(
            Card(label.replace(" ", "-"), size * usable * GIB, within(gpu.capability, ">=9,<11") is True)
        )
    return found
