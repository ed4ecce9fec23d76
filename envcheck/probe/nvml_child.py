"""Asks NVML, in a process of its own, since a call into a sick driver may never return.

Each answer is printed as a line of JSON at once, so that those before a hang are kept.
The one argument is the folder that holds NVIDIA's pynvml.
"""

from __future__ import annotations

import ctypes
import sys

# Importing json and typing takes half of this script's time on a machine with no driver.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def say(**answer: Any) -> None:
    import json

    print(json.dumps(answer), flush=True)


def main() -> None:
    if sys.platform != "win32":
        try:
            ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:  # spares importing pynvml
            print('{"state": "missing"}')
            return
    sys.path.append(sys.argv[1])
    import pynvml as nvml

    def ask(call: Callable[..., Any], *arguments: Any) -> Any:
        """WSL, MIG and unified memory each refuse some queries."""
        try:
            return call(*arguments)
        except (nvml.NVMLError, UnicodeDecodeError):  # WSL2's driver 555 gives a name that is not text
            return None

    def describe(handle: Any) -> dict[str, Any]:
        memory = ask(nvml.nvmlDeviceGetMemoryInfo, handle)
        return {
            "name": ask(nvml.nvmlDeviceGetName, handle),
            "uuid": ask(nvml.nvmlDeviceGetUUID, handle),
            "memory_mib": memory.total // 2**20 if memory else None,
        }

    try:
        nvml.nvmlInit()
        cuda = ask(nvml.nvmlSystemGetCudaDriverVersion)
        say(
            driver=ask(nvml.nvmlSystemGetDriverVersion),
            driver_cuda=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        )
        devices = []
        for position in range(nvml.nvmlDeviceGetCount()):
            try:
                handle = nvml.nvmlDeviceGetHandleByIndex(position)
            except nvml.NVMLError_NoPermission:  # a scheduler gave it to another job
                continue
            capability = ask(nvml.nvmlDeviceGetCudaComputeCapability, handle)
            slots = range(ask(nvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
            slices = [ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots]
            devices.append(
                describe(handle)
                | {
                    "capability": "{}.{}".format(*capability) if capability else None,
                    "slices": [describe(one) for one in slices if one],
                }
            )
        say(devices=devices, libcuda=libcuda_version(), state="ok")
    except nvml.NVMLError as error:
        states = {
            nvml.NVML_ERROR_DRIVER_NOT_LOADED: "missing",
            nvml.NVML_ERROR_LIBRARY_NOT_FOUND: "missing",
            nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "mismatch",
        }
        say(state=states.get(error.value, "error"), error=f"{error} (NVML error {error.value})")


def libcuda_version() -> str | None:
    """Of the libcuda that the loader picks. Loading it initialises nothing and opens no context."""
    try:
        ctypes.CDLL("libcuda.so.1")
        with open("/proc/self/maps", errors="replace") as maps:  # noqa: PTH123
            versions = [line.strip().rpartition("/libcuda.so.")[2] for line in maps if "/libcuda.so." in line]
    except OSError:
        return None
    return versions[0] if versions and len(versions[0]) > 4 else None


if __name__ == "__main__":
    main()
