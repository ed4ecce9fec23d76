"""The one change to recommend: each candidate is applied to the facts, which are judged again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from packaging.requirements import Requirement

from envcheck.catalog.rules import Remedy, Rule
from envcheck.diagnose import after_install, wording
from envcheck.diagnose.judge import Hit, hits, root_causes
from envcheck.diagnose.runs import with_other_run
from envcheck.records.facts import Facts
from envcheck.records.findings import SEVERITIES
from envcheck.versions import canonical

# For each remedy: how many releases are tried against the fault's own rule, and how many against all rules.
_RELEASES_TRIED = 80
_RELEASES_JUDGED = 10


class Cost(NamedTuple):
    """What speaks against a fix, the worst first, so that the least is the best."""

    brings_error: bool
    moves_torch: bool
    brings_anything: bool


@dataclass(frozen=True)
class Fix:
    remedy: Remedy
    after: Facts
    specs: Mapping[str, str] = field(default_factory=dict)
    brings: tuple[Hit, ...] = ()  # errors and warnings that were not there before
    moves_torch: bool = False

    @property
    def cost(self) -> Cost:
        return Cost(any(hit.severity == "error" for hit in self.brings), self.moves_torch, bool(self.brings))


def fixes_for(hit: Hit, facts: Facts, rules: Sequence[Rule], before: Sequence[Hit]) -> Iterator[Fix]:
    """For each of the hit's remedies that can remove it, in their order, the best way to apply it.

    `before` is what `rules` find in `facts`. A fix is blamed only for faults that are new, or more serious.
    """
    known = {(other.identity, rank) for other in before for rank in range(other.rank, len(SEVERITIES))}
    obstacles: dict[str, Rule] = {}  # the rules that earlier candidates ran into

    def judged(fix: Fix, by: Iterable[Rule]) -> Fix:
        found = root_causes(hits(by, fix.after))
        new = (other for other in found if (other.identity, other.rank) not in known)
        return replace(fix, brings=tuple(other for other in new if other.severity != "note"))

    for remedy in _filled(hit, facts):
        if not (remedy.install or remedy.uninstall):
            yield Fix(remedy, facts)
            continue
        best: Fix | None = None
        curing = (fix for fix in _applications(remedy, facts) if _cures(hit, fix.after))
        for candidate in islice(curing, _RELEASES_JUDGED):
            # Neighbouring releases mostly fail alike, and these few rules are far quicker to judge than all.
            if best and any(judged(candidate, [rule]).cost >= best.cost for rule in obstacles.values()):
                continue
            fix = judged(candidate, rules)
            if best is None or fix.cost < best.cost:
                best = fix
            if not fix.brings:
                break
            obstacles |= {other.rule.id: other.rule for other in fix.brings if not other.rule.gives_way_to}
        if best:
            yield best


def best_fix(hit: Hit, facts: Facts, rules: Sequence[Rule], before: Sequence[Hit]) -> Fix | None:
    """The cheapest of `fixes_for`, or None if no remedy removes the fault."""
    tried: list[Fix] = []
    for fix in fixes_for(hit, facts, rules, before):
        # Advice in words cannot be checked, so it does not displace a change that works.
        if fix.after is facts and any(not other.cost.brings_error for other in tried):
            continue
        tried.append(fix)
        if not any(fix.cost):
            break
    return min(tried, key=lambda fix: fix.cost, default=None)


def describe(fix: Fix | None, facts: Facts) -> str:
    if fix is None:
        return "No single change that envcheck knows mends this. `envcheck lock` resolves a stack that works."
    commands = []
    if fix.remedy.uninstall:
        commands.append(wording.command("uninstall", fix.remedy.uninstall, facts))
    if fix.specs:
        commands.append(wording.command("install", fix.specs.values(), facts))
    remarks = [fix.remedy.text] if fix.remedy.text else []
    if not commands:
        return remarks[0]
    if fix.moves_torch and "torch" not in fix.specs:
        remarks.append(f"moves torch to {fix.after.version('torch')}")
    if errors := [hit.rule.id for hit in fix.brings if hit.severity == "error"]:
        remarks.append(f"not enough alone: it leads to {errors[0]}; `envcheck lock` resolves a whole stack")
    return " && ".join(commands) + (f"   # {'; '.join(remarks)}" if remarks else "")


def _filled(hit: Hit, facts: Facts) -> Iterator[Remedy]:
    yield from hit.fault.remedies
    its_facts = with_other_run(facts, hit.other_run)

    def fill(template: str) -> str:
        return " ".join(wording.fill(template, hit.fault.values, its_facts).split())

    for fix in hit.rule.fixes:
        yield Remedy(fill(fix.text), tuple(map(fill, fix.install)), tuple(map(fill, fix.uninstall)))


def _applications(remedy: Remedy, facts: Facts) -> Iterator[Fix]:
    """The first package runs through its releases, nearest first; any others take their nearest."""
    base = after_install.uninstall(facts, remedy.uninstall)
    if not remedy.install:
        yield Fix(remedy, base)
        return
    requirements = [Requirement(spec) for spec in remedy.install]
    choices = [after_install.nearest_versions(requirement, facts) for requirement in requirements]
    if not all(choices):
        return
    name = canonical(requirements[0].name)
    for version in choices[0][:_RELEASES_TRIED]:
        if len(requirements) == 1 and version and version == base.version(name) and not requirements[0].url:
            continue  # the installer would do nothing
        versions = [version, *(others[0] for others in choices[1:])]
        if done := after_install.install(base, zip(requirements, versions, strict=True)):
            moved = facts.version("torch") not in (None, done.facts.version("torch"))
            yield Fix(remedy, done.facts, done.specs, moves_torch=moved)


def _cures(hit: Hit, after: Facts) -> bool:
    return all(other.identity != hit.identity for other in hits([hit.rule], after))
