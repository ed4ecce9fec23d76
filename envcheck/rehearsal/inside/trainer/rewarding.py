"""The trainer's reward functions: their real calls are watched, and then imitated for every row."""

from __future__ import annotations

import asyncio
import functools
import inspect
import random
from collections.abc import Mapping, Sequence
from typing import Any

from envcheck.on_cpu.patching import caller

from .. import events, network
from ..data_sets import row_name
from ..rewards import completions as hard
from ..rewards.sweep import Reward, Source, defined_at, sweep
from ..settings import is_first_rank
from .generation import Vocabulary
from .rows import Survey

_GENERATED = ("prompts", "completions", "completion_ids")


def follow(trainer: Any, surveys: Sequence[Survey]) -> None:
    """Put a watcher around each of the trainer's reward functions, and sweep them after the first step."""
    from transformers import TrainerCallback

    functions = getattr(trainer, "reward_funcs", None)
    if not isinstance(functions, list):
        return
    events.expected("rollout")
    events.expected("reward")
    events.stand_in("A random model earns equal rewards, so noise was added to them for the update.")
    longest = getattr(trainer.args, "max_completion_length", None) or 1024
    watched = []
    for position, function in enumerate(functions):
        if hasattr(function, "register_forward_hook"):
            function.register_forward_hook(lambda *_: events.passed("reward", "A reward model scored."))
        elif callable(function) and not hasattr(function, "envcheck_watched"):
            watched.append(_Watched(function))
            functions[position] = watched[-1].stand_in()

    class SweepRewards(TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, *_: Any, **__: Any) -> None:
            called = [one for one in watched if one.first_call]
            watched.clear()
            if called and is_first_rank():
                sources = [
                    Source(one.name, one.size, one.rows, functools.partial(row_name, one.data), one.odd())
                    for one in surveys
                ]
                trained = [trainer.train_dataset[index] for index in range(_size(trainer.train_dataset))]
                sweep(
                    [one.reward(trained) for one in called],
                    sources,
                    hard.Limits(longest, Vocabulary.tokenizer),
                )

    trainer.add_callback(SweepRewards())


def _size(data: Any) -> int:
    return len(data) if hasattr(data, "__len__") else 0


class _Watched:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self.first_call: tuple[tuple[Any, ...], dict[str, Any]] | None = None
        self.allows_none = True

    def stand_in(self) -> Any:
        original = self.function

        def scored(*args: Any, **kwargs: Any) -> Any:
            known_hosts = self._before(args, kwargs)
            try:
                scores = original(*args, **kwargs)
            except Exception as error:
                scores = self._failed(error, known_hosts, args, kwargs)
            return self._varied(scores, known_hosts, args, kwargs)

        async def scored_later(*args: Any, **kwargs: Any) -> Any:
            known_hosts = self._before(args, kwargs)
            try:
                scores = await original(*args, **kwargs)
            except Exception as error:
                scores = self._failed(error, known_hosts, args, kwargs)
            return self._varied(scores, known_hosts, args, kwargs)

        replacement: Any = scored_later if self.is_async else scored
        functools.update_wrapper(replacement, original)
        replacement.__name__, replacement.envcheck_watched = self.name, True
        return replacement

    def _before(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
        events.send("entered", stage="reward")
        if self.first_call is None:
            self.first_call = (args, kwargs)
            self.allows_none = self.is_async or _handles_none()
        return len(network.failed_hosts)

    def _failed(self, error: Exception, known_hosts: int, args: Any, kwargs: Any) -> Any:
        if len(network.failed_hosts) > known_hosts:  # the rest of the run can still be rehearsed
            return [0.0] * len(_completions_of(args, kwargs))
        columns = ", ".join(name for name, value in kwargs.items() if isinstance(value, list))
        context = f"The trainer called the reward function {self.name} with: {columns}."
        events.annotate(error, stage="reward", context=context, fallback_at=defined_at(self.function))
        raise error

    def _varied(self, scores: Any, known_hosts: int, args: Any, kwargs: Any) -> Any:
        if len(network.failed_hosts) > known_hosts:
            host = network.failed_hosts[-1]
            events.undecided(
                "reward", f"The reward function {self.name} calls {host}, and there is no network."
            )
            self.first_call = None
        count = len(_completions_of(args, kwargs))
        if self.reward([]).reports_shape(scores, count, "the first batch"):
            self.first_call = None
            scores = [0.0] * count
        return [random.SystemRandom().random() + _number(score) for score in scores]

    def reward(self, trained: Sequence[Any]) -> Reward:
        """Calls the function as the trainer first did, with another row's columns and other completions."""
        args, kwargs = self.first_call or ((), {})
        batch = len(_completions_of(args, kwargs))
        per_row = {name: value[0] for name, value in kwargs.items() if isinstance(value, list) and value}
        plain = _plain_columns(per_row, trained)
        is_chat = batch > 0 and isinstance(_completions_of(args, kwargs)[0], list)

        def call(row: Mapping[str, Any], completions: Sequence[hard.Completion]) -> Any:
            values = {**per_row, **{name: row[column] for name, column in plain.items() if column in row}}
            named = {
                name: _ignore if name.startswith("log_") and callable(value) else value
                for name, value in kwargs.items()
            }
            named.update({name: [value] * len(completions) for name, value in values.items()})
            for name in named.keys() & {"completion_ids", "response_token_ids"}:
                named[name] = [completion.tokens() for completion in completions]
            texts = [
                [{"role": "assistant", "content": one.text}] if is_chat else one.text for one in completions
            ]
            original = self.function
            scores = (
                original(texts, *args[1:], **named) if args else original(**{**named, "completions": texts})
            )
            return asyncio.run(scores) if self.is_async else scores

        return Reward(self.name, self.function, call, batch, self.allows_none, frozenset(plain.values()))


def _completions_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """ms-swift passes them first, and TRL by name."""
    return kwargs.get("completions", args[0] if args else [])


def _plain_columns(given: Mapping[str, Any], trained: Sequence[Any]) -> dict[str, str]:
    """The arguments that the trainer hands on from a row as they are, each with its column."""
    columns = {name: "prompt" if name == "prompts" else name for name in given if name not in _GENERATED[1:]}
    if not trained:  # a stream cannot be read back
        return columns
    return {
        name: column
        for name, column in columns.items()
        if any(column in row and _same(row[column], given[name]) for row in trained)
    }


def _same(first: Any, second: Any) -> bool:
    return repr(first) == repr(second) or (hasattr(first, "tobytes") and type(first) is type(second))


def _handles_none() -> bool:
    """Whether the trainer's own code turns a reward of None into NaN, as TRL does from 0.16."""

    try:
        source = inspect.getsource(caller())
    except OSError:
        return True
    return "nan" in source


def _number(score: Any) -> float:
    return 0.0 if score is None or score != score else float(score)


def _ignore(*_: Any, **__: Any) -> None:
    """For the trainer's loggers, which expect only its own batches."""
