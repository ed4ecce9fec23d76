"""The smallest changes with which a run fits, and the machines on which it fits as it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from math import inf

from envcheck.catalog.hardware import parse_gpus
from envcheck.memory.capacity import Card, sizes
from envcheck.memory.constants import HEADROOM
from envcheck.memory.peaks import peak, peaks
from envcheck.memory.trl import savings as trl
from envcheck.memory.trl.phases import TrlWorkload
from envcheck.memory.verl import savings as verl
from envcheck.memory.verl.phases import VerlWorkload
from envcheck.memory.workload import Adjustment, Workload, total

_OFFERED = 3
# Sets of up to this many savings are all tried; a larger set is found by dropping savings from the whole.
_TRIED_TOGETHER = 2
_LARGER = ("RTX4090", "L40S", "H100", "H200", "B200")
_MOST_GPUS = 64

Saving = list[Adjustment]  # the steps of one thing that the user could change, the gentlest first
Steps = tuple[Adjustment, ...]
Excess = Callable[[Sequence[Adjustment]], float]  # by how much the run overflows with these steps


def applied(workload: Workload, steps: Sequence[Adjustment]) -> Workload:
    return replace(workload, **{name: value for step in steps for name, value in step.fields.items()})


@lru_cache(maxsize=8)
def changes(
    workload: Workload, card: Card, phase: str | None = None, ceiling: float = 0
) -> tuple[Steps, ...]:
    """Those that leave the result alone come first. A `phase` has to get under `ceiling` too."""
    excess = _excess(workload, card, phase, ceiling)
    savings = [saving for saving in _savings(workload) if saving]
    found: list[Steps] = []
    for among in ([saving for saving in savings if saving[0].same_result], savings):
        for steps in sorted(_solutions(among, excess), key=lambda steps: sum(step.cost for step in steps)):
            names = _names(steps)
            if len(found) < _OFFERED and not any(_names(other) <= names for other in found):
                found.append(steps)
        if len(found) == _OFFERED:
            break
    return tuple(found)


def gentle_change(workload: Workload, card: Card) -> Steps | None:
    """One set of savings that leave the result alone and make the run fit, found quickly."""
    savings = [saving for saving in _savings(workload) if saving and saving[0].same_result]
    excess = _excess(workload, card)
    return next(_solutions(savings, excess, together=0), None) if excess(()) else ()


def _excess(workload: Workload, card: Card, phase: str | None = None, ceiling: float = 0) -> Excess:
    known: dict[frozenset[int], float] = {}

    def excess(steps: Sequence[Adjustment]) -> float:
        """Summed over the phases, so that a saving gets credit for mending one while another still fails."""
        key = frozenset(map(id, steps))
        if key not in known:
            changed = applied(workload, steps)
            if workload.can_run() and not changed.can_run():
                return inf
            usage = peaks(changed, "likely", card)
            limits = dict.fromkeys(usage.phases, card.capacity * (1 - HEADROOM))
            if phase in limits:
                limits[phase] = min(limits[phase], ceiling)
            over = sum(max(0, total(usage.phases[name]) - limit) for name, limit in limits.items())
            known[key] = over + 10 * usage.shortfall
        return known[key]

    return excess


def _savings(workload: Workload) -> Iterator[Saving]:
    if isinstance(workload, VerlWorkload):
        return verl.savings(workload)
    assert isinstance(workload, TrlWorkload)
    return trl.savings(workload)


def _solutions(savings: list[Saving], excess: Excess, together: int = _TRIED_TOGETHER) -> Iterator[Steps]:
    # Each saving's best step alone. More is not always better: vLLM needs some share to start.
    best = {
        id(saving): min(reversed(saving), key=lambda step: excess([step])) for saving in savings if together
    }

    def at_best(some: Sequence[Saving]) -> list[Adjustment]:
        return [best[id(saving)] for saving in some]

    def eased(some: Sequence[Saving], steps: list[Adjustment]) -> Steps:
        """Each step, the dearest first, is dropped or made as gentle as the others allow."""
        chosen = dict(enumerate(steps))
        for index in sorted(chosen, key=lambda index: -steps[index].cost):
            others = [step for other, step in chosen.items() if other != index]
            if excess(others):
                chosen[index] = next(step for step in some[index] if not excess([*others, step]))
            else:
                del chosen[index]
        return tuple(chosen.values())

    for count in range(1, together + 1):
        for some in combinations(savings, count):
            if not excess(at_best(some)):
                yield eased(some, at_best(some))
    # Pull every saving that does no harm; then do without each one that the answer used, for another answer.
    left_out: list[Saving | None] = [None]
    for without in left_out:
        useful: list[Saving] = []
        steps: list[Adjustment] = []
        for saving in savings:
            if saving is not without:
                step = min(reversed(saving), key=lambda step: excess([*steps, step]))
                if excess([*steps, step]) <= excess(steps):
                    useful.append(saving)
                    steps.append(step)
        if not excess(steps):
            yield (answer := eased(useful, steps))
            if without is None:
                left_out += [saving for saving in useful if any(step in answer for step in saving)]


def _names(steps: Steps) -> set[str]:
    return {name for step in steps for name in step.options}


def fits(workload: Workload, card: Card) -> bool:
    """With room to spare."""
    usage = peaks(workload, "likely", card)
    return not usage.shortfall and peak(usage) <= card.capacity * (1 - HEADROOM)


def machines(workload: Workload, card: Card) -> tuple[str, ...]:
    """More of the same GPU, and as many of a larger one, each with the same batch per GPU."""

    counts = [
        workload.gpus << times
        for times in range(7)
        if workload.gpus << times <= max(_MOST_GPUS, workload.gpus)
    ]
    larger = [sizes(parse_gpus(name)[1][0])[0] for name in _LARGER]
    larger = [each for each in larger if each.capacity > 1.1 * card.capacity]
    same = (f"{count}x{card.name}" for count in counts[1:] if fits(replace(workload, gpus=count), card))
    other = (
        f"{count}x{each.name}"
        for count in counts
        for each in larger
        if fits(replace(workload, gpus=count), each)
    )
    return tuple(filter(None, (next(same, None), next(other, None))))
