"""A small verl run that is known to be right."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from pathlib import Path

from envcheck.on_cpu.patching import is_installed

_EASYR1_REWARD = (
    "def compute_score(given):\n"
    "    score = lambda one: {'overall': float(len(one['response']))}\n"
    "    return list(map(score, given)) if isinstance(given, list) else score(given)\n"
)


def run(model: str) -> None:
    """Takes the place of this process."""
    from datasets import Dataset

    data, reward = f"{model}/rows.parquet", Path(model, "reward.py")
    row = {"data_source": "openai/gsm8k", "reward_model": {"ground_truth": "1"}, "extra_info": {"index": 0}}
    chat = {"prompt": [{"role": "user", "content": "1 2"}], "text": "1 2", "answer": "1"}
    Dataset.from_list([{**row, **chat}] * 8).to_parquet(data)
    spec = importlib.util.find_spec("verl")
    is_easyr1 = bool(
        spec and spec.origin and Path(spec.origin).with_name("trainer").joinpath("main.py").exists()
    )
    settings = {
        "data.train_files": data,
        "data.val_files": data,
        "trainer.n_gpus_per_node": 1,
        "trainer.logger": ["console"],
    }
    if is_easyr1:
        reward.write_text(_EASYR1_REWARD)
        settings.update(_for_easyr1(model, f"{reward}:compute_score"))
    else:
        settings.update(_for_verl(model))
    words = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    module = "verl.trainer.main" if is_easyr1 else "verl.trainer.main_ppo"
    os.execv(sys.executable, [sys.executable, "-m", module, *words])


def _for_verl(model: str) -> dict[str, object]:
    workers = {
        "model.path": model,
        "actor.ppo_mini_batch_size": 2,
        "actor.ppo_micro_batch_size_per_gpu": 2,
        "rollout.log_prob_micro_batch_size_per_gpu": 2,
        "rollout.name": "vllm",
        "rollout.n": 2,
        "rollout.tensor_model_parallel_size": 1,
        "model.use_remove_padding": is_installed("flash_attn"),
    }
    settings: dict[str, object] = {f"++actor_rollout_ref.{key}": value for key, value in workers.items()}
    if not is_installed("flash_attn"):
        settings["++actor_rollout_ref.model.override_config.attn_implementation"] = "sdpa"
    return {**settings, "algorithm.adv_estimator": "grpo", "data.train_batch_size": 2, "trainer.save_freq": 1}


def _for_easyr1(model: str, reward: str) -> dict[str, object]:
    return {
        "data.prompt_key": "text",
        "data.rollout_batch_size": 2,
        "worker.actor.model.model_path": model,
        "worker.actor.global_batch_size": 2,
        "worker.actor.micro_batch_size_per_device_for_update": 2,
        "worker.actor.micro_batch_size_per_device_for_experience": 2,
        "worker.rollout.n": 2,
        "worker.rollout.tensor_parallel_size": 1,
        "worker.reward.reward_function": reward,
    }
