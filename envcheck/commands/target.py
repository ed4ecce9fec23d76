"""The machine that the user will train on, where it differs from the one that was inspected."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from envcheck.catalog.hardware import needs_arm_host, parse_gpus
from envcheck.errors import InputError
from envcheck.project_config import find_project_config
from envcheck.records.facts import Facts, Machine

_ARCHES = {"x86_64": "x86_64", "amd64": "x86_64", "x64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


@dataclass(frozen=True)
class StatedTarget:
    """The target flags, as typed. None leaves that fact as it was found."""

    gpu: str | None = None
    driver: str | None = None
    python_version: str | None = None
    glibc: str | None = None
    arch: str | None = None
    machine: str | None = None  # a name in envcheck.toml, which `completed` turns into the others


def completed(stated: StatedTarget, found: Facts) -> StatedTarget:
    """With what the flags leave open taken from the named machine, or from the project's usual one."""
    here = found.machine
    lacks_gpu = stated.gpu is None and not (here.gpus or here.hidden_gpus) and here.vendor in (None, "none")
    config = find_project_config(Path.cwd())
    name = config.machine if stated.machine is None and lacks_gpu else stated.machine
    if name is None:
        return stated
    if name not in config.machines:
        known = (
            f"{config.file} has {', '.join(config.machines)}"
            if config.machines
            else "no envcheck.toml names any"
        )
        raise InputError(f"there is no machine {name!r}; {known}")
    of_machine = StatedTarget(**config.machines[name])
    try:
        with_target(Facts(), of_machine)
    except InputError as error:
        raise InputError(f"{config.file}: in [machines.{name}], {error}") from error
    given = {key: value for key, value in vars(stated).items() if value is not None}
    return replace(of_machine, **{**given, "machine": None})


def on_machine(facts: Facts, stated: StatedTarget) -> Facts:
    """An installed environment on the stated machine. It keeps its Python, unless a flag names another."""
    whole = completed(stated, facts)
    if facts.site:
        facts = without_this_host(facts, whole)
    return with_target(facts, replace(whole, python_version=stated.python_version) if facts.python else whole)


def without_this_host(facts: Facts, stated: StatedTarget) -> Facts:
    """If other GPUs are named than those found here, this host's toolkit and memory say nothing."""
    here = facts.machine
    named = parse_gpus(stated.gpu)[1] if stated.gpu else ()
    if not named or {gpu.capability for gpu in named} == {gpu.capability for gpu in here.gpus or ()}:
        return facts
    machine = replace(here, ram_mib=None, ram_limit_mib=None, shm_mib=None)
    prefix = Path(facts.site.executable).parents[1] if facts.site else None
    if not (prefix and here.cuda_home and Path(here.cuda_home).is_relative_to(prefix)):
        machine = replace(machine, nvcc=None, cuda_home=None)  # one inside the environment goes with it
    return replace(facts, machine=machine, host_is_unseen=True)


def with_target(facts: Facts, stated: StatedTarget) -> Facts:
    """Put the stated facts in place of those found, and drop what was observed of a replaced driver."""
    machine, python = facts.machine, facts.python
    if stated.gpu is not None:
        machine = _with_gpus(machine, stated.gpu)
    if stated.driver is not None:
        machine = _with_driver(machine, stated.driver, gpus_stated=stated.gpu is not None)
    if stated.glibc is not None:
        machine = replace(machine, glibc=_version("--glibc", stated.glibc, r"2\.\d{1,2}", "2.31"))
    if stated.arch is not None:
        if stated.arch.lower() not in _ARCHES:
            raise InputError(f"--arch takes x86_64 or aarch64, not {stated.arch!r}")
        machine = replace(machine, arch=_ARCHES[stated.arch.lower()])
    if stated.python_version is not None:
        version = _version("--python-version", stated.python_version, r"3\.\d{1,2}(\.\d{1,2})?", "3.11")
        # If 3.11 is stated and 3.11.9 was found, the one found says more.
        if not (python and python.startswith(f"{version}.")):
            python = version
    return replace(facts, machine=machine, python=python)


def _with_driver(machine: Machine, driver: str, *, gpus_stated: bool) -> Machine:
    driver = _version("--driver", driver, r"\d{3}(\.\d+){0,2}", "535.104.05")
    if driver != machine.driver and (machine.driver or machine.driver_state):
        machine = _without_driver(machine)
    if not gpus_stated:
        # Whoever names a driver has an NVIDIA GPU. If none was found here, its model is unknown.
        vendor = "nvidia" if machine.vendor in (None, "none") else machine.vendor
        machine = replace(machine, vendor=vendor, gpus=machine.gpus or None)
    return replace(machine, driver=driver)


def _with_gpus(machine: Machine, gpu: str) -> Machine:
    vendor, gpus = parse_gpus(gpu)
    if machine.vendor not in (None, vendor) or machine.driver_state not in (None, "ok"):
        machine = _without_driver(machine)
    if needs_arm_host(gpus):
        machine = replace(machine, arch="aarch64")
    return replace(machine, vendor=vendor, gpus=gpus, gpus_counted=True, hidden_gpus=0)


def _without_driver(machine: Machine) -> Machine:
    return replace(
        machine,
        driver=None,
        driver_cuda=None,
        driver_state=None,
        driver_error=None,
        cuda_compat=None,
        cuda_works=None,
    )


def _version(flag: str, value: str, pattern: str, example: str) -> str:
    if not re.fullmatch(pattern, value.strip(), re.ASCII):
        raise InputError(f"{flag} takes a version such as {example}, not {value!r}")
    return value.strip()
