"""What nvidia-smi and nvcc print, and the headings that give other makers' tools away."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck.dumps.merge import merge, with_gpus
from envcheck.records.facts import Facts, Machine

# "CUDA Version" is the newest CUDA that the driver knows. It says nothing of any toolkit.
_BANNER = re.compile(
    r"NVIDIA-SMI\s+[\d.]+\s+(?:Driver|KMD) Version:\s*(\d{3}[\d.]*)"
    r"(?:\s+CUDA (?:UMD )?Version:\s*(\d+\.\d+))?"
)
_DEVICE = re.compile(r"\|\s*(\d+)\s+(\S.*?)\s+(?:On|Off|TCC|WDDM|MCDM)\s*\|")
_MEMORY = re.compile(r"MiB\s*/\s*(\d{1,7})MiB")
_CSV_HEADER = re.compile(r"([\w.]+( \[\w+\])?, )*name(, [\w.]+( \[\w+\])?)*")
_NVCC = re.compile(r"Cuda compilation tools, release (\d+\.\d+)")

_SIGNS = {
    "Failed to initialize NVML: Driver/library version mismatch": Machine(
        vendor="nvidia", driver_state="mismatch"
    ),
    "NVIDIA-SMI has failed because it couldn't communicate": Machine(vendor="nvidia", driver_state="missing"),
    "ROCm System Management Interface": Machine(vendor="amd"),
    "| npu-smi ": Machine(vendor="ascend"),
}


def read(lines: Sequence[str]) -> Facts:
    machines = [_table(lines), _csv(lines), *(machine for line in lines for machine in _told_by(line))]
    return merge(Facts(machine=machine) for machine in machines)


def _told_by(line: str) -> Iterator[Machine]:
    if banner := _BANNER.search(line):
        yield Machine(vendor="nvidia", driver=banner[1], driver_cuda=banner[2], driver_state="ok")
    if nvcc := _NVCC.search(line):
        yield Machine(nvcc=nvcc[1])
    yield from (machine for sign, machine in _SIGNS.items() if sign in line)


def _table(lines: Sequence[str]) -> Machine:
    """Keyed by the GPU's number, since people paste the table from before and after a crash."""
    rows: dict[str, tuple[str, int | None]] = {}
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        if device := _DEVICE.match(line):
            memory = _MEMORY.search(below)
            rows.setdefault(device[1], (device[2], int(memory[1]) if memory else None))
    numbers = sorted(map(int, rows))
    return with_gpus(
        [name for name, _ in rows.values()],
        [size for _, size in rows.values()],
        counted=numbers == list(range(len(numbers))),
    )


def _csv(lines: Sequence[str]) -> Machine:
    """`nvidia-smi --query-gpu=... --format=csv`."""
    start = next(
        (at for at, line in enumerate(lines) if "name" in line and _CSV_HEADER.fullmatch(line)), None
    )
    if start is None:
        return Machine()
    columns = [column.partition(" ")[0] for column in lines[start].split(", ")]
    rows = []
    for line in lines[start + 1 :]:
        if not line or len(cells := line.split(", ")) != len(columns):
            break
        rows.append(dict(zip(columns, cells, strict=True)))
    sizes = [re.match(r"\d{1,7}", row.get("memory.total", "")) for row in rows]
    machine = with_gpus([row["name"] for row in rows], [int(size[0]) if size else None for size in sizes])
    driver = re.fullmatch(r"\d{3}[\d.]*", rows[0].get("driver_version", "")) if machine.gpus else None
    return replace(machine, driver=driver[0] if driver else None)
