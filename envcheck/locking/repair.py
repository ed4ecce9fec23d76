"""The fewest changes that make an environment clean. Each is applied to the facts and diagnosed."""

import heapq
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from envcheck.catalog import index
from envcheck.catalog.builds import torch_build
from envcheck.catalog.cuda import major
from envcheck.catalog.frameworks import leading_packages
from envcheck.catalog.rules import Remedy, Rule
from envcheck.diagnose.fixes import Fix, fixes_for
from envcheck.diagnose.judge import Hit, hits, root_causes
from envcheck.locking.unrunnable import summary_of
from envcheck.records.facts import Facts

_MOST_STEPS = 16


@dataclass(frozen=True)
class RepairCandidate:
    before: Facts
    after: Facts
    hits: Sequence[Hit]
    specs: Mapping[str, str] = field(default_factory=dict)  # what to ask the installer for, by package
    reasons: Mapping[str, str] = field(default_factory=dict)

    @property
    def faults(self) -> list[Hit]:
        return [hit for hit in root_causes(self.hits) if hit.severity != "note"]

    @property
    def changed(self) -> list[str]:
        old, new = self.before.packages, self.after.packages
        return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))

    @property
    def fault_counts(self) -> tuple[int, int]:
        """Errors, then errors and warnings together. Lower is better."""
        return sum(hit.severity == "error" for hit in self.faults), len(self.faults)

    @property
    def size(self) -> tuple[bool, int]:
        """A change of torch outweighs all others: it is gigabytes, and compiled extensions must follow."""
        return "torch" in self.changed, len(self.changed)


def unchanged(facts: Facts, rules: Sequence[Rule]) -> RepairCandidate:
    return RepairCandidate(facts, facts, hits(rules, facts))


def best_repair(start: RepairCandidate, rules: Sequence[Rule]) -> RepairCandidate:
    """Search for the repair that leaves the fewest faults and, among those, changes the least."""
    best = start
    # A mere warning is no reason to move a trainer that has no part in it.
    at_fault = {name for hit in start.faults for name in hit.fault.packages}
    fixed = set() if start.fault_counts[0] else set(leading_packages()) - at_fault
    numbers = count()
    queue = [(start.fault_counts, start.size, next(numbers), start)]
    seen = {_identity(start)}
    for _ in range(_MOST_STEPS):
        if not queue:
            break
        *_, candidate = heapq.heappop(queue)
        if not best.faults and (candidate.size[0], candidate.size[1] + 1) >= best.size:
            continue
        for step in _steps(candidate, rules, fixed):
            if _identity(step) not in seen:
                seen.add(_identity(step))
                heapq.heappush(queue, (step.fault_counts, step.size, next(numbers), step))
                best = min(best, step, key=lambda one: (one.fault_counts, one.size))
    return _trimmed(best, rules)


def _identity(candidate: RepairCandidate) -> frozenset[object]:
    return frozenset((name, candidate.after.packages.get(name)) for name in candidate.changed)


def _steps(
    candidate: RepairCandidate, rules: Sequence[Rule], fixed: Collection[str]
) -> Iterator[RepairCandidate]:
    """Every way to mend the most serious fault that a change of packages can mend."""
    for hit in candidate.faults:
        for remedies in (_either_side(hit), _removals(hit, candidate.after)):
            widened = replace(hit, fault=replace(hit.fault, remedies=(*hit.fault.remedies, *remedies)))
            fixes = [
                fix
                for fix in fixes_for(widened, candidate.after, rules, candidate.hits)
                if fix.after is not candidate.after
                and all(fix.after.version(name) == candidate.after.version(name) for name in fixed)
            ]
            if fixes:
                yield from (_applied(candidate, fix, hit, rules) for fix in fixes)
                return


def _either_side(hit: Hit) -> Iterator[Remedy]:
    """Another release of each package at fault.

    There is none where the rule's fixes install nothing: that fault lies in a setting, and another
    release would only hide it.
    """
    if hit.remedies and not any(remedy.install for remedy in hit.remedies):
        return
    for name in sorted(hit.fault.packages.intersection(index.packages())):
        # The index has flash-attn only as source.
        if name != "flash-attn" and (name != "torch" or hit.severity == "error"):
            yield Remedy(install=(name,))


def _removals(hit: Hit, facts: Facts) -> Iterator[Remedy]:
    """The last resort, for what training can do without."""
    own = f"-cu{major(torch_build(facts).cuda or '')}"
    for name in sorted(hit.fault.packages & set(facts.packages)):
        if (name == "flash-attn" and not facts.has("verl")) or (
            twins(name, facts) and not name.endswith(own)
        ):
            yield Remedy(uninstall=(name,))


def twins(name: str, facts: Facts) -> list[str]:
    """NVIDIA's packages of one library for other CUDAs, which write the same files as this one."""
    library = re.fullmatch(r"(nvidia-.+-cu)\d+", name)
    return [other for other in facts.packages if library and other != name and other.startswith(library[1])]


def _applied(candidate: RepairCandidate, fix: Fix, hit: Hit, rules: Sequence[Rule]) -> RepairCandidate:
    old, new = candidate.after.packages, fix.after.packages
    # An earlier step's pin has to give way if this one moves that package again.
    specs = {name: spec for name, spec in candidate.specs.items() if old.get(name) == new.get(name)}
    specs.update(fix.specs)
    at_fault = [name for name in (*fix.specs, *fix.remedy.uninstall) if name in hit.fault.packages]
    mended = at_fault or list(fix.specs)
    reasons = dict.fromkeys(mended[:1], summary_of(hit, candidate.after))
    reasons.update(candidate.reasons)
    return RepairCandidate(candidate.before, fix.after, hits(rules, fix.after), specs, reasons)


def _trimmed(candidate: RepairCandidate, rules: Sequence[Rule]) -> RepairCandidate:
    """Without the changes that a later one made needless."""
    if len(candidate.reasons) <= 1:
        return candidate
    for name in list(candidate.specs):
        if name in candidate.before.packages:
            after = replace(
                candidate.after, packages={**candidate.after.packages, name: candidate.before.packages[name]}
            )
            specs = {other: spec for other, spec in candidate.specs.items() if other != name}
            smaller = replace(candidate, after=after, hits=hits(rules, after), specs=specs)
            if {hit.identity for hit in smaller.hits} <= {hit.identity for hit in candidate.hits}:
                candidate = smaller
    return candidate
