"""What changed from one environment to another, and which change is behind each new finding."""

from collections.abc import Sequence
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.rules import Rule
from envcheck.diagnose.differences import MACHINE_FACTS, differences, unmatched
from envcheck.diagnose.engine import report_of
from envcheck.diagnose.judge import Hit, hits
from envcheck.diagnose.runs import reading_of
from envcheck.records.facts import Facts
from envcheck.records.findings import Change, Report, Unchecked, by_severity

_MACHINE_FIELDS = {
    "gpu": ("vendor", "gpus"),
    "driver": ("driver", "driver_cuda", "driver_state", "cuda_works"),
    "nvcc": ("nvcc", "cuda_home"),
    "glibc": ("glibc",),
    "arch": ("arch",),
    "ram": ("ram_mib", "ram_limit_mib"),
    "shm": ("shm_mib",),
}


def regression(first: Facts, second: Facts, rules: Sequence[Rule]) -> Report:
    known = {(hit.identity, hit.severity) for hit in hits(rules, first)}
    found = [_mended_in_place(hit, second) for hit in hits(rules, second)]
    new = [hit for hit in found if (hit.identity, hit.severity) not in known]
    faults = [hit for hit in new if hit.severity != "note"]
    changes = [
        replace(one, suspect=_is_suspect(one, first, second, faults)) for one in differences(first, second)
    ]
    changes.sort(
        key=lambda one: (not one.suspect, not _bears_on_training(one.name), one.name.startswith("nvidia-"))
    )
    unchecked = tuple(
        Unchecked("diff", f"the {name} version on both sides", "compare snapshots, or whole listings")
        for name in unmatched(first, second)
    )
    report = report_of(new, second, rules, found)
    if first.run:
        from envcheck.diagnose.move.warning import changed_defaults

        defaults = changed_defaults(first, second, rules)
        report = replace(report, findings=by_severity((*report.findings, *defaults)))
    return replace(report, unchecked=unchecked, changes=tuple(changes), reading=reading_of(second))


def _mended_in_place(hit: Hit, facts: Facts) -> Hit:
    """Whoever moves a run wants the edit that suits the new stack, and not the way back."""
    by_hand = tuple(remedy for remedy in hit.remedies if not remedy.changes_packages)
    if not (facts.run and hit.fault.location and by_hand):
        return hit
    return replace(hit, fault=replace(hit.fault, remedies=by_hand), rule=replace(hit.rule, fixes=()))


def _is_suspect(change: Change, first: Facts, second: Facts, faults: Sequence[Hit]) -> bool:
    """Whether a new fault is about this package, or goes away when this one change is undone."""
    if not (faults and _bears_on_training(change.name)):
        return False
    name = "torch" if change.name == "torch-cuda" else change.name
    if any(name in hit.fault.packages for hit in faults):
        return True
    if name in _MACHINE_FIELDS:
        earlier = {field: getattr(first.machine, field) for field in _MACHINE_FIELDS[name]}
        undone = replace(second, machine=replace(second.machine, **earlier))
    elif name == "python":
        undone = replace(second, python=first.python)
    elif name.isupper():
        variables = {key: value for key, value in second.variables.items() if key != name}
        if name in first.variables:
            variables[name] = first.variables[name]
        undone = replace(second, variables=variables)
    else:
        return False
    left = {hit.identity for hit in hits({hit.rule.id: hit.rule for hit in faults}.values(), undone)}
    return any(hit.identity not in left for hit in faults)


def _bears_on_training(name: str) -> bool:
    return name in MACHINE_FACTS or name in index.packages() or name.isupper() or name.startswith("nvidia-")
