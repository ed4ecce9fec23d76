"""The options that commands share, turned into facts and rules."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from envcheck.catalog.hardware import needs_arm_host, parse_gpus
from envcheck.catalog.rules import Rule, bundled_rules
from envcheck.errors import InputError
from envcheck.project_config import ProjectConfig, find_project_config
from envcheck.records.facts import Facts, Machine
from envcheck.text import read_stdin, read_text

StrPath = str | os.PathLike[str]

_ARCHES = {"x86_64": "x86_64", "amd64": "x86_64", "x64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


def silent(_: str) -> None:
    """The default for a command's `progress`."""


def collect(python: StrPath | None, dump: StrPath | None) -> Facts:
    if dump is None:
        from envcheck.probe import probe
        from envcheck.probe.interpreter import find_python

        return probe(find_python(python))
    if python is not None:
        raise InputError("--python and --from each name the environment; pass only one")
    from envcheck.dumps import read_listing
    from envcheck.dumps.snapshot import find_snapshot

    name, text = ("standard input", read_stdin()) if dump == "-" else (str(dump), read_text(Path(dump)))
    return find_snapshot(text, name) or read_listing(text, name)


def collect_machine(python: StrPath | None, dump: StrPath | None) -> Facts:
    """The machine and its Python, whatever is installed there."""
    if dump is not None:
        found = collect(python, dump)
        return Facts(python=found.python, machine=found.machine)
    from envcheck.probe import probe_machine
    from envcheck.probe.interpreter import find_python, inspect

    return probe_machine(inspect(find_python(python)))


def with_target(
    facts: Facts,
    *,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
) -> Facts:
    """What the user states replaces what was found, and whatever was seen of the thing replaced."""
    machine = facts.machine
    if gpu is not None:
        machine = _with_gpus(machine, gpu)
    if driver is not None:
        driver = _shaped("--driver", driver, r"\d{3}(\.\d+){0,2}", "535.104.05")
        if driver != machine.driver and (machine.driver or machine.driver_state):
            machine = _without_driver(machine)
        vendor = machine.vendor if machine.vendor not in (None, "none") or gpu else "nvidia"
        machine = replace(machine, driver=driver, vendor=vendor, gpus=machine.gpus or (() if gpu else None))
    if glibc is not None:
        machine = replace(machine, glibc=_shaped("--glibc", glibc, r"2\.\d{1,2}", "2.31"))
    if arch is not None:
        if arch.lower() not in _ARCHES:
            raise InputError(f"--arch takes x86_64 or aarch64, not {arch!r}")
        machine = replace(machine, arch=_ARCHES[arch.lower()])
    python = facts.python
    if python_version is not None:
        stated = _shaped("--python-version", python_version, r"3\.\d{1,2}(\.\d{1,2})?", "3.11")
        python = python if python and python.startswith(f"{stated}.") else stated
    return replace(facts, machine=machine, python=python)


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


def _shaped(flag: str, value: str, pattern: str, example: str) -> str:
    if not re.fullmatch(pattern, value.strip(), re.ASCII):
        raise InputError(f"{flag} takes a version such as {example}, not {value!r}")
    return value.strip()


def rule_named(rule_id: str, among: Iterable[Rule], where: str = "") -> Rule:
    by_id = {rule.id: rule for rule in among}
    if rule_id not in by_id:
        near = get_close_matches(rule_id, by_id, n=1)
        hint = f"did you mean {near[0]}?" if near else "`envcheck rules list` names them all"
        raise InputError(f"{where}there is no rule {rule_id!r}; {hint}")
    return by_id[rule_id]


def known_rules(folders: Iterable[StrPath]) -> Sequence[Rule]:
    """The bundled rules, those in `folders`, and those that the project's settings name."""
    return _known(folders, find_project_config(Path.cwd()))


def chosen_rules(ignore: Iterable[str], folders: Iterable[StrPath]) -> Sequence[Rule]:
    config = find_project_config(Path.cwd())
    known = _known(folders, config)
    ignored = {rule_named(rule_id, known).id for rule_id in _listed(ignore)}
    ignored |= {rule_named(rule_id, known, f"{config.file}: ignore: ").id for rule_id in config.ignore}
    return [rule for rule in known if rule.id not in ignored]


def _known(folders: Iterable[StrPath], config: ProjectConfig) -> Sequence[Rule]:
    own = [*config.rules, *map(Path, _listed(folders))]
    if not own:
        return bundled_rules()
    from envcheck.diagnose.own_rules import with_own_rules

    return with_own_rules(bundled_rules(), own)


def _listed(values: Iterable[StrPath]) -> list[str]:
    """A caller of the API may pass one where a list is meant."""
    return [os.fspath(one) for one in ([values] if isinstance(values, str | os.PathLike) else values)]
