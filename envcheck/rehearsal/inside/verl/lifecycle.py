"""The hooks on verl's trainer, and on the subclasses that its recipes define."""

from __future__ import annotations

import os
import sys
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of, is_installed

from .. import events, failures
from ..settings import STOP_BEFORE_WORKERS, scratch, settings
from .config import engine_name, setting

TESTED = "verl 0.5 to 0.9.1, and EasyR1"
_TRAINERS = {
    "verl.trainer.ppo.ray_trainer": "RayPPOTrainer",
    "verl.trainer.ray_trainer": "RayPPOTrainer",  # EasyR1's
    "verl.trainer.ppo.v1.trainer_base": "PPOTrainer",
}


@after_import("verl", tested=TESTED)
def _note_the_framework(_: Any) -> None:
    events.send("run", control=["verl-data"])


@after_import(*_TRAINERS, tested=TESTED)
def _follow_trainers(module: Any) -> None:
    def hook(cls: Any, /, **_: Any) -> None:
        hooks = {
            "init_workers": _before_workers,
            "_init_resource_pool_mgr": _before_workers,
            "fit": _fit,
            "_validate": _validate,
            "_save_checkpoint": _save,
        }
        for name in hooks.keys() & vars(cls).keys():
            instead_of(cls, name)(hooks[name])

    trainer = getattr(module, _TRAINERS[module.__name__])
    hook(trainer)
    trainer.__init_subclass__ = classmethod(hook)
    instead_of(module, "compute_advantage")(_with_varied_rewards)


@after_import("verl.trainer.ppo.reward", tested=TESTED)
def _keep_groups_from_the_filter(module: Any) -> None:
    @instead_of(module, "load_reward_manager")
    def load(original: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        from . import rewarding

        manager = original(config, *args, **kwargs)
        if (metric := rewarding.filtered_metric(config)) and not callable(manager):
            rewarding.vary_filtered_metric(manager, metric)
        return manager


@after_import("transfer_queue.interface", tested="TransferQueue 0.1")
def _keep_one_store(module: Any) -> None:
    @instead_of(module, "init")
    def init(original: Any, conf: Any = None) -> Any:
        if setting(conf, "backend.SimpleStorage.num_data_storage_units"):
            conf.backend.SimpleStorage.num_data_storage_units = 1
        return original(conf)


def _before_workers(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    """The config has been checked at its real sizes by now, and the data is loaded."""
    if not vars(trainer).get("envcheck_prepared"):
        trainer.envcheck_prepared = True
        _prepare(trainer)
    with events.during("model"):
        return original(trainer, *args, **kwargs)


def _prepare(trainer: Any) -> None:
    from . import rewarding, rows, shrinking

    config = trainer.config
    gpus = config.trainer.n_gpus_per_node * config.trainer.nnodes
    events.passed("launch", f"verl accepted the config for {gpus} GPUs, and built {type(trainer).__name__}.")
    events.send("training")
    events.expected("rollout")
    events.expected("reward")
    with events.during("data"):
        surveys = rows.survey(trainer)
    with events.during("reward"):
        rewarding.sweep_rewards(trainer, surveys)
    if reason := _what_needs_a_gpu(config):
        events.undecided("model", f"{reason}, so only the launch, the data and the reward were rehearsed.")
    if reason or failures.any_reported() or os.environ.get(STOP_BEFORE_WORKERS):
        events.send("stopped")
        os._exit(0)
    events.send("run", control=["verl"])
    if (metric := rewarding.filtered_metric(config)) and callable(getattr(trainer, "reward_fn", None)):
        rewarding.vary_filtered_metric(trainer.reward_fn, metric)
    training, validation = surveys
    shrinking.shrink(trainer, training.to_run(), validation.to_run(), *rows.small_limits(surveys))
    trainer.envcheck_surveys = surveys


def _what_needs_a_gpu(config: Any) -> str | None:
    strategy = str(setting(config, "actor_rollout_ref.actor.strategy", "worker.actor.strategy"))
    if not strategy.startswith("fsdp"):
        return f"The {strategy} back end cannot run on a CPU"
    if engine_name(config) not in ("vllm", "hf", "???"):
        return f"The {engine_name(config)} engine cannot run on a CPU"
    if engine_name(config) == "vllm" and is_installed("vllm") and not settings().real_engine:
        return "This vLLM is too old to run on a CPU"
    return None


def _fit(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    if vars(trainer).get("envcheck_training"):  # a subclass has called its base
        return original(trainer, *args, **kwargs)
    trainer.envcheck_training = True
    try:
        with events.during("update"):
            result = original(trainer, *args, **kwargs)
    except Exception as error:
        if note := _note_on_long_prompts(trainer):
            events.annotate(error, context=note)
        raise
    events.send("trained")
    events.send("ended")  # Ray kills its workers, which then run no exit handler
    (scratch() / "trained").touch()
    sys.stdout.flush()
    return result


def _note_on_long_prompts(trainer: Any) -> str | None:
    for one in getattr(trainer, "envcheck_surveys", ()):
        if over := [index for index, count in one.tokens.items() if count > one.limit]:
            return f"The {one.name} data has prompts over data.max_prompt_length, such as row {min(over)}."
    return None


def _validate(original: Any, *args: Any, **kwargs: Any) -> Any:
    with events.during("evaluate", whole=True):
        result = original(*args, **kwargs)
    events.passed("evaluate", "Validation ran on a row of each data source.")
    return result


def _save(original: Any, *args: Any, **kwargs: Any) -> Any:
    with events.during("save"):
        result = original(*args, **kwargs)
    events.passed("save", "A checkpoint was saved.")
    return result


def _with_varied_rewards(original: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    events.passed("rollout", "They reached the trainer with their rewards.")
    events.stand_in("A random model earns equal rewards, so noise was added to them for the update.")
    rewards = data.batch["token_level_rewards"] = data.batch["token_level_rewards"].clone()
    rewards[:, 0] += rewards[:, 0].clone().uniform_()
    return original(data, *args, **kwargs)
