"""What the user's code does only at a step that the short run never reaches."""

from __future__ import annotations

import copy
import inspect
from pathlib import Path
from typing import Any

from .. import events
from ..own_files import is_own_file
from ..settings import LATER_STEP, is_first_rank, real_world_size

# Callbacks act every so many steps. One number of each family meets the usual intervals.
_ROUND_STEPS = ((1000, 500, 200, 100, 50, 20, 10), (600, 300, 60, 30), (1024, 256, 64, 16))


def real_steps(trainer: Any) -> int:
    """At least so many, before anything is made small."""
    args = trainer.args
    if args.max_steps > 0 or not hasattr(trainer.train_dataset, "__len__"):
        return max(int(args.max_steps), 0)
    batch = args.per_device_train_batch_size * args.gradient_accumulation_steps * real_world_size()
    group = getattr(trainer, "num_generations", None) if hasattr(args, "generation_batch_size") else None
    return int(len(trainer.train_dataset) * (group or 1) // batch * args.num_train_epochs)


def callback(trainer: Any, steps: int) -> Any:
    from transformers import TrainerCallback

    class LaterSteps(TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if state.global_step == state.max_steps:
                _tell_own_callbacks(trainer, steps)

        def on_train_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
            last, real = (Path(args.output_dir, f"checkpoint-{step}") for step in (state.global_step, steps))
            if is_first_rank() and last.is_dir() and not real.exists():
                real.symlink_to(last.name)

    return LaterSteps()


def _tell_own_callbacks(trainer: Any, steps: int) -> None:
    handler = copy.copy(trainer.callback_handler)
    handler.callbacks = list(filter(_is_own, handler.callbacks))
    later = [next((step for step in family if step <= steps), 0) for family in _ROUND_STEPS]
    for step in sorted(filter(None, later)) if handler.callbacks else ():
        state = copy.copy(trainer.state)
        state.global_step, state.max_steps = step, steps
        try:
            handler.on_step_end(trainer.args, state, copy.copy(trainer.control))
        except Exception as error:
            events.annotate(error, context=f"{LATER_STEP} {step}.")
            raise
    if handler.callbacks:
        events.stand_in("Of the later steps, your callbacks met only a few round numbers, in on_step_end.")


def _is_own(callback: Any) -> bool:
    code = getattr(inspect.unwrap(type(callback).on_step_end), "__code__", None)
    return code is not None and is_own_file(code.co_filename)
