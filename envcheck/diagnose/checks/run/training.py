"""What a trainer needs of its own options, whichever algorithm it runs."""

import re
from collections.abc import Iterator

from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, nearest_multiple, run_check

# The package behind each setting.
_NEEDS = {
    "vllm": "vllm",
    "zero_stage": "deepspeed",
    "lora": "peft",
    "quantization": "bitsandbytes",
    "liger": "liger-kernel",
}
_BITSANDBYTES_OPTIMIZER = re.compile(r"adamw_(bnb_)?8bit|paged_|lion_|ademamix|rmsprop_bnb")
# Trainer refuses to start a logger that is asked for by name and is not there. Any of the packages will do.
_LOGGERS = {
    "wandb": ("wandb",),
    "tensorboard": ("tensorboard", "tensorboardx", "tb-nightly"),
    "mlflow": ("mlflow", "mlflow-skinny"),
    "swanlab": ("swanlab",),
    "trackio": ("trackio",),
}


@run_check
def best_model(settings: RunView) -> Iterator[Fault]:
    saving = settings.option("save_strategy")
    evaluating = settings.option("evaluation_strategy", None) or settings.option("eval_strategy", "no")
    where = settings.where("load_best_model_at_end")
    if saving not in ("best", evaluating):
        why = f"saves by {saving} and evaluates by {evaluating}"
        yield settings.fault(where, why=why, edit=settings.spell("eval_strategy", saving))
    elif saving == "steps":
        every = settings.limit("eval_steps") or settings.number("logging_steps")
        if (steps := settings.number("save_steps")) % every:
            why = f"saves every {steps} steps and evaluates every {every}"
            yield settings.fault(
                where, why=why, edit=settings.spell("save_steps", nearest_multiple(steps, every))
            )


@run_check
def packages(settings: RunView) -> Iterator[Fault]:
    used = {key: each for key in _NEEDS if (each := settings.run.get(key)) and each.value is not False}
    for key, setting in used.items():
        if settings.facts.has(_NEEDS[key]) is False:
            settings.certain = setting.certain
            yield settings.fault(settings.where(key), key=key, name=setting.name or key, package=_NEEDS[key])
    for name, providers in _named_packages(settings):
        if all(settings.facts.has(package) is False for package in providers):
            settings.certain = settings.run.options[name].certain
            yield settings.fault(settings.where(name), key=providers[0], name=name, package=providers[0])
    if unlisted := [_NEEDS[key] for key in used if settings.facts.has(_NEEDS[key]) is None]:
        raise Unsettled(unlisted[0])


def _named_packages(settings: RunView) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The options of transformers' Trainer that call for a package, and those that would serve."""
    run = settings.run
    given = {name: each.value for name, each in run.options.items() if each.known and run.framework == "trl"}
    if _BITSANDBYTES_OPTIMIZER.match(str(given.get("optim"))) and "optimizer.type" not in run.deepspeed:
        yield "optim", ("bitsandbytes",)
    loggers = given.get("report_to")
    for logger in map(str, loggers if isinstance(loggers, list | tuple) else [loggers]):
        if logger in _LOGGERS:
            yield "report_to", _LOGGERS[logger]
