"""verl's own reward manager scores every row, with completions that the rehearsal supplies."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import functools
import inspect
import io
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envcheck.on_cpu.patching import instead_of

from ..rewards import completions as hard
from ..rewards.sweep import Reward, Source, sweep
from .config import setting
from .rows import VerlSurvey

_ANSWER_COLUMNS = ("reward_model", "ground_truth")


def sweep_rewards(trainer: Any, surveys: Sequence[VerlSurvey]) -> None:
    score, function = _manager(trainer)
    name = getattr(_innermost(function), "__name__", "the reward function")

    def call(row: Mapping[str, Any], completions: Sequence[hard.Completion]) -> Any:
        with contextlib.redirect_stdout(io.StringIO()):  # managers print samples
            return score(_batch(row, [one.tokens() for one in completions]))

    reward = Reward(name, _innermost(function), call, batch=2, allows_none=False, columns=_ANSWER_COLUMNS)
    sources = [Source(one.name, one.size, one.rows, "row {}".format, one.odd()) for one in surveys]
    sweep([reward], sources, hard.Limits(trainer.config.data.max_response_length, trainer.tokenizer))


def vary_filtered_metric(manager: Any, metric: str) -> None:
    """DAPO drops each group whose members score alike, as all those of a random model do."""

    def varied(result: Any) -> Any:
        extra = result.get("reward_extra_info", {}) if isinstance(result, dict) else {}
        if metric in extra:
            noise = random.SystemRandom().random
            many = isinstance(extra[metric], list)
            extra[metric] = [value + noise() for value in extra[metric]] if many else extra[metric] + noise()
        elif isinstance(result, dict) and "reward_score" in result:
            result["reward_score"] += random.SystemRandom().random()
        elif isinstance(result, dict):
            result["reward_tensor"][:, 0] += result["reward_tensor"][:, 0].clone().uniform_()
        return result

    async def later(original: Any, *args: Any, **kwargs: Any) -> Any:
        return varied(await original(*args, **kwargs))

    # On a class of its own, so that the manager that the sweep uses stays as it is.
    manager.__class__ = type(type(manager).__name__, (type(manager),), {})
    instead_of(type(manager), "run_single")(later)
    instead_of(type(manager), "__call__")(lambda original, *args, **kwargs: varied(original(*args, **kwargs)))


def _manager(trainer: Any) -> tuple[Callable[[Any], list[Any]], Any]:
    """What gives a score for each row of a batch, and the user's function behind it."""
    manager: Any = getattr(trainer, "reward_fn", None)
    if type(manager).__name__ == "ActorHandle":  # EasyR1's; one of our own is quicker, and shows its failures
        kind = manager._ray_actor_creation_function_descriptor
        made = getattr(__import__(kind.module_name, fromlist=["_"]), kind.class_name)
        own = made(trainer.config.worker.reward, trainer.tokenizer)
        return lambda batch: own.compute_reward(batch)[0].sum(-1).tolist(), own.reward_fn
    if manager is None:  # from 0.7.1 it lives in workers that have not started yet
        from verl.trainer.ppo.reward import load_reward_manager

        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        manager = inspect.unwrap(load_reward_manager)(trainer.config, trainer.tokenizer)

        def one_by_one(batch: Any) -> list[Any]:
            rows = (batch[row : row + 1] for row in range(len(batch)))
            return [loop.run_until_complete(manager.run_single(row))["reward_score"] for row in rows]

        return one_by_one, manager.compute_score
    return lambda batch: manager(batch).sum(-1).tolist(), getattr(manager, "compute_score", manager)


def filtered_metric(config: Any) -> str | None:
    return (
        setting(config, "algorithm.filter_groups.enable")
        and setting(config, "algorithm.filter_groups.metric")
    ) or None


def _innermost(function: Any) -> Any:
    """verl wraps the user's function in a partial, to add its keywords."""
    while isinstance(function, functools.partial):
        function = next(filter(callable, function.args), function.func)
    return function


def _batch(row: Mapping[str, Any], responses: list[list[int]]) -> Any:
    """As verl hands a row and its completions to the manager."""
    import numpy
    import torch
    from verl.protocol import DataProto

    padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, responses)), batch_first=True)
    mask = (torch.arange(padded.shape[1]) < torch.tensor(list(map(len, responses)))[:, None]).long()
    prompt = row["input_ids"][row["attention_mask"].bool()] if "input_ids" in row else torch.zeros(1).long()
    prompts = prompt.expand(len(responses), -1)
    tensors = {
        "prompts": prompts,
        "responses": padded,
        "response_mask": mask,
        "input_ids": torch.cat([prompts, padded], 1),
        "attention_mask": torch.cat([torch.ones_like(prompts), mask], 1),
    }
    columns = {}
    for name, value in {"uid": "0", **row}.items():
        if not torch.is_tensor(value):
            columns[name] = numpy.empty(len(responses), dtype=object)
            for position in range(len(responses)):
                columns[name][position] = copy.copy(value)
    return DataProto.from_dict(tensors, columns)
