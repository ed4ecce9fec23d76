"""A plan in the making: the changes so far, the stack that they leave, and how good that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement

from envcheck.catalog.frameworks import framework_named
from envcheck.diagnose.fixes import Fix
from envcheck.diagnose.judge import Hit, Identity, root_causes
from envcheck.diagnose.project import overstepped
from envcheck.records.facts import Facts
from envcheck.versions import canonical, parse_version

_UNMET = "unmet-requirement"


class Score(NamedTuple):
    """What speaks against a plan, the worst first, so that the least is the best."""

    errors: int  # for which nothing is known but a change of packages
    ranges_left: int  # of the project's own
    errors_by_hand: int
    warnings: int
    new_edits: int  # changes to the user's files that only the new packages call for
    pins_changed: int
    older_trainer: bool  # by a major release, which is another experiment
    moves_torch: bool

    @property
    def faults(self) -> tuple[int, ...]:
        return self[:4]


@dataclass(frozen=True)
class Step:
    """The packages that were changed for one fault, and for the faults which that brought."""

    names: frozenset[str]
    clears: frozenset[Identity]
    brings: frozenset[Identity]
    moves_torch: bool


@dataclass(frozen=True, eq=False)
class Attempt:
    start: Facts
    known: frozenset[Identity]  # the faults that are there with no change
    facts: Facts
    hits: Sequence[Hit]
    specs: Mapping[str, str] = field(default_factory=dict)  # what to ask the installer for, by package
    chosen: frozenset[str] = frozenset()  # those of them that a remedy names; the rest are dependencies
    removed: frozenset[str] = frozenset()
    remarks: Mapping[str, str] = field(default_factory=dict)  # a remedy's own words, by package
    steps: tuple[Step, ...] = ()
    ranges: Mapping[str, str] = field(default_factory=dict)  # that the remedies so far asked for, by package

    @cached_property
    def faults(self) -> list[Hit]:
        return [hit for hit in root_causes(self.hits) if hit.severity != "note"]

    @cached_property
    def identities(self) -> frozenset[Identity]:
        return frozenset(hit.identity for hit in self.hits if hit.severity != "note")

    @cached_property
    def score(self) -> Score:
        errors = [hit for hit in self.hits if self._stops_the_run(hit)]
        by_hand = [hit for hit in errors if self.can_be_mended_by_hand(hit)]
        warnings = [hit for hit in self.hits if hit.severity == "warning" and hit not in errors]
        new_edits = [hit for hit in (*errors, *warnings) if self.is_new_edit(hit)]
        outside = overstepped(self.start, self.facts)
        return Score(
            errors=len(errors) - len(by_hand),
            ranges_left=sum(not own.is_pin for own in outside),
            errors_by_hand=sum(hit not in new_edits for hit in by_hand),
            warnings=sum(hit not in new_edits for hit in warnings),
            new_edits=len(new_edits),
            pins_changed=sum(own.is_pin for own in outside),
            older_trainer=self._has_older_trainer(),
            moves_torch=self.start.version("torch") not in (None, self.facts.version("torch")),
        )

    def can_be_mended_by_hand(self, hit: Hit) -> bool:
        """A proof can only say where a script breaks, so the plan must not rely on that."""
        vague = hit.rule.evidence == "proof" and hit.identity not in self.known
        return not vague and any(not remedy.changes_packages for remedy in hit.remedies)

    def with_fix(self, fix: Fix) -> "Attempt":
        old, new = self.facts.packages, fix.after.packages
        # An earlier pin has to give way if this fix moves that package again.
        specs = {name: spec for name, spec in self.specs.items() if old.get(name) == new.get(name)}
        specs |= fix.specs
        asked = [Requirement(spec) for spec in fix.remedy.install if "==" not in spec]
        gone = frozenset(map(canonical, fix.remedy.uninstall))
        named = [*list(fix.specs)[: len(fix.remedy.install)], *gone]
        return replace(
            self,
            facts=fix.after,
            hits=fix.found,
            specs=specs,
            chosen=self.chosen.union(named).intersection(specs),
            removed=(self.removed | gone).difference(new),
            ranges={
                **self.ranges,
                **{canonical(one.name): str(one.specifier) for one in asked if one.specifier},
            },
            remarks={**self.remarks, named[0]: fix.remedy.text} if fix.remedy.text else self.remarks,
        )

    def as_step_after(self, earlier: "Attempt") -> "Attempt":
        """With all that has changed since `earlier` noted as one step."""
        changed = {name for name, spec in self.specs.items() if earlier.specs.get(name) != spec}
        step = Step(
            frozenset(changed) | (self.removed - earlier.removed),
            earlier.identities - self.identities,
            self.identities - earlier.identities,
            self.facts.version("torch") != earlier.facts.version("torch"),
        )
        return replace(self, steps=(*earlier.steps, step))

    def followed_by(self, later: "Attempt") -> "Attempt":
        """Both as one, where `later` started from the stack that this one leaves."""
        return replace(
            self,
            facts=later.facts,
            hits=later.hits,
            specs={
                name: spec
                for name, spec in {**self.specs, **later.specs}.items()
                if name not in later.removed
            },
            chosen=self.chosen | later.chosen,
            removed=self.removed | later.removed,
            remarks={**self.remarks, **later.remarks},
            steps=self.steps + later.steps,
        )

    def _has_older_trainer(self) -> bool:
        framework = framework_named(self.start.run.framework) if self.start.run else None
        if framework is None:
            return False
        old, new = (
            parse_version(facts.version(framework.distribution)) for facts in (self.start, self.facts)
        )
        return bool(old and new and new.major < old.major)

    def _stops_the_run(self, hit: Hit) -> bool:
        """An environment can live with a broken requirement. An installer refuses to make one."""
        is_new = self.start.prediction is not None and hit.identity not in self.known
        refused = hit.rule.id == _UNMET and (is_new or hit.fault.key in self.specs)
        return hit.severity == "error" or refused

    def is_new_edit(self, hit: Hit) -> bool:
        in_a_file = self.start.run is not None and hit.fault.location is not None
        return in_a_file and hit.identity not in self.known and self.can_be_mended_by_hand(hit)


def unchanged(facts: Facts, found: Sequence[Hit]) -> Attempt:
    known = frozenset(hit.identity for hit in found if hit.severity != "note")
    return Attempt(facts, known, facts, found)
