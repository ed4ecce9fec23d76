"""nvidia-smi, as far as scripts use it to count and choose GPUs."""

from __future__ import annotations

import re

from ..devices import counted_gpus
from ..settings import node_gpus, settings


def answer(words: list[str]) -> int:
    counted_gpus()  # says so if the count is a guess
    line = " ".join(words)
    gpus = [_fields(index) for index in range(node_gpus())]
    if chosen := re.search(r"(?:-i|--id)[ =](\d+)", line):
        gpus = gpus[int(chosen[1]) :][:1]
    query = re.search(r"--query-gpu[ =](\S+)", line)
    if query:
        if "noheader" not in line:
            print(query[1].replace(",", ", "))
        for gpu in gpus:
            values = [gpu.get(name, "0") for name in query[1].split(",")]
            print(", ".join(value.removesuffix(" MiB") if "nounits" in line else value for value in values))
    elif "--query-compute-apps" not in line:
        for gpu in gpus:
            print(f"GPU {gpu['index']}: {gpu['name']} (UUID: {gpu['uuid']})")
    return 0


def _fields(index: int) -> dict[str, str]:
    machine = settings()
    return {
        "index": str(index),
        "count": str(node_gpus()),
        "name": machine.gpu_name,
        "gpu_name": machine.gpu_name,
        "uuid": f"GPU-{index:08}",
        "compute_cap": machine.capability,
        "memory.total": f"{machine.gpu_memory_mib} MiB",
        "memory.free": f"{machine.gpu_memory_mib} MiB",
        "memory.used": "0 MiB",
    }
