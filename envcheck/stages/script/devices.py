"""Which GPUs a stage may use."""

from __future__ import annotations

import ctypes
import os
import re
import warnings

from envcheck.stages.script.outcome import Failed, Skipped, root_cause, shorten

REQUIRE_GPU_VARIABLE = "ENVCHECK_VERIFY_REQUIRE_GPU"
NVML_DRIVER_MISMATCH = 18  # NVML_ERROR_LIB_RM_VERSION_MISMATCH in nvml.h
# What the loader, torch and triton say when there is no driver, as while an image is being built.
NO_DRIVER = re.compile(r"libcuda\.so|libnvidia-ml\.so|Found no NVIDIA driver|\b0 active drivers")


def usable_gpus() -> list[str]:
    """The names of torch's GPUs. One that only the driver sees is a failure, not a reason to use the CPU."""
    import torch

    with warnings.catch_warnings(record=True) as complaints:  # torch gives its reason only as a warning
        warnings.simplefilter("always")
        available = not gpus_hidden() and torch.cuda.is_available()
    if available:
        return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    count = 0 if gpus_hidden() else driver_gpu_count()
    if not count:
        if os.environ.get(REQUIRE_GPU_VARIABLE):
            raise Failed(f"{why_no_gpu()}, and --require-gpu was given.")
        return []
    build = f"it was built for CUDA {torch.version.cuda}" if torch.version.cuda else "it has no CUDA support"
    reason = shorten(str(complaints[0].message)) if complaints else build
    raise Failed(
        f"torch {torch.__version__} can use no GPU, though the NVIDIA driver shows {count}: {reason}. "
        "To verify on the CPU instead, set CUDA_VISIBLE_DEVICES to an empty string."
    )


def needs_gpus(unproven: str) -> list[str]:
    names = usable_gpus()
    if not names:
        raise Skipped(why_no_gpu(), unproven)
    return names


def keep_gpus(count: int) -> None:
    """Hide all but the first few. It binds this process only until CUDA has started in it."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:count])


def why_no_gpu() -> str:
    return "CUDA_VISIBLE_DEVICES hides every GPU" if gpus_hidden() else "No GPU was found"


def gpus_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def only_lacks_a_driver(error: BaseException) -> bool:
    return bool(NO_DRIVER.search(root_cause(error))) and not driver_gpu_count()


def driver_gpu_count() -> int:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return 0
    status, count = nvml.nvmlInitWithFlags(0), ctypes.c_uint(0)
    if status == NVML_DRIVER_MISMATCH:
        raise Failed(
            "The NVIDIA kernel module and its libraries differ in version. A reboot usually mends that."
        )
    if status == 0:
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    return count.value
