"""A job on several nodes whose driver saw only its own."""

from collections.abc import Mapping

from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.records.facts import Facts

_LOCAL_RAY = "Started a local Ray instance"
_MOST_GPUS_IN_A_NODE = 8


def missed_cluster(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    nodes = facts.run.get("nodes") if facts.run else None
    if nodes and isinstance(nodes.value, int):
        several = nodes.value > 1
    else:
        several = int(groups["wanted"]) > _MOST_GPUS_IN_A_NODE
    return Fault(groups) if several and any(_LOCAL_RAY in line for line in error.remarks) else None
