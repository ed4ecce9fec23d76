"""Stages: verl-config and verl-step."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from envcheck.stages.script.devices import keep_gpus, usable_gpus, why_no_gpu
from envcheck.stages.script.imports import imports_here
from envcheck.stages.script.learning import (
    COMPLETION_TOKENS,
    GENERATIONS,
    PROMPTS,
    require_changed,
    require_gradients,
    require_varied,
    trainable,
)
from envcheck.stages.script.outcome import Failed, Skipped, last_line, shorten
from envcheck.stages.script.packages import installed, needs, release
from envcheck.stages.script.patches import CPU_GAPS, ON_THE_CPU, OWN_SOCKETS, apply_patches
from envcheck.stages.script.policy import load_policy, save_policy
from envcheck.stages.script.vllm_steps import OLDEST_ON_THE_CPU, VLLM_CONTEXT, VLLM_MEMORY_SHARE
from envcheck.stages.script.worker import OUTPUT_FILE, end_of

VERL_STEPS = 2  # the second generates with the weights that the first one sent to vLLM
# verl calls it in a Ray worker, so the rewards come back through a file.
VERL_REWARD = """
import json, pathlib

def compute_score(data_source, solution_str, ground_truth, extra_info=None, **_):
    score = sum(solution_str.encode()) % 997 / 997
    with pathlib.Path(__file__).with_name("rewards.jsonl").open("a") as log:
        log.write(json.dumps([ground_truth, score]) + "\\n")
    return score
"""


def check_verl_config() -> str:
    """The step's config, data and loss alone: no rollout, no FSDP and no Ray."""
    label = needs_recent_verl()
    folder, _ = save_policy()
    config = compose_verl(verl_overrides(folder, ampere=True))
    if release("verl") >= (0, 6):
        from verl.utils.config import validate_config

        validate_config(config=config, use_reference_policy=False, use_critic=False)
    modules = ["verl.trainer.ppo.v1"] if config.trainer.get("use_v1") else []
    if installed("vllm") and config.actor_rollout_ref.rollout.mode == "async":
        modules.append("verl.workers.rollout.vllm_rollout.vllm_async_server")
    lacking = [module for module in modules if not imports_here(module, module)]

    from verl.utils import hf_tokenizer

    tensors = learn_with_verl_losses(config, load_policy(folder), hf_tokenizer(folder))
    gap = (
        f" Not proven: {', '.join(lacking)}, which cannot be imported without a GPU driver."
        if lacking
        else ""
    )
    return (
        f"{label} accepted the step's config and read its data, and its GRPO advantage and policy loss "
        f"gave all {tensors} tensors a gradient on the CPU. That is not a verl step.{gap}"
    )


def learn_with_verl_losses(config: Any, model: Any, tokenizer: Any) -> int:
    import numpy
    import torch
    from verl.trainer.ppo import core_algos
    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.utils.dataset.rl_dataset import RLHFDataset

    row = RLHFDataset(data_files=config.data.train_files, tokenizer=tokenizer, config=config.data)[0]
    prompt, reward = row["reward_model"]["ground_truth"], get_custom_reward_fn(config)
    start = torch.tensor([tokenizer.encode(prompt)] * GENERATIONS)
    sampled = torch.randint(len(tokenizer), (GENERATIONS, COMPLETION_TOKENS))  # in place of a rollout
    rewards, mask = torch.zeros(sampled.shape), torch.ones(sampled.shape)
    rewards[:, -1] = torch.tensor([reward("", text, prompt) for text in tokenizer.batch_decode(sampled)])
    require_varied(verl_rewards())

    groups = numpy.array([prompt] * GENERATIONS, dtype=object)
    advantages, _ = core_algos.compute_grpo_outcome_advantage(rewards.clone(), mask, groups)
    if advantages[:, -1].argmax() != rewards[:, -1].argmax() or abs(float(advantages.mean())) > 1e-3:
        raise Failed("verl's GRPO advantages do not follow the rewards.")
    logits = model(torch.cat([start, sampled], dim=1)).logits[:, start.shape[1] - 1 : -1]
    log_probs = logits.log_softmax(-1).gather(-1, sampled.unsqueeze(-1)).squeeze(-1)
    batch = (log_probs.detach(), log_probs, advantages, mask)
    if hasattr(core_algos, "compute_policy_loss_vanilla"):
        from verl.utils.config import omega_conf_to_dataclass

        actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
        loss = core_algos.compute_policy_loss_vanilla(*batch, config=actor)[0]
    else:
        loss = core_algos.compute_policy_loss(*batch, cliprange=config.actor_rollout_ref.actor.clip_ratio)[0]
    loss.backward()
    gradients = {name: tensor.grad for name, tensor in trainable(model).items()}
    norms = {name: 0.0 if grad is None else float(grad.norm()) for name, grad in gradients.items()}
    require_gradients(float(loss.detach()), norms)
    return len(norms)


def check_verl_step() -> str:
    label = needs_recent_verl()
    keep_gpus(1)
    gpus = usable_gpus()
    if not installed("vllm"):
        raise Skipped("The step rolls out with vLLM, which is not installed", "a verl step")
    if not gpus and release("vllm") < OLDEST_ON_THE_CPU:
        raise Skipped(why_no_gpu(), "a verl step")

    import torch

    folder, _ = save_policy()
    overrides = verl_overrides(folder, ampere=not gpus or torch.cuda.get_device_capability(0)[0] >= 8)
    if not gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    apply_patches(OWN_SOCKETS if gpus else ON_THE_CPU)
    run_verl(overrides)
    require_varied(verl_rewards())
    # With no weight decay, KL or entropy term, only the policy's gradient can move a tensor.
    before = trainable(load_policy(folder))
    trained = Path(f"checkpoints/global_step_{VERL_STEPS}/actor/huggingface").resolve()
    require_changed(before, trainable(load_policy(str(trained))))
    return (
        f"{label} took {VERL_STEPS} GRPO steps on {gpus[0] if gpus else 'the CPU'} with FSDP and "
        f"vllm {installed('vllm')}: rewards varied, and all {len(before)} tensors changed and stayed finite."
    ) + ("" if gpus else f" Not proven: {CPU_GAPS}.")


def run_verl(overrides: list[str]) -> None:
    """As its users start it, on a Ray of its own."""
    # Ray's sockets go under its folder, and a socket's path is limited to 107 bytes.
    variables = {**os.environ, "RAY_TMPDIR": f"/proc/{os.getpid()}/cwd", "HYDRA_FULL_ERROR": "1"}
    code = subprocess.call([sys.executable, "-m", "verl.trainer.main_ppo", *overrides], env=variables)
    if code:
        output = end_of(Path(OUTPUT_FILE))
        errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", output, re.MULTILINE)
        raise Failed(f"verl exited with code {code}: {shorten(errors[-1]) if errors else last_line(output)}")


def needs_recent_verl() -> str:
    label = needs("verl")
    if release("verl") < (0, 5):
        raise Skipped(f"The step is written for verl 0.5 and later, not {label}", "a verl step")
    return label


def verl_overrides(folder: str, ampere: bool) -> list[str]:
    """Write the step's data and reward function, and return its command line."""
    from datasets import Dataset
    from omegaconf import OmegaConf

    data, reward = str(Path("data.parquet").resolve()), Path("reward.py").resolve()
    reward.write_text(VERL_REWARD)
    rows = [
        {
            "data_source": "envcheck",
            "prompt": [{"role": "user", "content": prompt}],
            "reward_model": {"style": "rule", "ground_truth": prompt},
            "extra_info": {"index": index},
        }
        for index, prompt in enumerate(PROMPTS)
    ]
    Dataset.from_list(rows).to_parquet(data)

    defaults, unset = compose_verl([]), object()
    model, actor, rollout = (f"actor_rollout_ref.{part}" for part in ("model", "actor", "rollout"))
    reward_key = "reward.custom_reward_function" if "reward" in defaults else "custom_reward_function"
    settings = {
        "algorithm.adv_estimator": "grpo",
        "data.train_files": data,
        "data.val_files": data,
        "data.train_batch_size": len(PROMPTS),
        "data.max_prompt_length": VLLM_CONTEXT // 2,
        "data.max_response_length": COMPLETION_TOKENS,
        "data.dataloader_num_workers": 0,
        f"{reward_key}.path": str(reward),
        f"{model}.path": folder,
        f"{actor}.ppo_mini_batch_size": len(PROMPTS),
        f"{actor}.ppo_micro_batch_size_per_gpu": GENERATIONS,
        f"{actor}.optim.lr": 1e-3,
        f"{actor}.optim.weight_decay": 0.0,
        f"{actor}.entropy_coeff": 0,
        f"{actor}.use_kl_loss": False,
        f"{actor}.checkpoint.save_contents": ["model", "hf_model"],
        f"{rollout}.name": "vllm",
        f"{rollout}.n": GENERATIONS,
        f"{rollout}.tensor_model_parallel_size": 1,
        f"{rollout}.gpu_memory_utilization": VLLM_MEMORY_SHARE,
        f"{rollout}.max_model_len": VLLM_CONTEXT,
        f"{rollout}.log_prob_micro_batch_size_per_gpu": GENERATIONS,
        f"{rollout}.agent.num_workers": 1,
        f"{rollout}.dtype": "bfloat16" if ampere else "float16",
        "trainer.n_gpus_per_node": 1,
        "trainer.logger": ["console"],
        "trainer.val_before_train": False,
        "trainer.total_epochs": VERL_STEPS,
        "trainer.save_freq": VERL_STEPS,
        "trainer.resume_mode": "disable",
        "trainer.default_local_dir": str(Path("checkpoints").resolve()),
    }
    in_some_releases = {
        f"{actor}.fsdp_config.dtype": settings[f"{rollout}.dtype"],
        "reward.num_workers": 1,
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
        # Ray would count a small machine's CPUs as too few, and wait for more for ever.
        "ray_kwargs.ray_init.num_cpus": 8,
        "ray_init.num_cpus": 8,
    }
    for key, value in in_some_releases.items():
        if OmegaConf.select(defaults, key, default=unset) is not unset:
            settings[key] = value
    if not ampere and f"{actor}.fsdp_config.dtype" in settings:
        # The FSDP engine of verl 0.9 accepts that dtype, but stays in bfloat16 unless this is set.
        settings[f"+{actor}.fsdp_config.mixed_precision.param_dtype"] = "fp16"
    if not (ampere and installed("flash-attn")):
        settings[f"{model}.use_remove_padding"] = False
        settings[f"+{model}.override_config.attn_implementation"] = "sdpa"
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def compose_verl(overrides: list[str]) -> Any:
    import hydra

    trainer = importlib.util.find_spec("verl.trainer")
    folder = Path(str(trainer and trainer.origin)).with_name("config")
    with hydra.initialize_config_dir(config_dir=str(folder), version_base=None):
        return hydra.compose("ppo_trainer", overrides)


def verl_rewards() -> list[tuple[str, float]]:
    lines = end_of(Path("rewards.jsonl")).splitlines()
    return [(prompt, score) for prompt, score in map(json.loads, lines)]
