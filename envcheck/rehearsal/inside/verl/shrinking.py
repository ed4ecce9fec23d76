"""Make a verl run small, once verl has checked its real settings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from envcheck.on_cpu.patching import is_installed

from .. import events
from ..services import note_logger
from ..settings import REAL_TENSOR_PARALLEL, gpus_are_known, node_gpus, scratch
from ..trainer.rows import few_rows
from .config import leaves, setting

STEPS = 2  # the second generates with the weights that the first one sent to vLLM
_SMALL_BATCH = 2
_REMOTE_LOGGERS = {
    "mlflow": "mlflow",
    "clearml": "clearml",
    "trackio": "trackio",
    "vemlp_wandb": "volcengine_ml_platform",
}
_OFF = (
    "use_torch_compile use_fused_kernels enable_activation_offload offload_policy use_shm enable_rank0_init"
)


def shrink(
    trainer: Any, trained: Sequence[int], validated: Sequence[int], prompt_length: int, response_length: int
) -> None:
    config = trainer.config
    _note_real_sizes(config)
    prompts = _SMALL_BATCH * -(-len(trained) // (STEPS * _SMALL_BATCH))
    validates = (setting(config, "trainer.test_freq", "trainer.val_freq") or 0) > 0
    if validates or setting(config, "trainer.val_before_train"):
        events.expected("evaluate")
    if (setting(config, "trainer.save_freq") or 0) > 0:
        events.expected("save")
    rules = _rules(prompts, prompt_length, response_length, validates=validates)
    for path, table, name, value in leaves(config):
        change = next(
            (change for pattern, change in rules.items() if re.search(rf"(^|\.)({pattern})$", path)), None
        )
        # A reference to another setting follows that one.
        if change and value is not None and "${" not in str(value):
            setattr(table, name, change(value))
    _start_afresh(config)
    trainer.train_dataloader = _loader(
        trainer.train_dataloader, trained, STEPS * prompts, prompts, prompt_length
    )
    trainer.val_dataloader = _loader(
        trainer.val_dataloader, validated, len(validated), len(validated), prompt_length
    )
    counts = {"total_training_steps": STEPS, "training_steps": STEPS, "steps_per_epoch": STEPS}
    vars(trainer).update({name: count for name, count in counts.items() if name in vars(trainer)})
    if "train_dataset" in vars(trainer):
        trainer.train_dataset, trainer.val_dataset = (
            trainer.train_dataloader.dataset,
            trainer.val_dataloader.dataset,
        )
    if pools := getattr(getattr(trainer, "resource_pool_manager", None), "resource_pool_spec", None):
        pools.update({name: [1] for name in pools})
    if hasattr(trainer, "_build_replay_buffer"):
        trainer.replay_buffer = trainer._build_replay_buffer()
    events.stand_in(f"Training took {STEPS} steps of {prompts} prompts, and validated and saved at the last.")


def _rules(
    prompts: int, prompt_length: int, response_length: int, *, validates: bool
) -> dict[str, Callable[[Any], Any]]:
    """By the end of a setting's path: its new value, from the real one."""
    length = prompt_length + response_length
    return {
        r"\w*micro_batch_size\w*|rollout\.n|rollout_n|val_kwargs\.n": lambda real: min(real, _SMALL_BATCH),
        r"(train|gen|rollout|mini_rollout)_batch_size": lambda real: 1 if real == 1 else prompts,
        r"ppo_mini_batch_size|global_batch_size": lambda _: _SMALL_BATCH,
        r"global_batch_size_per_device|fsdp_size|lr_warmup_steps": lambda _: -1,
        r"\w+_parallel_size|ulysses_size|n_gpus_per_node|nnodes|num_workers": lambda real: min(real, 1),
        r"(max_)?prompt_length": lambda _: prompt_length,
        r"(max_)?response_length": lambda real: min(real, response_length),
        r"\w*max_token_len_per_gpu": lambda _: _SMALL_BATCH * length,
        r"trainer\.(total_training_steps|max_steps|total_epochs)": lambda _: STEPS,
        r"trainer\.(test|val|save)_freq": lambda real: STEPS if real > 0 else real,
        r"trainer\.val_before_train": lambda real: real and not validates,
        r"trainer\.logger": _without_remote_loggers,
        r"lr_warmup_steps_ratio|lr_warmup_ratio|critic_warmup|dataloader_num_workers": lambda real: 0 * real,
        "|".join(_OFF.split()): lambda _: False,
        "use_liger": lambda real: real and not is_installed("liger_kernel"),
    }


def _note_real_sizes(config: Any) -> None:
    per_node, nodes = config.trainer.n_gpus_per_node, config.trainer.nnodes
    if gpus_are_known() and per_node > node_gpus():
        events.finding("more-ranks-than-gpus", "launch", ranks=per_node, gpus=node_gpus())
    parallel = setting(
        config, "actor_rollout_ref.rollout.tensor_model_parallel_size", "worker.rollout.tensor_parallel_size"
    )
    (scratch() / REAL_TENSOR_PARALLEL).write_text(str(parallel or 1))
    events.stand_in(
        f"One of the run's {per_node * nodes} ranks ran. The checks that verl's workers make on the real "
        "batch and parallel sizes were taken from doctor's rules.",
        topic="sizes",
    )
    events.stand_in("The CPU computed in float32. No CUDA kernel ran, and GPU memory was not measured.")


def _without_remote_loggers(real: Any) -> Any:
    """One whose package is missing stays, so that verl says so."""
    names = [real] if isinstance(real, str) else list(real)
    remote = [name for name in names if name in _REMOTE_LOGGERS and is_installed(_REMOTE_LOGGERS[name])]
    for name in remote:
        note_logger(name)
    return [name for name in names if name not in remote] if remote else real


def _start_afresh(config: Any) -> None:
    """A checkpoint that does not exist is left for verl to refuse."""
    trainer = config.trainer
    named = setting(trainer, "resume_from_path", "load_checkpoint_path")
    folder = setting(trainer, "default_local_dir", "save_checkpoint_path")
    trackers = ("latest_checkpointed_iteration.txt", "checkpoint_tracker.json")
    paths = [named] if isinstance(named, str) else [f"{folder}/{name}" for name in trackers]
    if any(map(os.path.exists, paths)):
        events.stand_in("Training did not resume from its checkpoint, which fits the real model.")
        fresh = {"resume_mode": "disable", "load_checkpoint_path": None, "find_last_checkpoint": False}
        for name in filter(lambda name: hasattr(trainer, name), fresh):
            setattr(trainer, name, fresh[name])


def _loader(real: Any, chosen: Sequence[int], count: int, batch: int, prompt_length: int) -> Any:
    data = real.dataset
    if hasattr(data, "max_prompt_length"):  # it pads to this
        data.max_prompt_length = prompt_length
    batch = 1 if real.batch_size == 1 else batch
    return type(real)(few_rows(data, count, chosen), batch_size=batch, collate_fn=real.collate_fn)
