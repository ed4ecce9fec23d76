"""The host: its system, memory and CUDA toolkit."""

import os
import platform
import re
import shutil
from pathlib import Path

from envcheck.probe import child
from envcheck.records.facts import Machine

_MIB = 2**20


def read_host(root: Path = Path("/")) -> Machine:
    ram, usable = _ram(root), usable_ram(root)
    cuda_home = _cuda_home(root)
    return Machine(
        system=platform.system(),
        arch=platform.machine(),
        ram_mib=ram and ram // _MIB,
        ram_limit_mib=usable and usable // _MIB,
        shm_mib=_shm_mib(root),
        nvcc=_nvcc_version(cuda_home) if cuda_home else None,
        cuda_home=str(cuda_home) if cuda_home else None,
    )


def usable_ram(root: Path = Path("/")) -> int | None:
    """In bytes, within any limit of this process's control group."""
    ram = _ram(root)
    return ram and min([ram, *_cgroup_limits(root)])


def _ram(root: Path) -> int | None:
    if total := re.search(r"^MemTotal:\s+(\d+) kB", _text(root / "proc/meminfo"), re.MULTILINE):
        return int(total[1]) * 1024
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return None


def _cgroup_limits(root: Path) -> list[int]:
    """Of this process's group and each above it: Slurm limits the job, not the step."""
    limits = []
    for controllers, group in re.findall(
        r"^\d+:(.*?):/(.*)$", _text(root / "proc/self/cgroup"), re.MULTILINE
    ):
        if not controllers:
            mount, name = "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        texts = (
            _text(root / mount / folder / name).strip() for folder in (Path(group), *Path(group).parents)
        )
        limits += [int(text) for text in texts if text.isdecimal()]
    return limits


def _shm_mib(root: Path) -> int | None:
    try:
        return shutil.disk_usage(root / "dev/shm").total // _MIB or None  # 0 stands for no limit
    except OSError:
        return None


def _cuda_home(root: Path) -> Path | None:
    """In the order of torch.utils.cpp_extension, which DeepSpeed and flash-attn ask."""
    if named := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(named)
    if nvcc := shutil.which("nvcc"):
        return Path(nvcc).parent.parent
    return root / "usr/local/cuda" if (root / "usr/local/cuda").is_dir() else None


def _nvcc_version(cuda_home: Path) -> str | None:
    release = re.search(
        r"release (\d+\.\d+)", child.run([str(cuda_home / "bin/nvcc"), "--version"], 10).stdout
    )
    return release[1] if release else None


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
