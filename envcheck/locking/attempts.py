"""Search for a stack at each date and with each Python that a request leaves open."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from envcheck.diagnose.findings import reported
from envcheck.locking import own_pins
from envcheck.locking.downloads import with_any_torch
from envcheck.locking.options import LockOptions
from envcheck.locking.own_pins import Contradiction, MovedPin
from envcheck.locking.pins import Pin
from envcheck.locking.repository import days_to_try
from envcheck.locking.resolver import NoResolutionError
from envcheck.locking.search import ResolvedStack
from envcheck.locking.trees import with_trees
from envcheck.locking.unrunnable import no_vllm_kernels
from envcheck.records.findings import Finding
from envcheck.versions import canonical

_MOST_MOVED_PINS = 4
_ABOUT_PYTHON = re.compile(r"Python (ABI|version|implementation)|(depends on|requires?) Python")


@dataclass(frozen=True)
class Failure:
    options: LockOptions
    reason: NoResolutionError | Contradiction | str  # in words, if no vLLM has kernels for the GPU


def first_that_works(options: LockOptions, kept: Mapping[str, Pin]) -> ResolvedStack | Failure:
    """If none works, the outcome on the latest date. A git source keeps its commit in `kept`."""
    first, move = _on_any_day(options, kept)
    moves: list[MovedPin] = []
    outcome = first
    while isinstance(move, MovedPin) and len(moves) < _MOST_MOVED_PINS:
        options.progress(f"Resolving again with {move.pin.name}{move.instead} in place of {move.pin}")
        moves.append(move)
        options = own_pins.with_pin_moved(options, move)
        outcome, move = _on_any_day(options, kept)
    if isinstance(move, Contradiction):
        return Failure(options, move)
    if not (isinstance(outcome, ResolvedStack) and outcome.works):
        return first
    return outcome.with_remarks([remark for move in moves for remark in _of_a_move(move, outcome)])


def _on_any_day(
    options: LockOptions, kept: Mapping[str, Pin]
) -> tuple[ResolvedStack | Failure, MovedPin | Contradiction | None]:
    """The outcome, and the repository's own pin that is in the way."""
    days = days_to_try(options)
    for day in days:
        if day != days[-1]:
            options.progress(f"Taking the releases of {day}, from the repository's time")
        outcome = _with_any_python(replace(options, as_of=day), kept)
        if _works(outcome):
            return outcome, None
        if isinstance(outcome, ResolvedStack) and (move := own_pins.for_own_code(outcome)):
            return outcome, move
    if isinstance(outcome, Failure) and isinstance(outcome.reason, NoResolutionError):
        return outcome, own_pins.for_a_conflict(options, outcome.reason)
    return outcome, None


def _of_a_move(move: MovedPin, stack: ResolvedStack) -> tuple[Finding, ...]:
    taken = stack.pins[canonical(move.pin.name)].spec
    return reported("lock-pin-moved", stack.options.rules, pin=move.pin, taken=taken, why=move.why)


def _works(outcome: ResolvedStack | Failure) -> bool:
    return isinstance(outcome, ResolvedStack) and outcome.works


def _with_any_python(options: LockOptions, kept: Mapping[str, Pin]) -> ResolvedStack | Failure:
    first = outcome = _searched(options, kept)
    for python in options.other_pythons:
        if not (isinstance(outcome, Failure) and _ABOUT_PYTHON.search(str(outcome.reason))):
            break
        options.progress(f"Resolving again for Python {python}")
        outcome = _searched(replace(options, target=replace(options.target, python=python)), kept)
    return outcome if _works(outcome) else first


def _searched(options: LockOptions, kept: Mapping[str, Pin]) -> ResolvedStack | Failure:
    options, unread = with_trees(options, kept)
    if reason := no_vllm_kernels(options):
        return Failure(options, reason)
    try:
        stack = with_any_torch(options)
    except NoResolutionError as conflict:
        return Failure(options, conflict)
    return stack.with_remarks([remark for name in unread if name in stack.pins for remark in unread[name]])
