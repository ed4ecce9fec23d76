"""The machine that a lock is for."""

import re
from collections import Counter
from dataclasses import replace

from envcheck.catalog.builds import host_arch
from envcheck.errors import InputError
from envcheck.locking.request import Request
from envcheck.records.facts import Facts, Machine
from envcheck.secrets import redact
from envcheck.versions import minor, within

DEFAULT_PYTHON = "3.12"
# Those with the most wheels come first.
PYTHONS = (DEFAULT_PYTHON, "3.11", "3.10", "3.13", "3.14", "3.9", "3.8")
_OLDEST_MAINTAINED = "3.10"
# Ubuntu 22.04's, and no newer than that of the Dockerfile's base.
NEWEST_GLIBC = "2.35"
# uv names no platform between these.
_GLIBCS = ("2.17", "2.28", "2.31", "2.32", "2.33", "2.34", NEWEST_GLIBC)


def target_of(facts: Facts) -> Facts:
    """Only what decides which wheels run, with defaults for what is unknown."""
    machine = facts.machine
    if machine.vendor in ("amd", "ascend", "apple"):
        raise InputError(
            "lock resolves for Linux with an NVIDIA GPU or none, as PyPI has no other builds of torch; "
            "pass --gpu 8xH100 or --gpu none"
        )
    glibc = next((one for one in reversed(_GLIBCS) if within(machine.glibc, f">={one}") is not False), None)
    if glibc is None:
        raise InputError(f"no torch wheel runs on glibc {machine.glibc}; the oldest is {_GLIBCS[0]}")
    arch = host_arch(facts)
    if arch not in ("x86_64", "aarch64"):
        raise InputError(f"torch has no wheels for {arch}; pass --arch x86_64 or --arch aarch64")
    if within(facts.python, "<3.8"):
        raise InputError(
            f"no GRPO stack runs on Python {facts.python}; pass --python-version {DEFAULT_PYTHON}"
        )
    return Facts(
        python=".".join((facts.python or DEFAULT_PYTHON).split(".")[:2]),
        machine=replace(
            Machine(system="Linux", arch=arch, glibc=glibc),
            vendor=machine.vendor,
            gpus=machine.gpus,
            driver=machine.driver,
            cuda_compat=machine.cuda_compat,
        ),
    )


def python_for(request: Request, stated: str | None, at_hand: str | None) -> str:
    """As in `check`: a file's own Python outranks the one at hand, and --python-version outranks both."""
    named = {"--python-version": stated.strip()} if stated else request.pythons
    if len(set(named.values())) > 1:
        each = " and ".join(f"{file} has Python {python}" for file, python in named.items())
        raise InputError(f"{each}; choose one with --python-version")
    for source, python in named.items():
        if file := request.file_against(python):
            raise InputError(
                f"{file} requires Python {request.requires_python[file]}, but {source} gives {python}"
            )
        return python
    minors = (".".join(python.split(".")[:2]) for python in (at_hand, *PYTHONS) if python)
    if admitted := next((python for python in minors if not request.file_against(python)), None):
        return admitted
    each = " and ".join(f"{file} requires Python {one}" for file, one in request.requires_python.items())
    raise InputError(f"{each}, which leaves none that a GRPO stack runs on")


def pythons_for(request: Request, stated: str | None, at_hand: str | None) -> list[str]:
    """The Pythons to try in turn. There are several only for a repository whose files settle none."""
    first, repository = python_for(request, stated, at_hand), request.repository
    if stated or request.pythons or not (repository and request.names_a_folder):
        return [first]
    own = repository.python and minor(repository.python)
    # An instruction to use a Python that has reached its end is followed only if no other works.
    order = (_OLDEST_MAINTAINED if within(own, f"<{_OLDEST_MAINTAINED}") else own, first, *PYTHONS[:3], own)
    return [python for python in dict.fromkeys(order) if python and not request.file_against(python)]


def best_served(target: Facts) -> Facts:
    """The same GPUs and driver on the platform that has the most wheels."""
    machine = replace(target.machine, arch="x86_64", glibc=NEWEST_GLIBC)
    return replace(target, python=DEFAULT_PYTHON, machine=machine)


def uv_platform(target: Facts) -> str:
    return f"{target.machine.arch}-manylinux_{str(target.machine.glibc).replace('.', '_')}"


def gpus_in_words(target: Facts) -> str:
    counts = Counter(redact(gpu.name or "unknown GPU") for gpu in target.machine.gpus or ())
    return " + ".join(f"{count}x{name}" for name, count in counts.items()) or "no GPU"


def in_words(target: Facts) -> str:
    machine = target.machine
    driver = [f"driver {machine.driver or 'unknown'}"] if machine.gpus else []
    system = f"Linux {machine.arch}, glibc {machine.glibc} or later"
    return ", ".join([gpus_in_words(target), *driver, f"Python {target.python}", system])


def comment_on(target: Facts) -> str:
    """`in_words` for a file's comment. A GPU's name can come from a pasted listing, and must stay inside."""
    return re.sub(r"[^\w .,+()-]", "?", in_words(target), flags=re.ASCII)
