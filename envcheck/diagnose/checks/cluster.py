"""The nodes of a cluster against each other."""

from collections import defaultdict
from collections.abc import Iterator

from envcheck.catalog import index
from envcheck.diagnose.cluster import listed
from envcheck.diagnose.differences import differences, same_size
from envcheck.diagnose.outcome import Fault
from envcheck.records.facts import Cluster, Facts
from envcheck.records.findings import Change

_SHOWN = 8
_OF_A_GPU_NODE = ("gpu", "driver", "nvcc", "ram", "shm")


def odd_nodes(facts: Facts) -> Iterator[Fault]:
    kinds = (facts.cluster or Cluster()).kinds
    # Nodes with GPUs are the norm, however many heads and CPU workers there are.
    usual = next((node for _, node in kinds if node.machine.gpus), kinds[0][1] if kinds else Facts())
    odd: dict[tuple[Change, ...], list[str]] = defaultdict(list)
    for names, node in kinds:
        head = usual.machine.gpus and node.machine.vendor == "none"
        changes = (one for one in differences(usual, node) if not (head and one.name in _OF_A_GPU_NODE))
        odd[tuple(sorted(changes, key=lambda one: not _matters(one)))] += names
    alike = odd.pop((), [])
    for found, names_found in odd.items():
        shown = [f"{one.name} is {one.after}, not {one.before}" for one in found[:_SHOWN]]
        if len(found) > _SHOWN:
            shown.append(f"and {len(found) - _SHOWN} more")
        values = {
            "nodes": listed(names_found),
            "verb": "differs" if len(names_found) == 1 else "differ",
            "usual": alike[0] if len(alike) == 1 else f"the {len(alike)} nodes like {min(alike)}",
            "what": found[0].name,
            "differences": "; ".join(shown),
        }
        yield Fault(values, key=names_found[0], severity=None if _matters(found[0]) else "note")


def without_gpus(facts: Facts) -> Iterator[Fault]:
    kinds = (facts.cluster or Cluster()).kinds
    sizes = [node.machine.ram_mib or 0 for _, node in kinds if node.machine.gpus]
    by_likeness: dict[bool, list[str]] = defaultdict(list)
    for names, node in kinds:
        if sizes and node.machine.vendor == "none":
            ram = node.machine.ram_mib
            by_likeness[any(ram and same_size(ram, size) for size in sizes)] += names
    for like_a_worker, found in by_likeness.items():
        guess = (
            "It has as much RAM as a GPU node, so it may be one that lost its GPUs."
            if like_a_worker
            else "It is taken for a head or a CPU worker."
        )
        values = {"nodes": listed(found), "guess": guess}
        yield Fault(values, key=found[0], severity=None if like_a_worker else "note")


def silent_nodes(facts: Facts) -> Iterator[Fault]:
    by_reason = defaultdict(list)
    for name, why in (facts.cluster or Cluster()).silent.items():
        by_reason[why].append(name)
    for why, names in by_reason.items():
        yield Fault({"nodes": listed(names), "why": why}, key=why)


def _matters(change: Change) -> bool:
    """Ranks must agree on these. A notebook server or a larger disk on one node does no harm."""
    starts = ("NCCL_", "TORCH_NCCL_", "VLLM_", "GLOO_", "nvidia-nccl")
    machine = ("gpu", "driver", "python", "torch-cuda", "arch")
    return change.name in machine or change.name in index.packages() or change.name.startswith(starts)
