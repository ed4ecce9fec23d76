"""The changes that make an environment clean: a report's plan, and bolder steps where that leaves errors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.builds import torch_build
from envcheck.catalog.cuda import major
from envcheck.catalog.declared import declared
from envcheck.catalog.rules import Remedy, Rule
from envcheck.diagnose.fixes import fixes_for
from envcheck.diagnose.judge import Hit
from envcheck.diagnose.plan.attempt import Attempt
from envcheck.diagnose.plan.search import mend_all
from envcheck.records.facts import Facts
from envcheck.versions import canonical

_MOST_BOLD_STEPS = 4


def best_repair(start: Attempt, rules: Sequence[Rule]) -> Attempt:
    best = mend_all(start, rules)
    for _ in range(_MOST_BOLD_STEPS):
        bolder = min(_bold_steps(best, rules), key=lambda one: one.score, default=best)
        if bolder.score.faults >= best.score.faults:
            break
        best = mend_all(bolder.as_step_after(best), rules)
    return best


def changed(attempt: Attempt) -> list[str]:
    old, new = attempt.start.packages, attempt.facts.packages
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def twins(name: str, facts: Facts) -> list[str]:
    """NVIDIA's packages of one library for other CUDAs, which write the same files as this one."""
    library = re.fullmatch(r"(nvidia-.+-cu)\d+", name)
    return [other for other in facts.packages if library and other != name and other.startswith(library[1])]


def _bold_steps(attempt: Attempt, rules: Sequence[Rule]) -> Iterator[Attempt]:
    """Changes that no rule's fix names, for the most serious fault that has any."""
    for hit in attempt.faults:
        for remedies in (_either_side(hit), _removals(hit, attempt)):
            fault, rule = replace(hit.fault, remedies=tuple(remedies)), replace(hit.rule, fixes=())
            fixes = fixes_for(replace(hit, fault=fault, rule=rule), attempt.facts, rules, attempt.hits)
            if steps := [attempt.with_fix(fix) for fix in fixes if fix.remedy.changes_packages]:
                yield from steps
                return


def _either_side(hit: Hit) -> Iterator[Remedy]:
    """Another release of each package in an error.

    There is none where the first fix installs nothing: that fault lies in a setting, and another release
    would only hide it.
    """
    if hit.severity == "error" and (not hit.remedies or hit.remedies[0].install):
        # The index has flash-attn only as source.
        names = hit.fault.packages.intersection(index.packages()) - {"flash-attn"}
        yield from (Remedy(install=(name,)) for name in sorted(names))


def _removals(hit: Hit, attempt: Attempt) -> Iterator[Remedy]:
    """The last resort, for what training can do without."""
    facts = attempt.facts
    if hit.fault.key in _required(attempt.start) - _required(facts):  # only a replaced release needed it
        yield Remedy(uninstall=(hit.fault.key,))
    own = f"-cu{major(torch_build(facts).cuda or '')}"
    for name in sorted(hit.fault.packages & set(facts.packages)):
        if (name == "flash-attn" and not facts.has("verl")) or (
            twins(name, facts) and not name.endswith(own)
        ):
            yield Remedy(uninstall=(name,))


def _required(facts: Facts) -> set[str]:
    return {canonical(one.name) for package in facts.packages.values() for one in declared(package, facts)}
