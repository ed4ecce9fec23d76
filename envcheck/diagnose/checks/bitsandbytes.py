"""bitsandbytes ships one library for each CUDA, and loads the one named after torch's."""

from collections.abc import Iterator

from envcheck.catalog import index
from envcheck.catalog.builds import host_arch, torch_build
from envcheck.catalog.cuda import major
from envcheck.catalog.features import version_has
from envcheck.diagnose import rule_facts
from envcheck.diagnose.extensions import is_published
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts


def no_library(facts: Facts) -> Iterator[Fault | Unknown]:
    package, cuda = facts.packages["bitsandbytes"], torch_build(facts).cuda
    measured = is_published(facts, package) and host_arch(facts) == "x86_64"
    shipped = index.load("bitsandbytes", "bitsandbytes").get(package.version) if measured else None
    if not shipped:
        yield Unknown("the libraries in this bitsandbytes", "python -m bitsandbytes")
    elif cuda is None or "." not in cuda:
        yield rule_facts.unknown("build.cuda")
    elif not _serves(package.version, shipped, cuda):
        yield Fault({"shipped": ", ".join(shipped)}, frozenset({"bitsandbytes", "torch"}))


def _serves(version: str | None, shipped: list[str], cuda: str) -> bool:
    if version_has(version, "bitsandbytes.falls_back_within_cuda_major"):
        return major(cuda) in map(major, shipped)
    return cuda in shipped
