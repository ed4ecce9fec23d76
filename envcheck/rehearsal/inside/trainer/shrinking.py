"""Make a run short, once the trainer has checked its real settings."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from .. import events
from ..distributed import suit_zero_to_the_cpu
from .rows import Survey, few_rows

_MOST_BATCH = 4
_MOST_GENERATIONS = 16
_LEAST_STEPS = 2


def shrink(trainer: Any, surveys: Sequence[Survey]) -> None:
    args = trainer.args
    prompts = shrink_batch(trainer)
    steps = _LEAST_STEPS
    if surveys and surveys[0].size:
        chosen = surveys[0].chosen()
        steps = max(steps, math.ceil(len(chosen) / prompts))
        trainer.train_dataset = few_rows(trainer.train_dataset, steps * prompts, chosen)
    if getattr(trainer, "num_iterations", 1) > 1:
        _set(trainer, num_iterations=2)
        steps *= 2
    events.stand_in(f"Training took {steps} steps with no warm-up, and evaluated and saved at the last.")
    args.max_steps = args.eval_steps = args.save_steps = steps
    args.logging_steps = 1
    args.warmup_steps = args.eval_delay = args.dataloader_num_workers = 0
    args.dataloader_persistent_workers, args.dataloader_prefetch_factor = False, None
    if getattr(args, "warmup_ratio", None):
        args.warmup_ratio = 0.0
    if getattr(args, "ref_model_sync_steps", 0):
        args.ref_model_sync_steps = steps
    for stage, strategy in (("evaluate", args.eval_strategy), ("save", args.save_strategy)):
        if strategy in ("steps", "epoch"):
            events.expected(stage)


def shrink_batch(trainer: Any) -> int:
    """Keep the groups whole and the batch above one. Returns the prompts that a step takes."""
    if "envcheck_prompts" in vars(trainer):
        return int(trainer.envcheck_prompts)
    args, ranks = trainer.args, trainer.accelerator.num_processes
    real_batch, real_accumulation = args.per_device_train_batch_size, args.gradient_accumulation_steps
    real_group = getattr(trainer, "num_generations", None) or 1
    batch, accumulation = min(real_batch, _MOST_BATCH), min(real_accumulation, 2)

    if getattr(args, "steps_per_generation", None):
        # A group may span the steps of an accumulation.
        group = min(real_group, _MOST_GENERATIONS)
        accumulation = max(group // math.gcd(group, batch * ranks), 1)
        if batch * ranks * accumulation == group and args.generation_batch_size > real_group:
            accumulation *= 2
        _set(trainer, steps_per_generation=accumulation, generation_batch_size=batch * ranks * accumulation)
        _resize_logs(trainer)
    else:
        # Before that, a group had to fit in one step of all the ranks.
        fitting = [size for size in range(2, real_group + 1) if batch * ranks % size == 0]
        group = max(fitting, default=min(real_group, 2))
        accumulation = accumulation if fitting else 2

    evaluation = min(args.per_device_eval_batch_size, group // math.gcd(group, ranks))
    _set(trainer, per_device_train_batch_size=batch, _train_batch_size=batch, num_generations=group)
    _set(trainer, gradient_accumulation_steps=accumulation, per_device_eval_batch_size=evaluation)
    if getattr(trainer, "num_generations_eval", None):
        _set(trainer, num_generations_eval=math.gcd(evaluation * ranks, trainer.num_generations_eval))
    elif evaluation * ranks % group:
        args.per_device_eval_batch_size = group // math.gcd(group, ranks)
    if trainer.accelerator.gradient_accumulation_steps == real_accumulation != 1:
        trainer.accelerator.gradient_accumulation_steps = accumulation
    if plugin := getattr(trainer.accelerator.state, "deepspeed_plugin", None):
        config = plugin.deepspeed_config
        config.update(train_micro_batch_size_per_gpu=batch, gradient_accumulation_steps=accumulation)
        suit_zero_to_the_cpu(config)

    groups = f", in groups of {group} and not {real_group}" if group != real_group else ""
    if (batch, accumulation, group) != (real_batch, real_accumulation, real_group):
        events.stand_in(
            f"Each process took batches of {batch} with {accumulation} to a step, where the run takes "
            f"{real_batch} with {real_accumulation}{groups}.",
            topic="batch",
            numbers=[real for real, now in ((real_group, group), (real_batch, batch)) if real != now],
        )
    trainer.envcheck_prompts = max(batch * ranks * accumulation // group, 1)
    return int(trainer.envcheck_prompts)


def with_few_rows(trainer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments of evaluate() or predict(), with each data set cut down."""
    ranks = trainer.accelerator.num_processes
    count = 2 * math.ceil(
        trainer.args.per_device_eval_batch_size * ranks / getattr(trainer, "num_generations", 1)
    )

    def cut(data: Any) -> Any:
        if isinstance(data, dict):
            return {name: cut(part) for name, part in data.items()}
        if data is None or isinstance(data, str):
            return data
        surveys = getattr(trainer, "envcheck_surveys", ())
        chosen: list[int] = next((survey.chosen() for survey in surveys if survey.data is data), [])
        return few_rows(data, max(count, len(chosen)), chosen, repeat=False)

    trainer.eval_dataset = cut(trainer.eval_dataset)
    named: dict[str, Any] = {
        name: cut(kwargs[name]) for name in ("eval_dataset", "test_dataset") if name in kwargs
    }
    return (*map(cut, args[:1]), *args[1:]), {**kwargs, **named}


def _resize_logs(trainer: Any) -> None:
    """TRL keeps one batch of completions to print, in queues that must all be of one size."""
    size = trainer.args.generation_batch_size
    for logs in (getattr(trainer, name, {}) for name in ("_logs", "_textual_logs")):
        for name, kept in logs.items():
            if isinstance(kept, deque):
                logs[name] = deque(maxlen=size)
            elif isinstance(kept, defaultdict):
                logs[name] = defaultdict(lambda: deque(maxlen=size))


def _set(trainer: Any, **values: int) -> None:
    """Trainers copy settings from their arguments, so both get the value."""
    for holder in (trainer, trainer.args):
        vars(holder).update({name: value for name, value in values.items() if name in vars(holder)})
