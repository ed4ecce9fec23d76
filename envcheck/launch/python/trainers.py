"""What a script hands to its trainer, beside the config."""

from collections.abc import Iterable, Iterator
from typing import Any

from envcheck.launch.python.models import model_form
from envcheck.launch.python.objects import ANY_ITEMS, Function, Record, Symbol, truth
from envcheck.records.run import Setting, TrainerCall
from envcheck.shell.values import HOLE, is_blank

# The trainers that make a config if they are given none, and the position of `args` in each.
_ARGS_POSITION = {"GRPO": 2, "RLOO": 2, "DPO": 2, "SFT": 1, "Reward": 1}


def default_config(trainer: Record) -> Record | None:
    """What TRL makes when `args` is None: its defaults, and an output_dir named after the model."""
    method = trainer.made_by.name.removesuffix("Trainer") if trainer.made_by else ""
    if method not in _ARGS_POSITION or "config" in trainer.fields:  # RLOO's name for it before 0.22
        return None
    given = [*trainer.arguments[_ARGS_POSITION[method] :], trainer.get("args")][0]
    if given is not None or not trainer.whole:
        return None
    return Record(
        trainer.at, Symbol(f"trl.{method}Config"), arguments=[f"{HOLE}-{method}"], certain=trainer.certain
    )


def trainer_settings(trainer: Record, start: Record | None) -> dict[str, Setting]:
    """`start` is the call to train(), whose argument alone makes a Trainer resume."""
    found = {}
    if start:
        resumes = truth(start.arguments[0] if start.arguments else start.get("resume_from_checkpoint"))
        found["resume"] = Setting("resume_from_checkpoint", resumes, start.at, known=resumes is not None)
    if trainer.own_class or not (trainer.made_by and trainer.made_by.root in ("trl", "transformers")):
        return found  # its arguments are its own
    values: dict[str, Any] = {"model_form": model_form(trainer), "rewards": _rewards(trainer)}
    if len(trainer.arguments) <= 3:
        values |= {name: truth(trainer.get(name)) for name in ("peft_config", "eval_dataset")}
    return found | {
        name: Setting(name, value, trainer.at, certain=trainer.certain)
        for name, value in values.items()
        if value is not None
    }


def trl_calls(trainers: Iterable[Record]) -> Iterator[TrainerCall]:
    for call in trainers:
        made_by = call.made_by
        if call.own_class or made_by is None or made_by.root != "trl":
            continue
        if made_by.path.startswith("trl.experimental.") and made_by.name == "GRPOTrainer":
            continue  # a variant under the same name
        keywords = {
            name: item.location or call.at
            for name, item in call.fields.items()
            if item.via == "keyword" and item.certain
        }
        yield TrainerCall(made_by.name, call.at, keywords, call.certain)


def _rewards(trainer: Record) -> int | None:
    rewards = trainer.get("reward_funcs") or [*trainer.arguments[1:], HOLE][0]
    if isinstance(rewards, list):
        return None if ANY_ITEMS in rewards else len(rewards)
    return (
        1 if isinstance(rewards, Function) or (isinstance(rewards, str) and not is_blank(rewards)) else None
    )
