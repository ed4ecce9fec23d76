"""One set of facts from the several listings of a paste."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import TypeVar

from envcheck.catalog.hardware import identify
from envcheck.records.facts import Build, Facts, Gpu, Machine, Package
from envcheck.versions import parse_version

_Record = TypeVar("_Record", Package, Build, Machine, Gpu)


def merge(parts: Iterable[Facts]) -> Facts:
    """Where parts disagree, the earlier one is believed."""
    packages: dict[str, Package] = {}
    absent: set[str] = set()
    python, machine = None, Machine()
    for part in parts:
        for name, package in part.packages.items():
            packages[name] = _package(packages[name], package) if name in packages else package
        absent |= part.absent
        python = python or part.python
        machine = _machine(machine, part.machine)
    return Facts(packages, frozenset(absent - packages.keys()), python=python, machine=machine)


def listing(packages: Iterable[Package]) -> Facts:
    """The rows of one format. Two versions of a package mean two environments, so its version is unknown."""
    found: dict[str, Package] = {}
    disputed = set()
    for package in packages:
        first = found.setdefault(package.name, package)
        if _differ(first, package):
            disputed.add(package.name)
        found[package.name] = _package(first, package)
    found |= {name: Package(name, None) for name in disputed}
    python = found.pop("python", None)
    return Facts(found, python=python.version if python else None)


def with_gpus(names: Sequence[str], sizes_mib: Sequence[int | None] = (), *, counted: bool = True) -> Machine:
    """A machine with GPUs of these names; none if no name is a GPU's."""
    identified = [identify(name) for name in names]
    vendor = next((vendor for vendor, _ in identified if vendor), None)
    if vendor is None:
        return Machine()
    gpus = [gpu for _, gpu in identified]
    for at, size in enumerate(sizes_mib[: len(gpus)]):
        gpus[at] = replace(gpus[at], memory_mib=size or gpus[at].memory_mib)
    return Machine(vendor=vendor, gpus=tuple(gpus), gpus_counted=counted)


def _package(first: Package, second: Package) -> Package:
    if _differ(first, second):
        return first
    labelled = first.version and second.version and "+" in second.version and "+" not in first.version
    return replace(
        _filled(first, second),
        version=second.version if labelled else first.version or second.version,
        build=_filled(first.build, second.build)
        if first.build and second.build
        else first.build or second.build,
    )


def _differ(first: Package, second: Package) -> bool:
    # torch says 2.8.0+cu128 of the wheel that pip calls 2.8.0.
    one, other = parse_version(first.version), parse_version(second.version)
    if one is None or other is None:
        return False
    if one.local and other.local:
        return one != other
    return parse_version(one.public) != parse_version(other.public)


def _machine(first: Machine, second: Machine) -> Machine:
    if not (first.gpus and second.gpus):
        source = first if first.gpus else second
        return replace(_filled(first, second), gpus_counted=source.gpus_counted)
    # One tool names the GPU in full, and another counts the GPUs or shows their memory.
    counting, other = (first, second) if first.gpus_counted or not second.gpus_counted else (second, first)
    gpus, others = counting.gpus or (), other.gpus or ()
    if len({gpu.name for gpu in others}) == 1:
        gpus = tuple(_gpu(gpu, others[0]) for gpu in gpus)
    return replace(_filled(first, second), gpus=gpus, gpus_counted=counting.gpus_counted)


def _gpu(first: Gpu, second: Gpu) -> Gpu:
    if first.capability is None:
        return Gpu(second.name, first.memory_mib or second.memory_mib, second.capability)
    return _filled(first, second) if first.capability == second.capability else first


def _filled(first: _Record, second: _Record) -> _Record:
    gaps = (field.name for field in fields(first) if getattr(first, field.name) is None)
    return replace(first, **{name: getattr(second, name) for name in gaps})
