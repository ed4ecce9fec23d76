"""The ways to mend one fault: each candidate is applied to the facts, which are judged again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, tee
from typing import NamedTuple

from packaging.requirements import Requirement

from envcheck.catalog.rules import Remedy, Rule
from envcheck.diagnose import after_install, wording
from envcheck.diagnose.after_install import NO_RANGES, Ranges
from envcheck.diagnose.judge import Hit, hits, root_causes
from envcheck.diagnose.option_edits import respelt
from envcheck.diagnose.project import OwnRequirement, overstepped
from envcheck.diagnose.runs import with_other_run
from envcheck.records.facts import Facts
from envcheck.records.findings import SEVERITIES
from envcheck.versions import canonical, parse_version, within

# For each remedy: how many releases are tried against the fault's own rule, how many against all
# the quick rules, and for how many the imports are walked.
_RELEASES_TRIED = 80
_RELEASES_JUDGED = 10
_RELEASES_WALKED = 8


class Cost(NamedTuple):
    """What speaks against a fix, the worst first, so that the least is the best."""

    brings_error: bool
    leaves_range: bool  # of the project's own
    changes_pin: bool
    moves_torch: bool
    brings_anything: bool


@dataclass(frozen=True)
class Fix:
    remedy: Remedy
    after: Facts
    specs: Mapping[str, str] = field(default_factory=dict)
    found: tuple[Hit, ...] = ()  # all that the rules find afterwards
    brings: tuple[Hit, ...] = ()  # errors and warnings that were not there before
    moves_torch: bool = False
    oversteps: tuple[OwnRequirement, ...] = ()

    @property
    def cost(self) -> Cost:
        return Cost(
            any(hit.severity == "error" for hit in self.brings),
            any(not own.is_pin for own in self.oversteps),
            any(own.is_pin for own in self.oversteps),
            self.moves_torch,
            bool(self.brings),
        )


def fixes_for(
    hit: Hit, facts: Facts, rules: Sequence[Rule], before: Sequence[Hit], ranges: Ranges = NO_RANGES
) -> Iterator[Fix]:
    """For each of the hit's remedies that can remove it, in their order, the best way to apply it.

    `before` is what `rules` find in `facts`. A fix is blamed only for faults that are new, or more serious.
    `ranges` are what earlier fixes need, and are kept where they can be.
    """
    search = _ReleaseSearch(hit, facts, rules, before, ranges)
    for remedy in remedies_of(hit, facts):
        if not remedy.changes_packages:
            yield Fix(remedy, facts)
        elif best := search.best(remedy):
            yield best


def walks_imports(rule: Rule) -> bool:
    """These rules share one walk through the packages' source, which takes longer than all the others."""
    return (rule.check or "").startswith("imports.") and rule.check != "imports.torch_disabled"


class _ReleaseSearch:
    """Releases are sifted by the quick rules, and only the most promising is walked."""

    def __init__(
        self, hit: Hit, facts: Facts, rules: Sequence[Rule], before: Sequence[Hit], ranges: Ranges
    ) -> None:
        self.hit, self.facts, self.ranges = hit, facts, ranges
        self.quick = [rule for rule in rules if not walks_imports(rule)]
        self.slow = list(filter(walks_imports, rules))
        self.known = {(one.identity, rank) for one in before for rank in range(one.rank, len(SEVERITIES))}
        self.obstacles: dict[str, Rule] = {}  # the rules that earlier candidates ran into

    def best(self, remedy: Remedy) -> Fix | None:
        name = canonical(Requirement(remedy.install[0]).name) if remedy.install else ""
        walked: list[tuple[Fix, list[Hit]]] = []  # each with what the walk holds against it
        best: Fix | None = None
        for candidates in tee(_applications(remedy, self.facts, self.ranges), _RELEASES_WALKED):
            untried = (
                fix
                for fix in candidates
                if not any(self._fails_alike(name, fix, *earlier) for earlier in walked)
            )
            sifted = self._cheapest(untried)
            if sifted is None or (best and sifted.cost >= best.cost):
                break
            fix = self._judged(sifted, self.slow)
            remains = [one for one in fix.found if one.identity == self.hit.identity]
            if not remains and (best is None or fix.cost < best.cost):
                best = fix
            against = remains + [one for one in fix.brings if walks_imports(one.rule)]
            if not against:
                break
            walked.append((fix, remains or against))
        return best

    def _cheapest(self, candidates: Iterable[Fix]) -> Fix | None:
        best: Fix | None = None
        curing = (fix for fix in candidates if walks_imports(self.hit.rule) or _cures(self.hit, fix.after))
        for candidate in islice(curing, _RELEASES_JUDGED):
            # Neighbouring releases mostly fail alike, and these few rules are far quicker to judge than all.
            obstacles = self.obstacles.values()
            if best and any(self._judged(candidate, [rule]).cost >= best.cost for rule in obstacles):
                continue
            fix = self._judged(candidate, self.quick)
            if best is None or fix.cost < best.cost:
                best = fix
            if not fix.brings:
                break
            self.obstacles |= {one.rule.id: one.rule for one in fix.brings}
        return best

    def _judged(self, fix: Fix, by: Iterable[Rule]) -> Fix:
        found = (*fix.found, *hits(by, fix.after))
        new = (one for one in root_causes(found) if (one.identity, one.rank) not in self.known)
        return replace(fix, found=found, brings=tuple(one for one in new if one.severity != "note"))

    def _fails_alike(self, name: str, fix: Fix, walked: Fix, against: Sequence[Hit]) -> bool:
        """Whether a walk of `fix` would find what that of `walked` did.

        A failure's remedies name the nearest release without it, so those in between need no walk.
        """
        now, was, version = (
            parse_version(facts.version(name)) for facts in (self.facts, walked.after, fix.after)
        )
        if version == was or not (now and was and version):
            return version == was
        if (version > now) != (was > now) or (version > was) != (was > now):
            return False  # it does not lie beyond the release that was walked
        onward = f"{name}{'>' if was > now else '<'}"
        for hit in against:
            specs = (spec for remedy in hit.fault.remedies for spec in remedy.install)
            bounds = [spec.removeprefix(name) for spec in specs if spec.startswith(onward)]
            if name in hit.fault.packages and not any(within(str(version), each) for each in bounds):
                return True
        return False


def best_fix(hit: Hit, facts: Facts, rules: Sequence[Rule], before: Sequence[Hit]) -> Fix | None:
    """The cheapest of `fixes_for`, or None if no remedy removes the fault."""
    tried: list[Fix] = []
    for fix in fixes_for(hit, facts, rules, before):
        # Advice in words cannot be checked, so it does not displace a change that works.
        if fix.after is facts and any(not (one.cost.brings_error or one.cost.leaves_range) for one in tried):
            continue
        tried.append(fix)
        if not any(fix.cost):
            break
    return min(tried, key=lambda fix: fix.cost, default=None)


def describe(fix: Fix | None, facts: Facts) -> str:
    if fix is None:
        return "No single change that envcheck knows mends this. `envcheck lock` resolves a stack that works."
    if not fix.remedy.changes_packages:
        return fix.remedy.text
    remarks = [fix.remedy.text] if fix.remedy.text else []
    if fix.moves_torch and "torch" not in fix.specs:
        remarks.append(f"moves torch to {fix.after.version('torch')}")
    remarks += (f"goes against {own.text}" for own in fix.oversteps if not own.is_pin)
    if errors := [hit.rule.id for hit in fix.brings if hit.severity == "error"]:
        remarks.append(f"not enough alone: it leads to {errors[0]}; `envcheck lock` resolves a whole stack")
    return wording.remarked(wording.commands(fix.remedy.uninstall, fix.specs.values(), facts), remarks)


def words_for(hit: Hit, facts: Facts) -> str | None:
    """The first of the hit's remedies that is made by hand."""
    return next((one.text for one in remedies_of(hit, facts) if not one.changes_packages), None)


def remedies_of(hit: Hit, facts: Facts) -> Iterator[Remedy]:
    """The hit's remedies, best first, with their fields filled."""
    facts = with_other_run(facts, hit.other_run)
    yield from hit.fault.remedies

    def fill(template: str) -> str:
        return " ".join(wording.fill(template, hit.fault.values, facts).split())

    for fix in hit.rule.fixes:
        text = fill(fix.text) if fix.changes_packages else respelt(fill(fix.text), facts)
        yield Remedy(text, tuple(map(fill, fix.install)), tuple(map(fill, fix.uninstall)))


def _applications(remedy: Remedy, facts: Facts, ranges: Ranges) -> Iterator[Fix]:
    """The first package runs through its releases, nearest first; any others take their nearest.

    Releases that leave one of the project's own ranges, or undo an earlier fix, come last.
    """
    base = after_install.uninstall(facts, remedy.uninstall)
    if not remedy.install:
        yield Fix(remedy, base, oversteps=overstepped(facts, base))
        return
    requirements = [Requirement(spec) for spec in remedy.install]
    choices = [after_install.nearest_versions(requirement, facts) for requirement in requirements]
    if not all(choices):
        return
    name = canonical(requirements[0].name)
    outside = []
    for version in choices[0][:_RELEASES_TRIED]:
        if len(requirements) == 1 and version and version == base.version(name) and not requirements[0].url:
            continue  # the installer would do nothing
        versions = [version, *(others[0] for others in choices[1:])]
        if done := after_install.install(base, zip(requirements, versions, strict=True), ranges):
            moved = facts.version("torch") not in (None, done.facts.version("torch"))
            fix = Fix(
                remedy, done.facts, done.specs, moves_torch=moved, oversteps=overstepped(facts, done.facts)
            )
            undoes = any(
                within(done.facts.version(each), ranges[each]) is False
                for each in ranges.keys() & done.specs.keys()
            )
            if fix.cost.leaves_range or undoes:
                outside.append(fix)
            else:
                yield fix
    yield from outside


def _cures(hit: Hit, after: Facts) -> bool:
    return all(other.identity != hit.identity for other in hits([hit.rule], after))
