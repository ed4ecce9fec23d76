"""What changed from one environment to another, and which change is behind each new finding."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.options import parts
from envcheck.catalog.rules import Rule
from envcheck.catalog.vocabulary import vocabulary
from envcheck.diagnose.differences import MACHINE_FACTS, differences, unmatched
from envcheck.diagnose.engine import report_of
from envcheck.diagnose.findings import reported
from envcheck.diagnose.judge import Hit, hits
from envcheck.diagnose.runs import reading_of
from envcheck.records.facts import Facts
from envcheck.records.findings import Change, Finding, Report, Unchecked, by_severity
from envcheck.records.plan import Edit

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
        kept = tuple(Edit(one.id, one.location, one.fix) for one in defaults)
        unknown = tuple(_uncompared(first, second, rules))
        left = tuple(one.id for one in unknown[:1])
        plans = tuple(replace(plan, edits=plan.edits + kept, left=plan.left + left) for plan in report.plans)
        findings = by_severity((*report.findings, *defaults, *unknown))
        report = replace(report, findings=findings, plans=plans)
    return replace(report, unchecked=unchecked, changes=tuple(changes), reading=reading_of(second))


def _uncompared(first: Facts, second: Facts, rules: Sequence[Rule]) -> Iterator[Finding]:
    for package, entry in parts(first.run)[-1:] if first.run else ():
        for side in (first, second) if first.version(package) != second.version(package) else ():
            if vocabulary(side, package, entry) is None or side.version(package) is None:
                release = f"{package} {side.version(package) or 'of an unknown version'}"
                yield from reported("defaults-unknown", rules, release=release)


def _mended_in_place(hit: Hit, facts: Facts) -> Hit:
    """Whoever moves a run wants the edit that suits the new stack, and not the way back."""
    own, of_rule = (
        tuple(remedy for remedy in remedies if not remedy.changes_packages)
        for remedies in (hit.fault.remedies, hit.rule.fixes)
    )
    if not (facts.run and hit.fault.location and (own or of_rule)) or hit.rule.id == "feature-not-installed":
        return hit
    return replace(hit, fault=replace(hit.fault, remedies=own), rule=replace(hit.rule, fixes=of_rule))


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
