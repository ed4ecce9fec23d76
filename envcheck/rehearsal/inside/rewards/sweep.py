"""Call each reward function on every row, and report one that crashes, is misshapen or never varies."""

from __future__ import annotations

import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import events, failures, network
from ..sampling import Rows, coverage
from .completions import FORMS, Completion, Limits, answers_of, hard_ones, well_formed
from .forms import forms_of

_THOROUGH_ROWS = 4  # these and the unusual rows meet every completion; the others meet two


@dataclass(frozen=True)
class Source:
    name: str  # "training"
    size: int | None
    rows: Callable[[], Rows]
    row_name: Callable[[int], str]
    unusual: Collection[int] = ()


@dataclass
class Reward:
    name: str
    function: Any  # the user's own, for its place and its patterns
    call: Callable[[Mapping[str, Any], Sequence[Completion]], Any]  # gives a score for each completion
    batch: int  # how many completions the framework passes at once
    allows_none: bool
    columns: Collection[str]  # those of a row that it is given
    form: str = FORMS[1]  # the one that has scored best
    needs_whole_batch: bool = False
    varies: bool = False
    stopped: bool = False
    last_score: Any = None

    def reports_shape(self, scores: Any, count: int, where: str) -> bool:
        """Report scores that are not one finite number for each completion."""
        fault = _shape_fault(scores, count, self.allows_none)
        if fault:
            at = defined_at(self.function)
            events.finding("reward-wrong-shape", "reward", at, name=self.name, fault=fault, where=where)
        return bool(fault)


def defined_at(function: Any) -> tuple[str, int] | None:
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else None


def sweep(rewards: Sequence[Reward], sources: Sequence[Source], limits: Limits) -> None:
    tried = []
    for source in sources:
        seen = 0
        for index, row in source.rows():
            seen += 1
            where = f"{source.row_name(index)} of the {source.name} data, counting from 0"
            for reward in rewards:
                if not reward.stopped and isinstance(row, Mapping):
                    thorough = seen <= _THOROUGH_ROWS or index in source.unusual
                    _try_row(reward, row, where, limits, None if thorough else seen)
            if all(reward.stopped for reward in rewards):
                return
        tried.append(coverage(seen, source.size, f"{source.name} rows"))

    for reward in rewards:
        if not (reward.varies or reward.stopped):
            at = defined_at(reward.function)
            events.finding("reward-constant", "reward", at, name=reward.name, score=reward.last_score)
    names = ", ".join(reward.name for reward in rewards)
    kinds = "empty, cut-off and well-formed completions"
    events.passed("reward", f"{names} scored {kinds} for {' and '.join(tried)}.")


def _try_row(reward: Reward, row: Mapping[str, Any], where: str, limits: Limits, turn: int | None) -> None:
    """With a `turn`, the row meets its own answer and one of the hard completions."""
    answers = answers_of(row, reward.columns)
    if turn is not None:
        others = hard_ones(reward.form, answers[0], limits)[:-1]
        pair = [well_formed(reward.form, answers[0], limits), others[turn % len(others)]]
        _scores(reward, row, pair, where)
        return
    pairs = [(form, answer) for answer in answers for form in (*FORMS, *forms_of(reward.function))]
    formed = _scores(reward, row, [well_formed(form, answer, limits) for form, answer in pairs], where)
    if formed:
        best = max(range(len(pairs)), key=lambda position: formed[position] or 0)
        if formed[best] != formed[1] and "{}" in pairs[best][0]:
            reward.form = pairs[best][0]
        first = well_formed(*pairs[best], limits)
        _scores(reward, row, [first, *hard_ones(reward.form, answers[0], limits)], where)


def _scores(reward: Reward, row: Mapping[str, Any], completions: list[Completion], where: str) -> list[Any]:
    """Empty if the function failed, which is then reported."""
    known_hosts = len(network.failed_hosts)
    scores: list[Any] = []
    try:
        for batch in _batches(reward, completions):
            given = reward.call(row, batch)
            if reward.reports_shape(given, len(batch), where):
                reward.stopped = True
                return []
            scores += [None if score is None or score != score else float(score) for score in given]
    except Exception as error:
        if not reward.needs_whole_batch:  # it may rely on the size of the framework's batch
            reward.needs_whole_batch = True
            return _scores(reward, row, completions, where)
        if len(network.failed_hosts) == known_hosts:
            _report_crash(reward, row, completions, where, error)
        reward.stopped = True
    if len(network.failed_hosts) > known_hosts:
        host = network.failed_hosts[-1]
        events.undecided(
            "reward", f"The reward function {reward.name} calls {host}, and there is no network."
        )
        reward.stopped = True
    if reward.stopped:
        return []
    reward.varies |= len(set(scores)) > 1
    reward.last_score = scores[0]
    return scores[: len(completions)]


def _batches(reward: Reward, completions: list[Completion]) -> list[list[Completion]]:
    if not reward.needs_whole_batch:
        return [completions]
    endless = itertools.cycle(completions)
    count = math.ceil(len(completions) / reward.batch)
    return [list(itertools.islice(endless, reward.batch)) for _ in range(count)]


def _report_crash(
    reward: Reward, row: Mapping[str, Any], completions: list[Completion], where: str, error: Exception
) -> None:
    """Find out whether the row or a kind of completion is to blame."""
    crashing = []
    for completion in completions:
        try:
            reward.call(row, [completion] * reward.batch)
        except Exception as own_error:
            crashing.append((completion, own_error))
    context = f"{reward.name} failed on {where}."
    if 0 < len(crashing) < len(completions) or (crashing and _plain_text_passes(reward, row, completions[0])):
        completion, error = crashing[0]
        context = f"{reward.name} failed on {completion.kind}, {completion.text[:80]!r}, for {where}."
    notes = {"stage": "reward", "rule": "reward-crashes", "fallback_at": defined_at(reward.function)}
    failures.report(error, context=context, **notes)


def _plain_text_passes(reward: Reward, row: Mapping[str, Any], like: Completion) -> bool:
    try:
        reward.call(row, [Completion("", "No idea.", like.limits)] * reward.batch)
    except Exception:
        return False
    return True


def _shape_fault(scores: Any, count: int, allows_none: bool) -> str | None:
    if (
        isinstance(scores, (str, Mapping))
        or not hasattr(scores, "__len__")
        or getattr(scores, "ndim", 1) == 0
    ):
        return f"a {type(scores).__name__}, and not a list of {count} numbers"
    if len(scores) != count:
        return f"{len(scores)} scores for {count} completions"
    for score in scores:
        is_number = isinstance(score, numbers.Real) or math.prod(getattr(score, "shape", [0])) == 1
        if not (is_number or (score is None and allows_none)):
            return f"{score!r:.60} as a score"
        if score is not None and (math.isinf(score) or (math.isnan(score) and not allows_none)):
            return f"{float(score)} as a score"
    return None
