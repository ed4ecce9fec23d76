"""Many nodes: each kind is diagnosed once, and the kinds are compared."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from envcheck.catalog.rules import Rule
from envcheck.diagnose.engine import diagnose
from envcheck.records.facts import Cluster, Facts, Machine
from envcheck.records.findings import Finding, Report, combined
from envcheck.variables import differs_by_node

_MOST_NODES_NAMED = 5


def diagnose_cluster(
    nodes: Mapping[str, Facts | str], complete: Callable[[Facts], Facts], rules: Sequence[Rule]
) -> Report:
    """Diagnose each kind of node once, and report where the kinds differ.

    `nodes` holds each node's facts, or the reason why it gave none. `complete` adds the run and the
    user's flags to a node's facts.
    """
    kinds = _kinds({name: facts for name, facts in nodes.items() if isinstance(facts, Facts)})
    silent = {name: why for name, why in nodes.items() if isinstance(why, str)}
    any_gpu = any(facts.machine.gpus for _, facts in kinds)
    reports = []
    where: dict[Finding, list[str]] = {}
    for names, facts in kinds:
        if any_gpu and facts.machine.vendor == "none":  # a head node, which does not train
            facts = replace(
                facts, machine=Machine(facts.machine.system, facts.machine.arch, facts.machine.glibc)
            )
        report = diagnose(complete(facts), rules)
        reports.append(report.with_scope(listed(names)) if len(kinds) > 1 else report)
        for finding in reports[-1].findings:
            where.setdefault(finding, []).extend(names)
    answered = len(nodes) - len(silent)
    located = tuple(
        replace(
            finding,
            detail=f"{finding.detail} On {'every node' if len(names) == answered else listed(names)}.",
        )
        for finding, names in where.items()
    )
    cluster_rules = [rule for rule in rules if rule.family == "cluster"]
    together = diagnose(Facts(cluster=Cluster(tuple(kinds), silent)), cluster_rules)
    merged = combined([Report(together.findings), replace(combined(reports), findings=located)])
    return replace(merged, nodes=len(nodes))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NODES_NAMED} more" if len(names) > _MOST_NODES_NAMED else ""
    return ", ".join(sorted(names)[:_MOST_NODES_NAMED]) + more


def _kinds(nodes: Mapping[str, Facts]) -> list[tuple[tuple[str, ...], Facts]]:
    """The nodes grouped by like facts, as their names and the facts of one. The largest group is first."""
    package_sets: dict[int, int] = {}
    distinct: list[object] = []
    kinds: dict[object, tuple[list[str], Facts]] = {}
    for name, facts in nodes.items():
        if id(facts.packages) not in package_sets:  # a folder's equal snapshots share one mapping
            if facts.packages not in distinct:
                distinct.append(facts.packages)
            package_sets[id(facts.packages)] = distinct.index(facts.packages)
        machine = facts.machine
        sizes = (machine.ram_mib, machine.ram_limit_mib, machine.shm_mib)
        key = (
            package_sets[id(facts.packages)],
            (facts.python, facts.python_error, facts.whole, facts.absent),
            replace(machine, ram_mib=None, ram_limit_mib=None, shm_mib=None),
            tuple(round(20 * math.log(size)) if size and size > 0 else None for size in sizes),  # steps of 5%
            frozenset(item for item in facts.variables.items() if not differs_by_node(item[0])),
        )
        kinds.setdefault(key, ([], facts))[0].append(name)
    return sorted(((tuple(names), facts) for names, facts in kinds.values()), key=lambda kind: -len(kind[0]))
