"""What a trainer needs of its own options, whichever algorithm it runs."""

import re
from collections.abc import Iterator

from envcheck.catalog.providers import distribution, providers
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
# An import name, the options of verl or OpenRLHF that select it, and the values that do.
_BACK_ENDS = (
    ("sglang", ("actor_rollout_ref.rollout.name",), "sglang(_async)?"),
    ("megatron", ("model_engine", "actor_rollout_ref.actor.strategy"), "megatron"),
    ("ring_flash_attn", ("ring_attn_size", "ds.ring_attn_size"), r"[2-9]|[1-9]\d+"),
)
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
def best_model(view: RunView) -> Iterator[Fault]:
    saving = view.option("save_strategy")
    evaluating = view.option("evaluation_strategy", None) or view.option("eval_strategy", "no")
    where = view.where("load_best_model_at_end")
    if saving not in ("best", evaluating):
        why = f"saves by {saving} and evaluates by {evaluating}"
        yield view.fault(where, why=why, edit=view.spell("eval_strategy", saving))
    elif saving == "steps":
        every = view.limit("eval_steps") or view.number("logging_steps")
        if (steps := view.number("save_steps")) % every:
            why = f"saves every {steps} steps and evaluates every {every}"
            yield view.fault(where, why=why, edit=view.spell("save_steps", nearest_multiple(steps, every)))


@run_check
def packages(view: RunView) -> Iterator[Fault]:
    used = {key: each for key in _NEEDS if (each := view.run.get(key)) and each.value is not False}
    for key, setting in used.items():
        if view.facts.has(_NEEDS[key]) is False:
            view.certain = setting.certain
            yield view.fault(view.where(key), key=key, name=setting.name or key, package=_NEEDS[key])
    for name, choices in _named_packages(view):
        if all(view.facts.has(package) is False for package in choices):
            view.certain = view.run.options[name].certain
            yield view.fault(view.where(name), key=choices[0], name=name, package=choices[0])
    for name, package in _back_ends(view):
        if _lacks(view, package):
            view.certain = view.run.options[name].certain
            label = f"{name}={view.run.options[name].value}"
            yield view.fault(view.where(name), key=package, name=label, package=distribution(package))
    if unlisted := [_NEEDS[key] for key in used if view.facts.has(_NEEDS[key]) is None]:
        raise Unsettled(unlisted[0])


def _back_ends(view: RunView) -> Iterator[tuple[str, str]]:
    """The first option that selects each back end, and the back end's import name."""
    given = {name: str(each.value) for name, each in view.run.options.items() if each.known}
    for package, names, value in _BACK_ENDS:
        if name := next((name for name in names if re.fullmatch(value, given.get(name, ""))), None):
            yield name, package


def _lacks(view: RunView, package: str) -> bool:
    """A checkout on the path is no installed package, yet can be imported."""
    if any(view.facts.has(name) is not False for name in providers(package)):
        return False
    from envcheck.diagnose.import_proof.stack import PythonStack  # a healthy run has no need of it

    stack = PythonStack(view.facts)
    return stack.installed(package) is False and not stack.may_be_on_path(package)


def _named_packages(view: RunView) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The options of transformers' Trainer that call for a package, and those that would serve."""
    run = view.run
    given = {name: each.value for name, each in run.options.items() if each.known and run.framework == "trl"}
    if _BITSANDBYTES_OPTIMIZER.match(str(given.get("optim"))) and "optimizer.type" not in run.deepspeed:
        yield "optim", ("bitsandbytes",)
    loggers = given.get("report_to")
    for logger in map(str, loggers if isinstance(loggers, list | tuple) else [loggers]):
        if logger in _LOGGERS:
            yield "report_to", _LOGGERS[logger]
