"""Search for a stack at each date and with each Python that a request leaves open."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from envcheck.locking.downloads import with_any_torch
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin
from envcheck.locking.repository import days_to_try
from envcheck.locking.resolver import NoResolutionError
from envcheck.locking.search import ResolvedStack
from envcheck.locking.trees import with_trees
from envcheck.locking.unrunnable import no_vllm_kernels

_ABOUT_PYTHON = re.compile(r"Python (ABI|version|implementation)|(depends on|requires?) Python")


@dataclass(frozen=True)
class Failure:
    options: LockOptions
    reason: NoResolutionError | str  # in words, if no vLLM has kernels for the GPU


def first_that_works(options: LockOptions, kept: Mapping[str, Pin]) -> ResolvedStack | Failure:
    """If none works, the outcome on the latest date. A git source keeps its commit in `kept`."""
    *older, latest = days_to_try(options)
    for day in older:
        options.progress(f"Taking the releases of {day}, from the repository's time")
        if _works(outcome := _with_any_python(replace(options, as_of=day), kept)):
            return outcome
    return _with_any_python(replace(options, as_of=latest), kept)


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
