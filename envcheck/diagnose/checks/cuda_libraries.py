"""The CUDA libraries that torch loads, where a listing shows that it will get the wrong copy."""

import re
from collections.abc import Iterator

from envcheck.catalog.builds import torch_build
from envcheck.catalog.cuda import major
from envcheck.diagnose import rule_facts, wording
from envcheck.diagnose.outcome import Fault
from envcheck.records.facts import Facts
from envcheck.versions import within

_TOOLKIT = re.compile(r"/cuda(?:-(1[2-9]\.\d+)[\d.]*|-1[2-9])?/(?:lib64|targets/[\w-]+/lib)/?$")


def two_nccls(facts: Facts) -> Iterator[Fault]:
    cuda = torch_build(facts).cuda
    own = f"nvidia-nccl-cu{major(cuda or '')}"
    version = facts.version(own)
    if version is None or facts.machine.cuda_works or _was_linked(facts):
        return
    for name in facts.packages:
        # A newer NCCL has every symbol of an older one.
        if name.startswith("nvidia-nccl-cu") and within(facts.version(name), f"<{version.partition('+')[0]}"):
            remove = wording.command("uninstall", (name,), facts)
            restore = wording.command(
                "install", (f"{own}=={version}", "--no-deps", "--force-reinstall"), facts
            )
            values = {"own": f"{own} {version}", "other": f"{name} {facts.version(name)}"}
            yield Fault({**values, "command": f"{remove} && {restore}"}, frozenset({own, name}))


def nvjitlink_shadowed(facts: Facts) -> Iterator[Fault]:
    cuda, path = torch_build(facts).cuda, rule_facts.read(facts, "env.LD_LIBRARY_PATH")
    # A listing made in the user's shell says nothing of a path that the launch script sets later.
    in_script = path.location is not None
    if cuda and (in_script or not (facts.machine.cuda_works or _was_linked(facts))):
        yield from _toolkit_in_front(facts, "nvjitlink", f">=12,<{cuda}")


def cublas_shadowed(facts: Facts) -> Iterator[Fault]:
    """Every symbol resolves and CUDA starts, so neither the link proof nor a listing rules this out."""
    cuda = torch_build(facts).cuda
    # Only PyTorch's wheels bring a cuBLAS of their own; a container's torch uses the toolkit's.
    if cuda and "." in cuda and "nv" not in str(facts.version("torch")):
        yield from _toolkit_in_front(facts, "cublas", f"=={major(cuda)}.*,!={cuda}")


def _toolkit_in_front(facts: Facts, library: str, toolkits: str) -> Iterator[Fault]:
    """The first toolkit on LD_LIBRARY_PATH, if it is one of `toolkits` and precedes torch's `library`."""
    path = rule_facts.read(facts, "env.LD_LIBRARY_PATH")
    for folder in str(path.value).split(":"):
        if library in folder:
            return
        if found := _TOOLKIT.search(folder):
            toolkit = found[1] or facts.machine.nvcc
            if within(toolkit, toolkits):
                yield Fault(
                    {"folder": folder, "toolkit": toolkit},
                    frozenset({"torch"}),
                    location=path.location,
                    severity=None if found[1] else "warning",
                )
            return


def _was_linked(facts: Facts) -> bool:
    """Whether torch's own files were read, in which case the link proof has the answer."""
    return "torch" in facts.packages and facts.packages["torch"].linkage is not None
