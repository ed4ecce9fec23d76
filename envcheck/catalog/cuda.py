"""Which CUDA runs on which driver, and which compiled code on which GPU."""

import re

from envcheck.catalog.tables import table
from envcheck.records.facts import Build, Machine
from envcheck.versions import within


def major(version: str) -> int:
    """A CUDA's major or a driver's branch; 0 for text that starts with no number."""
    found = re.match(r"\d{1,9}", version)
    return int(found[0]) if found else 0


def minimum_driver(cuda: str) -> str | None:
    """The oldest driver that runs this CUDA's machine code."""
    drivers: dict[str, str] = table("cuda")["minimum"]
    return drivers.get(str(major(cuda)))


def matching_driver(cuda: str) -> str | None:
    """The oldest driver that also compiles this CUDA's PTX."""
    drivers: dict[str, str] = table("cuda")["matching"]
    return drivers.get(".".join(cuda.split(".")[:2]))


def newest_cuda(driver: str) -> str | None:
    """What nvidia-smi shows as "CUDA Version". Later releases of the same major run too."""
    drivers: dict[str, str] = table("cuda")["matching"]
    return next((cuda for cuda in reversed(drivers) if major(drivers[cuda]) <= major(driver)), None)


def first_toolkit(capability: str) -> str | None:
    """The oldest nvcc that compiles for this GPU; None if every supported one does."""
    toolkits: dict[str, str] = table("cuda")["first_toolkit"]
    return toolkits.get(capability)


def driver_ceiling(machine: Machine) -> str | None:
    """The newest CUDA that the machine's libcuda knows, a forward-compatibility one included."""
    known = [newest_cuda(driver) for driver in (machine.driver, machine.cuda_compat) if driver]
    ceilings = [cuda for cuda in (*known, machine.driver_cuda) if cuda]
    return max(ceilings, key=lambda cuda: (major(cuda), major(cuda.partition(".")[2])), default=None)


def driver_runs(machine: Machine, cuda: str) -> bool | None:
    ceiling = driver_ceiling(machine)
    return None if ceiling is None else major(cuda) <= major(ceiling)


def runs_on(build: Build, capability: str) -> bool | None:
    """Whether a build holds machine code for this GPU, or PTX that a driver can compile for it."""
    if build.backend not in (None, "cuda"):
        return False
    device = capability.replace(".", "")
    if any(_executes(code, device, build.cuda) for code in build.sms or ()):
        return True
    if any(_compiles(code, device) for code in build.ptx or ()):
        return True
    return None if build.sms is None else False


def _executes(code: str, device: str, cuda: str | None) -> bool:
    if code.rstrip("af") == device:
        return True
    if code.endswith("a") or (device in table("cuda")["jetson"] and not within(cuda, ">=13.2")):
        return False
    return major(code) // 10 == major(device) // 10 and major(code) <= major(device)


def _compiles(code: str, device: str) -> bool:
    # PTX marked for one architecture ("90a") or family ("100f") goes no further than its machine code.
    return major(code) <= major(device) if code.isdigit() else _executes(code, device, None)
