"""Put together what the interpreter, the installed packages and the machine each tell."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from envcheck.probe import interpreter
from envcheck.probe.binaries import with_binaries
from envcheck.probe.child import Answer
from envcheck.probe.distributions import Distribution, main_installer, read_distributions
from envcheck.probe.gpus import read_gpus, start_nvml, with_nvml_answer
from envcheck.probe.host import read_host
from envcheck.records.facts import Facts, Site
from envcheck.variables import bears_on_training, is_private


def probe(python: Path) -> Facts:
    """All the facts of the environment that `python` belongs to, and of this machine."""
    with start_probe(python) as facts:
        return facts()


@contextmanager
def start_probe(python: Path) -> Iterator[Callable[[], Facts]]:
    """Yields a function that gives `probe`'s facts. The interpreter and the driver are asked meanwhile."""
    with start_nvml() as nvml_answer, interpreter.start_inspection(python) as inspected:
        yield lambda: _facts(python, inspected(), nvml_answer)


def _facts(python: Path, found: interpreter.Interpreter, nvml_answer: Callable[[], Answer]) -> Facts:
    distributions = read_distributions(found.sys_path)
    machine = with_nvml_answer(replace(read_host(), glibc=found.glibc), nvml_answer())
    facts = Facts(
        python=found.version,
        machine=machine,
        packages={name: distribution.package for name, distribution in distributions.items()},
        whole=True,
        python_error=found.error,
        installer=_installer(found.prefix, distributions),
        variables={name: value for name, value in sorted(os.environ.items()) if bears_on_training(name)},
        variables_whole=True,
        site=Site(
            executable=str(python),
            sys_path=found.sys_path,
            metadata={name: str(distribution.metadata) for name, distribution in distributions.items()},
            active=interpreter.is_active(python),
            variables={name: value for name, value in os.environ.items() if not is_private(name)},
        ),
    )
    return with_binaries(facts, os.environ)


def probe_machine(python: interpreter.Interpreter) -> Facts:
    return Facts(python=python.version, machine=read_gpus(replace(read_host(), glibc=python.glibc)))


def _installer(prefix: Path, distributions: dict[str, Distribution]) -> Literal["pip", "uv", "conda"]:
    if main_installer(distributions.values()) == "uv" or "pip" not in distributions:
        return "uv"
    return "conda" if (prefix / "conda-meta").is_dir() else "pip"
