"""What differs between two environments."""

from collections import Counter
from collections.abc import Callable, Iterator

from envcheck.catalog.builds import torch_build
from envcheck.records.facts import Facts, Machine
from envcheck.records.findings import Change
from envcheck.variables import differs_by_node
from envcheck.versions import parse_version

# Machines of one model report amounts of memory that differ a little.
_SAME_SIZE = 0.05


def same_size(one: int, other: int) -> bool:
    return abs(one - other) <= _SAME_SIZE * max(one, other)


def _gpus(machine: Machine) -> str | None:
    if machine.gpus is None:
        return None
    counts = Counter(gpu.name or "unknown GPU" for gpu in machine.gpus)
    named = (f"{count}x{name}" if machine.gpus_counted else name for name, count in counts.items())
    return " + ".join(named) or "none"


def _driver(machine: Machine) -> str | None:
    return machine.driver if machine.driver_state in (None, "ok") else machine.driver_state


_READINGS: dict[str, Callable[[Facts], str | None]] = {
    "gpu": lambda facts: _gpus(facts.machine),
    "driver": lambda facts: _driver(facts.machine),
    "python": lambda facts: facts.python,
    "torch-cuda": lambda facts: torch_build(facts).cuda or torch_build(facts).backend,
    "nvcc": lambda facts: facts.machine.nvcc,
    "glibc": lambda facts: facts.machine.glibc,
    "arch": lambda facts: facts.machine.arch,
}
_SIZES: dict[str, Callable[[Machine], int | None]] = {
    "ram": lambda machine: machine.ram_limit_mib or machine.ram_mib,
    "shm": lambda machine: machine.shm_mib,
}
MACHINE_FACTS = (*_READINGS, *_SIZES)


def differences(first: Facts, second: Facts) -> Iterator[Change]:
    """A fact that either side does not know is no difference."""
    for name, read in _READINGS.items():
        before, after = read(first), read(second)
        if before and after and not _agree(before, after):
            yield Change(name, before, after)
    for name, measure in _SIZES.items():
        one, other = measure(first.machine), measure(second.machine)
        if one and other and not same_size(one, other):
            yield Change(name, _size(one), _size(other))
    for name in sorted(first.packages.keys() | second.packages.keys()):
        before, after = _installed(first, name), _installed(second, name)
        if before and after and not _same_package(first, second, name):
            yield Change(name, before, after)
    for name in sorted(first.variables.keys() | second.variables.keys()):
        before, after = (
            one.variables.get(name, "unset" if one.variables_whole else None) for one in (first, second)
        )
        if before is not None and after is not None and before != after and not differs_by_node(name):
            yield Change(name, before, after)


def unmatched(first: Facts, second: Facts) -> list[str]:
    """The packages that one side lists, and of which the other says nothing."""
    names = first.packages.keys() | second.packages.keys()
    return sorted(name for name in names if not (_installed(first, name) and _installed(second, name)))


def _agree(one: str, other: str) -> bool:
    """Whether one value only adds detail to the other, as Python 3.11.7 does to 3.11."""
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _installed(facts: Facts, name: str) -> str | None:
    if facts.has(name) is False:
        return "absent"
    package = facts.packages.get(name)
    if package and package.version and package.source:
        return f"{package.version} ({package.source[:12] if package.origin == 'vcs' else package.source})"
    return package.version if package else None


def _same_package(first: Facts, second: Facts, name: str) -> bool:
    one, other = first.packages.get(name), second.packages.get(name)
    if not (one and other) or (one.source and other.source and one.source != other.source):
        return False
    versions = [parse_version(package.version) for package in (one, other)]
    if versions[0] and versions[1] and not (versions[0].local and versions[1].local):
        # Some listings show torch's +cu124 and some do not; torch-cuda compares the builds.
        return parse_version(versions[0].public) == parse_version(versions[1].public)
    return one.version == other.version


def _size(mib: int) -> str:
    return f"{mib} MiB" if mib < 1024 else f"{mib / 1024:.0f} GiB"
