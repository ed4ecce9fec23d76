"""The hooks on a Trainer's construction, training, evaluation and saving, and on its subclasses' own."""

from __future__ import annotations

import os
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

from .. import events, failures
from ..services import REMOTE_LOGGERS, note_logger
from ..settings import MOST_RANKS, real_world_size, scratch
from .arguments import Phase, engine_mode, suit_to_the_cpu
from .generation import Vocabulary

_EVALUATION_METHODS = ("evaluate", "predict")
_SAVING_METHODS = ("save_model", "_save_checkpoint")


@after_import("transformers.trainer", tested="transformers 4.49 to 5.27")
def _follow_trainers(module: Any) -> None:
    def hook(cls: Any, /, **_: Any) -> None:
        """A subclass may never call its base, so each method that it defines is hooked."""
        hooks = {"__init__": _construct, "train": _train, "training_step": _step}
        hooks.update(dict.fromkeys(_EVALUATION_METHODS, _evaluate), **dict.fromkeys(_SAVING_METHODS, _save))
        for name in hooks.keys() & vars(cls).keys():
            instead_of(cls, name)(hooks[name])

    hook(module.Trainer)
    module.Trainer.__init_subclass__ = classmethod(hook)


def _construct(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
    for given in (*args, *kwargs.values()):
        if hasattr(given, "per_device_train_batch_size") and hasattr(given, "_setup_devices"):
            suit_to_the_cpu(given)
            events.send(
                "run", control=[_sharding(given), min(real_world_size(), MOST_RANKS), engine_mode(given)]
            )
    original(trainer, *args, **kwargs)
    _drop_remote_loggers(trainer)


def _sharding(args: Any) -> str:
    plugin = getattr(args, "deepspeed_plugin", None)
    if plugin is not None:
        return f"zero{plugin.zero_stage}"
    is_fsdp = args.fsdp or os.environ.get("ACCELERATE_USE_FSDP") == "true"
    return f"fsdp{os.environ.get('FSDP_VERSION', '1')}" if is_fsdp else "none"


def _drop_remote_loggers(trainer: Any) -> None:
    handler: Any = getattr(trainer, "callback_handler", None)
    for callback in list(handler.callbacks if handler else ()):
        name = type(callback).__name__
        if name in REMOTE_LOGGERS:
            note_logger(name.removesuffix("Callback"))
            handler.callbacks.remove(callback)
            trainer.args.report_to = [
                to for to in trainer.args.report_to if not name.lower().startswith(to[:5])
            ]


def _train(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    if vars(trainer).get("envcheck_training"):  # a subclass has called its base
        return original(trainer, *args, **kwargs)
    trainer.envcheck_training = True
    try:
        _prepare(trainer)
        resume = args[0] if args else kwargs.get("resume_from_checkpoint")
        if _is_real_checkpoint(resume, trainer.args.output_dir):
            events.stand_in("Training did not resume from its checkpoint, which fits the real model.")
            args = args[1:]
            kwargs.pop("resume_from_checkpoint", None)
        with events.during("update"):
            result = original(trainer, *args, **kwargs)
    except Exception as error:
        failures.report(error)  # the script may go on as if nothing had happened
        raise
    finally:
        trainer.envcheck_training = False
    events.send("trained")
    (scratch() / "trained").write_text(str(os.getpid()))
    return result


def _prepare(trainer: Any) -> None:
    from . import later_steps, rewarding, rows, shrinking, updates

    ranks = f"{real_world_size()} processes" if real_world_size() > 1 else "one process"
    events.passed("launch", f"The script reached {type(trainer).__name__}.train(), set up for {ranks}.")
    events.send("training")
    events.passed("model", f"The trainer has a {type(trainer.model).__name__}.")
    processor = getattr(trainer, "processing_class", None)
    tokenizer = getattr(processor, "tokenizer", processor)
    Vocabulary.tokenizer = tokenizer if hasattr(tokenizer, "all_special_ids") else None

    with events.during("data"):
        surveys = rows.survey(trainer)
    rewarding.follow(trainer, surveys)
    Phase.training = True
    trainer.add_callback(later_steps.callback(trainer, later_steps.real_steps(trainer)))
    shrinking.shrink(trainer, surveys)
    trainer.add_callback(updates.callback(trainer))
    trainer.envcheck_surveys = surveys


def _is_real_checkpoint(resume: Any, output_folder: str) -> bool:
    """One that does not exist is left for the trainer to refuse."""
    from transformers.trainer_utils import get_last_checkpoint

    if resume is True:
        return os.path.isdir(output_folder) and bool(get_last_checkpoint(output_folder))  # noqa: PTH112
    return bool(resume) and os.path.exists(resume)  # noqa: PTH110


def _step(original: Any, trainer: Any, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(trainer, model, inputs, *args, **kwargs)
    except Exception as error:
        for survey in getattr(trainer, "envcheck_surveys", ())[:1]:
            if context := survey.odd_rows_in(inputs):
                events.annotate(error, context=context)
        raise


def _evaluate(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    from . import shrinking

    Phase.training = True
    shrinking.shrink_batch(trainer)
    args, kwargs = shrinking.with_few_rows(trainer, args, kwargs)
    with events.during("evaluate", whole=True):
        result = original(trainer, *args, **kwargs)
    events.passed("evaluate", "Evaluation ran on a few rows.")
    return result


def _save(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    with events.during("save"):
        result = original(trainer, *args, **kwargs)
    what = "A checkpoint" if original.__name__ == "_save_checkpoint" else "The model"
    events.passed("save", f"{what} was saved.")
    return result
