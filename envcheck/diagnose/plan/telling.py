"""A plan as the report tells it: the record, and a fix for each finding that agrees with it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from envcheck.catalog.rules import Rule
from envcheck.diagnose import fixes, wording
from envcheck.diagnose.judge import Hit, Identity
from envcheck.diagnose.plan.attempt import Attempt, unchanged
from envcheck.diagnose.plan.search import mend_all
from envcheck.diagnose.project import overstepped
from envcheck.records.facts import Facts
from envcheck.records.plan import Edit, FixPlan, Move

_NOT_NEEDED = "This needs no change for this run, and the other fixes settle the versions."
_NOT_WITH_THE_REST = (
    "No change that envcheck knows mends this together with the rest. `envcheck lock` resolves a whole stack."
)


def plan_for(
    to_report: Sequence[Hit], facts: Facts, rules: Sequence[Rule], all_hits: Sequence[Hit]
) -> tuple[list[str], FixPlan | None, Facts]:
    """The fix for each of `to_report`, the plan, and the stack that it leaves. Notes alone get no plan.

    `all_hits` is all that `rules` find in `facts`. The plan leaves alone those that are not reported.
    """
    start = unchanged(facts, all_hits)
    leave = {hit.identity for hit in start.faults} - {hit.identity for hit in to_report}
    if facts.prediction:
        from envcheck.diagnose.plan.requirements import mend_requirements  # `doctor` never needs it

        done = mend_requirements(start, rules, leave)
    else:
        done = mend_all(start, rules, leave)
    told = _Telling(facts, done, rules, to_report, leave)
    texts = [told.fix(hit) for hit in to_report]
    return texts, told.plan() if any(hit.severity != "note" for hit in to_report) else None, done.facts


@dataclass
class _Telling:
    facts: Facts
    done: Attempt
    rules: Sequence[Rule]
    reported: Sequence[Hit]
    leave: Collection[Identity]
    # The fixes outside the plan that have been given so far, by package.
    beside: dict[str, str] = field(default_factory=dict)

    def plan(self) -> FixPlan:
        done, edits = self.done, self._edits()
        names = {*done.specs, *done.removed}
        remarks = [f"{name}: {text}." for name, text in done.remarks.items() if name in names]
        cleared = {identity[0] for step in done.steps for identity in step.clears - done.known}
        if not self.facts.packages and cleared:
            remarks.append(
                f"Once the pins agree, other faults show, which it mends too: {', '.join(sorted(cleared))}."
            )
        outside = overstepped(self.facts, done.facts)
        if pins := [own.text for own in outside if own.is_pin]:
            remarks.append(f"It replaces {', '.join(pins)}.")
        if ranges := [own.text for own in outside if not own.is_pin]:
            remarks.append(f"It goes against {', '.join(ranges)}: no fix was found within that.")
        left = (hit for hit in done.faults if hit.identity not in edits and hit.identity not in self.leave)
        lines = self.facts.prediction.requirements if self.facts.prediction else ()
        return FixPlan(
            command=self._command(names) or None,
            install=tuple(done.specs.values()),
            uninstall=tuple(sorted(done.removed)),
            moves=tuple(self._moves()),
            edits=tuple(dict.fromkeys(edits.values())),
            remarks=tuple(remarks),
            left=tuple(dict.fromkeys(hit.rule.id for hit in left)),
            scope=next((line.location.file for line in lines if line.location), None),
        )

    def fix(self, hit: Hit) -> str:
        if edit := self._edits().get(hit.identity):
            return edit.text
        remaining = next((one for one in self.done.hits if one.identity == hit.identity), None)
        if remaining and (remaining.severity != "note" or hit.severity == "note"):
            return self._beside_the_plan(remaining)
        if hit.fault.instead:
            (name,) = hit.fault.packages
            text, planned = hit.remedies[0].text, self.done.specs.get(name, hit.fault.instead)
            if planned != hit.fault.instead and text.startswith("Did you mean"):
                return (
                    f"Require {planned}. What you may have meant, {hit.fault.instead}, has other faults here."
                )
            return text.replace(hit.fault.instead, planned)
        return self._part_of_the_plan(hit)

    def _edits(self) -> dict[Identity, Edit]:
        """In the words that suit the packages as the plan leaves them."""
        done = self.done
        remaining = [hit for hit in done.faults if hit.identity not in self.leave]
        # A release that happens to let a script's own mistake pass does not mend it.
        own = [
            hit
            for hit in self.reported
            if fixes.walks_imports(hit.rule) and hit.fault.location and hit.severity != "note"
            if not any(remedy.changes_packages for remedy in hit.remedies)
        ]
        return {
            hit.identity: Edit(hit.rule.id, hit.fault.location, text)
            for hit in (*own, *remaining)
            if done.can_be_mended_by_hand(hit) and (text := fixes.words_for(hit, done.facts))
        }

    def _part_of_the_plan(self, hit: Hit) -> str:
        """The step that clears the fault, with each step that shares a package with it."""
        done = self.done
        steps = [step for step in done.steps if hit.identity in step.clears][-1:]
        steps = steps or [step for step in done.steps if step.names & hit.fault.packages] or list(done.steps)
        for step in steps:
            steps += [other for other in done.steps if other not in steps and other.names & step.names]
        everything = {*done.specs, *done.removed}
        in_steps = {name for step in steps for name in step.names}
        # Where a step was found needless, the rest of the plan does its work.
        names = everything & in_steps if in_steps & done.chosen or in_steps & done.removed else everything
        remarks = [text for name, text in done.remarks.items() if name in names]
        # The command leaves out what its own packages pin, and so may not name the one at fault.
        implied = hit.fault.packages - everything - {"torch"}
        if "torch" not in names and any(step.moves_torch for step in steps):
            implied |= {"torch"}
        for name in sorted(implied):
            old, new = self.facts.version(name), done.facts.version(name)
            if old and new and old != new:
                remarks.append(f"moves {name} to {new}")
        remarks += (
            f"goes against {own.text}"
            for own in overstepped(self.facts, done.facts)
            if own.name in names and not own.is_pin
        )
        brought = {identity for step in steps for identity in step.brings}
        remarks += (
            f"and at {edit.location}: {edit.text}" if edit.location else f"and: {edit.text}"
            for identity, edit in self._edits().items()
            if identity in brought
        )
        return wording.remarked(self._command(names), remarks)

    def _beside_the_plan(self, hit: Hit) -> str:
        """For a note, or a fault that the plan leaves. It never names a second version of a package."""
        done = self.done
        fix = fixes.best_fix(hit, done.facts, self.rules, done.hits)
        named = {**self.beside, **done.specs}
        if fix and any(named.get(name, spec) != spec for name, spec in fix.specs.items()):
            return _NOT_NEEDED if hit.severity == "note" else _NOT_WITH_THE_REST
        self.beside |= fix.specs if fix else {}
        return fixes.describe(fix, self.facts)

    def _command(self, names: Collection[str]) -> str:
        specs = [spec for name, spec in self.done.specs.items() if name in names]
        return wording.commands(sorted(self.done.removed.intersection(names)), specs, self.facts)

    def _moves(self) -> Iterator[Move]:
        before, after = self.facts, self.done.facts
        # With pins that conflict there is no stack to start from, and every package would be listed.
        names = {*before.packages, *after.packages} if before.packages else set(self.done.specs)
        for name in sorted(names):
            if before.version(name) != after.version(name):
                yield Move(name, before.version(name), after.version(name))
