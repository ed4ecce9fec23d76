"""What a log itself shows of the environment that wrote it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from envcheck.dumps import unsloth
from envcheck.dumps.merge import merge, with_gpus
from envcheck.logs.failures import Log
from envcheck.logs.frames import package_at, packages_in
from envcheck.records.facts import Facts, Gpu, Machine, Package
from envcheck.versions import parse_version

_VERSION = r"(\d+\.\d+[\w.+]*\w|\d+\.\d)"
_BANNERS = {
    "vllm": rf"(?:LLM engine \(v|vLLM API server version:? ){_VERSION}",
    "deepspeed": rf"DeepSpeed info: version={_VERSION}",
    "torch": rf"PyTorch \S+ with CUDA \S+ \(you have {_VERSION}\)|PyTorch version {_VERSION} available",
}
_GPU = re.compile(
    r"Found GPU\d+ (.{3,60}?) which is of|Your (.{3,60}?) GPU has compute|^(.{3,60}?) with CUDA capability"
    r"|Found (.{3,60}?) which is too old"
)
_CAPACITY = re.compile(r"total capac\w+ of (\d{1,4}\.\d+) GiB|; (\d{1,4}\.\d+) GiB total capacity")
_PYTHON = re.compile(r"/python(3\.\d{1,2})/")
_SITE = re.compile(r"(.*[/\\](?:site|dist)-packages)[/\\]")
_USED_A_GPU = re.compile(r"cuda:\d|NCCL|CUDA out of memory|CUDA error|GPU blocks")


def shown_by(log: Log) -> Facts:
    text = _text(log)
    packages = {name: Package(name, version) for name, version in _versions(text)}
    for failure in log.failures:
        for name in packages_in(failure.frames):
            packages.setdefault(name, Package(name, None))
    pythons = {found[1] for path in _paths(log) if package_at(path) and (found := _PYTHON.search(path))}
    own = Facts(packages, python=pythons.pop() if len(pythons) == 1 else None, machine=_machine(text))
    return merge([unsloth.read(log.opening), own])


def wrote(facts: Facts, log: Log) -> bool:
    """Whether this live environment can be the one that the log came from."""
    sites = {Path(found[1]).resolve() for path in _paths(log) if (found := _SITE.match(path))}
    own = {Path(folder).resolve() for folder in facts.site.sys_path} if facts.site else set()
    shown = shown_by(log).packages.values()
    if any(_differ(package.version, facts.version(package.name)) for package in shown):
        return False
    return bool(sites & own) if sites else bool(facts.has("torch"))


def with_evidence(facts: Facts, log: Log) -> Facts:
    """The log was written by the run, so where it disagrees with the facts, it is right."""
    shown = shown_by(log)
    packages = dict(facts.packages)
    for name, package in shown.packages.items():
        known = facts.version(name)
        if name not in packages or (package.version and (known is None or _differ(package.version, known))):
            packages[name] = package
    machine = facts.machine
    # Logs are read on a cluster's login node, which shares the environment and has no GPU.
    if facts.site and machine.vendor == "none" and _USED_A_GPU.search(_text(log)):
        machine = Machine(machine.system, machine.arch, machine.glibc)
    if machine.gpus is None and shown.machine.gpus:
        seen = shown.machine
        machine = replace(machine, vendor=seen.vendor, gpus=seen.gpus, gpus_counted=seen.gpus_counted)
    python = facts.python or shown.python
    return replace(
        facts, packages=packages, absent=facts.absent - set(packages), python=python, machine=machine
    )


def _text(log: Log) -> str:
    messages = (line for failure in log.failures[:50] for error in failure.errors for line in error.message)
    return "\n".join([*log.other_lines, *messages])


def _paths(log: Log) -> set[str]:
    return {frame.path for failure in log.failures for frame in failure.frames}


def _versions(text: str) -> Iterator[tuple[str, str]]:
    for name, banner in _BANNERS.items():
        versions = {found[found.lastindex or 0] for found in re.finditer(banner, text)}
        if len(versions) == 1 and parse_version(version := versions.pop()):
            yield name, version


def _machine(text: str) -> Machine:
    lines = (line for line in text.split("\n") if "capability" in line or "too old" in line)
    if named := next(filter(None, map(_GPU.search, lines)), None):
        return with_gpus([named[named.lastindex or 0]], counted=False)
    if "CUDA out of memory" in text and (size := _CAPACITY.search(text)):
        gpu = Gpu(None, round(float(size[1] or size[2]) * 1024))
        return Machine(vendor="nvidia", gpus=(gpu,), gpus_counted=False)
    return Machine()


def _differ(one: str | None, other: str | None) -> bool:
    first, second = parse_version(one), parse_version(other)
    return bool(first and second and parse_version(first.public) != parse_version(second.public))
