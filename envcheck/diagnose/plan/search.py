"""The search for a plan. Faults are mended in turn, each on the stack that the earlier ones left."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from packaging.requirements import Requirement

from envcheck.catalog.rules import Remedy, Rule
from envcheck.diagnose import after_install
from envcheck.diagnose.fixes import Fix, fixes_for, remedies_of, walks_imports
from envcheck.diagnose.judge import Hit, Identity, hits
from envcheck.diagnose.plan.attempt import Attempt
from envcheck.versions import canonical

_MOST_FAULTS = 40
# Where every fix brings faults of its own, how many of them are followed up, at each depth.
_FOLLOWED = (3, 2, 1)


def mend_all(attempt: Attempt, rules: Sequence[Rule], leave: Collection[Identity] = ()) -> Attempt:
    """The best plan that was found, going on from `attempt`. It makes no change for the faults in `leave`."""
    quick = [rule for rule in rules if not walks_imports(rule)]
    # Most faults need no walk of the imports to mend, so one walk after all of them is usually enough.
    start = replace(attempt, hits=[hit for hit in attempt.hits if not walks_imports(hit.rule)])
    explained = attempt.identities - {hit.identity for hit in attempt.faults}
    hasty = _mend_in_turn(start, quick, {*leave, *explained})
    if hasty is not start:
        hasty = _trimmed(hasty, quick)
        walked = hits(filter(walks_imports, rules), hasty.facts)
        # What the quick rules could not mend stays so.
        settled = {hit.identity for hit in hasty.faults} - explained
        done = _mend_in_turn(replace(hasty, hits=[*hasty.hits, *walked]), rules, {*leave, *settled})
        if not any(walks_imports(hit.rule) for hit in _new_faults(done, attempt)):
            return done if done.steps == hasty.steps else _trimmed(done, rules)
    done = _mend_in_turn(attempt, rules, leave)
    return attempt if done is attempt else _trimmed(done, rules)


def _mend_in_turn(attempt: Attempt, rules: Sequence[Rule], leave: Collection[Identity]) -> Attempt:
    tried = set(leave)
    for _ in range(_MOST_FAULTS):
        hit = next((hit for hit in attempt.faults if hit.identity not in tried), None)
        if hit is None:
            break
        tried.add(hit.identity)
        if (mended := _mended(attempt, hit, rules, _FOLLOWED)) is not attempt:
            attempt = mended.as_step_after(attempt)
    return attempt


def _mended(attempt: Attempt, hit: Hit, rules: Sequence[Rule], followed: Sequence[int]) -> Attempt:
    """`attempt` itself if no change of packages improves on it, or the first remedy is to be made by hand."""
    if not hit.remedies or not hit.remedies[0].changes_packages:
        return attempt
    best = attempt
    if followed == _FOLLOWED and (shared := _with_shared_remedy(hit, attempt)):
        best = _best_of(attempt, shared, rules, followed[1:])
        if best is not attempt and not _new_faults(best, attempt) and not _costs_more(best, attempt):
            return best
    return min(_best_of(attempt, hit, rules, followed), best, key=lambda one: one.score)


def _best_of(attempt: Attempt, hit: Hit, rules: Sequence[Rule], followed: Sequence[int]) -> Attempt:
    best = attempt
    troubled: list[Attempt] = []
    for fix in _package_fixes(attempt, hit, rules):
        tried = attempt.with_fix(fix)
        best = min(best, tried, key=lambda one: one.score)
        if _new_faults(tried, attempt):
            troubled.append(tried)
        elif best is tried and not _costs_more(tried, attempt):
            return best
    if not followed or (best not in (attempt, *troubled) and not _oversteps(best, attempt)):
        return best
    for tried in sorted(troubled, key=lambda one: one.score)[: followed[0]]:
        for identity in [new.identity for new in _new_faults(tried, attempt)]:
            if new := next((one for one in tried.faults if one.identity == identity), None):
                tried = _mended(tried, new, rules, followed[1:])
        if hit.identity not in tried.identities:
            best = min(best, tried, key=lambda one: one.score)
        if best is tried and not _new_faults(tried, attempt):
            break
    return best


def _with_shared_remedy(hit: Hit, attempt: Attempt) -> Hit | None:
    """The hit with one remedy only: the range of one package that also meets the most other faults' remedies.

    Taken one at a time, each fault would move another package, where one older transformers mends them all.
    """
    ranges = [_ranges(other, attempt) for other in attempt.faults if other.identity != hit.identity]
    best, most = None, 0
    for name, wanted in _ranges(hit, attempt).items():
        met = 0
        for other in (each[name] for each in ranges if name in each):
            narrower = Requirement(f"{name}{wanted.specifier & other.specifier}")
            if after_install.nearest_versions(narrower, attempt.facts):
                wanted, met = narrower, met + 1
        if met > most:
            best, most = wanted, met
    if best is None:
        return None
    fault = replace(hit.fault, remedies=(Remedy(install=(str(best),)),))
    return replace(hit, fault=fault, rule=replace(hit.rule, fixes=()))


def _ranges(hit: Hit, attempt: Attempt) -> dict[str, Requirement]:
    """For each package that would mend the hit by moving alone, the first range that is offered for it."""
    ranges: dict[str, Requirement] = {}
    for remedy in takewhile(lambda one: one.changes_packages, remedies_of(hit, attempt.facts)):
        if len(remedy.install) == 1 and not (remedy.text or remedy.uninstall or "==" in remedy.install[0]):
            wanted = Requirement(remedy.install[0])
            if wanted.specifier and not wanted.extras:
                ranges.setdefault(canonical(wanted.name), wanted)
    return ranges


def _package_fixes(attempt: Attempt, hit: Hit, rules: Sequence[Rule]) -> Iterator[Fix]:
    return (
        fix
        for fix in fixes_for(hit, attempt.facts, rules, attempt.hits, attempt.ranges)
        if fix.remedy.changes_packages
    )


def _new_faults(tried: Attempt, earlier: Attempt) -> list[Hit]:
    return [hit for hit in tried.faults if hit.identity not in earlier.identities]


def _oversteps(tried: Attempt, earlier: Attempt) -> bool:
    return bool(tried.score.ranges_left) or tried.score.pins_changed > earlier.score.pins_changed


def _costs_more(tried: Attempt, earlier: Attempt) -> bool:
    """Whether another remedy might do better, though this one brings no fault."""
    new, old = tried.score, earlier.score
    return (
        new.ranges_left > old.ranges_left
        or new.pins_changed > old.pins_changed
        or new.older_trainer > old.older_trainer
        or new.moves_torch > old.moves_torch
    )


def _trimmed(attempt: Attempt, rules: Sequence[Rule]) -> Attempt:
    """Without the changes that a later step made needless."""
    if len(attempt.steps) < 2:
        return attempt
    # The rules that the plan answers turn most smaller plans down, so they are judged first.
    cleared = {rule_id for step in attempt.steps for rule_id, *_ in step.clears}
    ordered = sorted(rules, key=lambda rule: (walks_imports(rule), rule.id not in cleared))
    steps = Counter(name for step in attempt.steps for name in step.names)
    for names in (frozenset(), *(step.names for step in attempt.steps)):
        kept = attempt.chosen - {name for name in names if steps[name] == 1}
        wanted = {name: spec for name, spec in attempt.specs.items() if name in kept}
        smaller = _from_the_start(attempt, wanted)
        if smaller is None or len(smaller.specs) >= len(attempt.specs):
            continue
        found: list[Hit] = []
        for rule in ordered:
            found += (new := hits([rule], smaller.facts))
            if any(hit.severity != "note" and hit.identity not in attempt.identities for hit in new):
                break
        else:
            attempt = min(replace(smaller, hits=found), attempt, key=lambda one: one.score)
    return attempt


def _from_the_start(attempt: Attempt, wanted: Mapping[str, str]) -> Attempt | None:
    """What installing only `wanted` would leave, not yet judged. None if that cannot be installed."""
    base = after_install.uninstall(attempt.start, attempt.removed)
    requirements = [
        Requirement(f"{name} @ {spec}" if "://" in spec else spec) for name, spec in wanted.items()
    ]
    done = after_install.install(base, zip(requirements, map(attempt.facts.version, wanted), strict=True))
    if done is None:
        return None
    return replace(attempt, facts=done.facts, specs=done.specs, chosen=frozenset(wanted))
