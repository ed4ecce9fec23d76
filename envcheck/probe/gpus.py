"""The GPUs and their driver."""

import json
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from envcheck.probe import child
from envcheck.records.facts import Gpu, Machine, Vendor
from envcheck.versions import parse_version

Device = Mapping[str, Any]

# Without persistence mode, a healthy eight-GPU node can take several seconds to answer.
TIMEOUT = 20.0


def read_gpus(machine: Machine, root: Path = Path("/"), timeout: float = TIMEOUT) -> Machine:
    with start_nvml(timeout) as answer:
        return with_nvml_answer(machine, answer(), root)


def start_nvml(timeout: float = TIMEOUT) -> AbstractContextManager[Callable[[], child.Answer]]:
    spec = find_spec("pynvml")
    folder = Path(spec.origin).parent if spec and spec.origin else ""
    script = Path(__file__).with_name("nvml_child.py")
    return child.start([sys.executable, "-I", "-S", str(script), str(folder)], timeout)


def with_nvml_answer(machine: Machine, answer: child.Answer, root: Path = Path("/")) -> Machine:
    said = _parsed(answer)
    if said["state"] == "missing":
        vendor = _vendor_without_nvml(root)
        if vendor == "none":
            return replace(machine, vendor=vendor, gpus=(), driver_state="missing")
        tegra = (root / "etc/nv_tegra_release").exists()  # a Jetson may have a driver and no NVML
        return replace(
            machine, vendor=vendor, driver_state="missing" if vendor == "nvidia" and not tegra else None
        )
    driver, libcuda = parse_version(said.get("driver")), parse_version(said.get("libcuda"))
    machine = replace(
        machine,
        vendor="nvidia",
        driver=said.get("driver"),
        driver_cuda=said.get("driver_cuda"),
        driver_state=said["state"],
        driver_error=said.get("error"),
        cuda_compat=said["libcuda"] if driver and libcuda and libcuda.major > driver.major else None,
    )
    if "devices" not in said:
        return machine
    gpus = _visible(said["devices"], os.environ)
    return replace(machine, gpus=gpus, hidden_gpus=max(0, len(said["devices"]) - len(gpus)))


def _parsed(answer: child.Answer) -> dict[str, Any]:
    said: dict[str, Any] = {"state": "hung" if answer.timed_out else "error"}
    for line in re.findall(r'^\{".*\}$', answer.stdout, re.MULTILINE):
        said |= json.loads(line)
    if answer.failure and said["state"] != "ok":
        said.setdefault("error", f"NVML {answer.failure}")
    return said


def _visible(devices: Sequence[Device], variables: Mapping[str, str]) -> tuple[Gpu, ...]:
    """NVML ignores CUDA_VISIBLE_DEVICES; this follows torch/cuda/__init__.py's reading of it."""
    chosen = variables.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return tuple(map(_gpu, devices))
    entries = [entry.strip() for entry in chosen.split(",")]
    by_uuid = entries[0].startswith(("GPU-", "MIG-"))
    slices = [{**device, **one, "slices": []} for device in devices for one in device["slices"]]
    pool = [*devices, *slices] if by_uuid else devices
    picked: list[int] = []
    for entry in entries:
        if by_uuid:
            matches = [at for at, one in enumerate(pool) if entry and (one["uuid"] or "").startswith(entry)]
        else:
            number = re.match(r"\+?\d{1,9}", entry)
            matches = [int(number[0])] if number and int(number[0]) < len(pool) else []
        if len(matches) != 1:  # an invalid entry ends the list
            break
        if matches[0] in picked:  # a repeat hides every GPU
            return ()
        picked += matches
    # CUDA numbers unlike cards fastest first, by a guess of its own; NVML numbers them by bus.
    mixed = len({device["name"] for device in devices}) > 1
    if (
        mixed
        and not by_uuid
        and len(picked) < len(pool)
        and variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    ):
        return (Gpu(None),) * len(picked)
    return tuple(_gpu(pool[at]) for at in picked)


def _gpu(device: Device) -> Gpu:
    usable = device["slices"][0] if device["slices"] else device  # under MIG, CUDA sees a slice
    return Gpu(usable["name"] or device["name"], usable["memory_mib"], device["capability"])


def _vendor_without_nvml(root: Path) -> Vendor:
    if (root / "dev/davinci_manager").exists():
        return "ascend"
    if platform.system() == "Darwin" and platform.machine() == "arm64":
        return "apple"
    if (root / "etc/nv_tegra_release").exists() or any(
        map(_is_nvidia_gpu, root.glob("sys/bus/pci/devices/*"))
    ):
        return "nvidia"
    return "amd" if (root / "dev/kfd").exists() else "none"


def _is_nvidia_gpu(device: Path) -> bool:
    try:
        vendor, device_class = (device / "vendor").read_text(), (device / "class").read_text()
    except OSError:
        return False
    return vendor.strip() == "0x10de" and device_class.startswith("0x03")  # NVIDIA, and a display controller
