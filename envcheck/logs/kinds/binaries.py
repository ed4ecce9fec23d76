"""Faults of compiled code: a missing symbol, library or kernel, and a mapped file that gave way."""

import re
from collections.abc import Mapping

from envcheck.catalog.builds import build_of, torch_build
from envcheck.catalog.cuda import major
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.extensions import extensions, matching_remedies, rebuild_remedy
from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.logs.frames import package_at, package_named, packages_in
from envcheck.logs.kinds.releases import party
from envcheck.records.facts import Facts

_OF_TORCH = re.compile(r"_Z\w{0,4}?(?:3c10|4c10d|2at|5torch|6caffe2)|aoti_torch|torch_")
_MAPPED_FILES = {
    "datasets": "an Arrow file of the data set",
    "pyarrow": "an Arrow or Parquet file of the data set",
    "safetensors": "a file of weights",
    "numpy": "an array on the disk",
    "triton": "a kernel in Triton's cache",
}


def missing_symbol(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    path, symbol = groups["file"], groups["symbol"]
    file = path.rpartition("/")[2]
    owner = package_at(path) or next(iter(packages_in(error.frames)), None) or package_named(file)
    if owner == "nvidia" or file.startswith(("libtorch_", "libc10")):
        owner = "torch"
    if owner == "torch" or not _OF_TORCH.match(symbol):
        library = groups.get("library") or ("NCCL" if symbol.startswith("nccl") else "a library")
        why = (
            f"The copy of {library} that was loaded is older than {file} needs: one on LD_LIBRARY_PATH hides "
            "the environment's own, or a package for another CUDA overwrote it."
        )
        remedy = Remedy(
            f"unset LD_LIBRARY_PATH; if it still fails, reinstall {owner} with --force-reinstall."
        )
        return Fault(
            {"owner": party(owner, facts), "against": library, "why": why},
            key=owner,
            remedies=(remedy,),
        )
    why = (
        f"{file} wants an undefined symbol of torch's: it was compiled for another release, or for "
        "the other C++ ABI."
    )
    if "cxx11" in symbol:
        why += " The symbol is of the C++11 ABI (cxx11abiTRUE), which PyPI's torch uses from 2.7."
    elif re.search(r"[A-Za-z]E\w*Ss", symbol):
        why += " The symbol is of the old ABI (cxx11abiFALSE), which PyPI's torch left in 2.7."
    known = owner in facts.packages and facts.version("torch")
    remedies = (*(matching_remedies(facts, facts.packages[owner]) if known else ()), rebuild_remedy(owner))
    values = {"owner": party(owner, facts), "against": party("torch", facts), "why": why}
    return Fault(values, frozenset({owner, "torch"}), owner, remedies)


def other_runtime(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    """A CUDA library of one major version is missing, and torch brought another."""
    wanted, has = groups["major"], torch_build(facts).cuda
    if not has or str(major(has)) == wanted:
        return None
    builds = {
        each.name: build_of(facts, each.name).cuda for each in extensions(facts) if each.name != "torch"
    }
    suspects = [name for name in packages_in(error.frames) if name in builds][:1]
    suspects = suspects or [name for name, cuda in builds.items() if cuda and str(major(cuda)) == wanted]
    owner = " or ".join(party(name, facts) for name in suspects) or "A compiled package"
    values = {**groups, "owner": owner, "has": has, "it": " or ".join(suspects) or "the package that fails"}
    return Fault(values, frozenset({"torch", *suspects}))


def missing_kernel(_: Mapping[str, str], error: Error, facts: Facts) -> Fault:
    return Fault({"xformers": party("xformers", facts)}, frozenset({"xformers", "torch"}), "xformers")


def bus_error(_: Mapping[str, str], error: Error, facts: Facts) -> Fault:
    mapped = next((_MAPPED_FILES[name] for name in packages_in(error.frames) if name in _MAPPED_FILES), None)
    local = "keep the data and caches on a local disk with room, where no other job rewrites them."
    if mapped:
        why = f"It was reading {mapped}, which was cut short, replaced, or lost by a network file system."
        return Fault({"why": why}, remedies=(Remedy(f"Make or download that file again, and {local}"),))
    why = (
        "The log does not show which file. In a container it is most often shared memory that ran out; "
        "otherwise a data file, cache or library that was cut short or replaced while the run used it."
    )
    fix = f"If `df -h /dev/shm` is small, start the container with --shm-size=16g. Otherwise {local}"
    return Fault({"why": why}, remedies=(Remedy(fix),))
