"""A symbol that the dynamic loader did not find, or a kernel that an extension did not load."""

import re
from collections.abc import Mapping

from envcheck.catalog.rules import Remedy
from envcheck.diagnose.extensions import matching_remedies, rebuild_remedy
from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.logs.frames import package_at, package_named, packages_in
from envcheck.logs.kinds.releases import party
from envcheck.records.facts import Facts

_OF_TORCH = re.compile(r"_Z\w{0,4}?(?:3c10|4c10d|2at|5torch|6caffe2)|aoti_torch|torch_")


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


def missing_kernel(_: Mapping[str, str], error: Error, facts: Facts) -> Fault:
    return Fault({"xformers": party("xformers", facts)}, frozenset({"xformers", "torch"}), "xformers")
