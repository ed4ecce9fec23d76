"""Healthy verl projects, and faults that are each one edit of one."""

from dataclasses import replace

from tools.rehearsals.project import Project

_RUN = """\
set -x
python3 prepare.py
python3 -m verl.trainer.main_ppo \\
    algorithm.adv_estimator=grpo \\
    data.train_files=train.parquet \\
    data.val_files=test.parquet \\
    data.train_batch_size=256 \\
    data.max_prompt_length=512 \\
    data.max_response_length=1024 \\
    data.truncation=error \\
    actor_rollout_ref.model.path=$PWD/model \\
    +actor_rollout_ref.model.override_config.attn_implementation=sdpa \\
    actor_rollout_ref.model.use_remove_padding=False \\
    actor_rollout_ref.actor.ppo_mini_batch_size=64 \\
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=8 \\
    actor_rollout_ref.actor.use_kl_loss=True \\
    actor_rollout_ref.rollout.name=vllm \\
    actor_rollout_ref.rollout.n=5 \\
    actor_rollout_ref.rollout.tensor_model_parallel_size=2 \\
    actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=8 \\
    actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=8 \\
    'trainer.logger=[console]' \\
    trainer.n_gpus_per_node=8 \\
    trainer.nnodes=1 \\
    trainer.save_freq=20 \\
    trainer.test_freq=5 \\
    trainer.total_epochs=15
"""
_PREPARE = """\
from datasets import load_dataset


def for_verl(row, index):
    return {
        "data_source": "openai/gsm8k" if row["source"] == "math" else row["source"],
        "prompt": [{"role": "user", "content": row["question"]}],
        "reward_model": {"style": "rule", "ground_truth": row["answer"].split("#### ")[1]},
        "extra_info": {"index": index},
    }


data = load_dataset("json", data_files="train.jsonl", split="train").map(for_verl, with_indices=True)
data.to_parquet("train.parquet")
data.select(range(100)).to_parquet("test.parquet")
"""
_REWARD = """\
import re


def compute_score(data_source, solution_str, ground_truth, extra_info=None):
    found = re.search(r"<answer>(.*?)</answer>", solution_str)
    right = float(bool(found) and found[1] == ground_truth)
    return {"score": right, "formatted": float(bool(found))}
"""
_ON_A_CLUSTER = """\
#SBATCH --nodes=2 --gpus-per-node=4 --ntasks-per-node=1
nodes=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
ray stop --force
srun --nodes=1 --ntasks=1 -w "${nodes[0]}" ray start --head --port=6379 --block &
srun --nodes=1 --ntasks=1 -w "${nodes[1]}" ray start --address "${nodes[0]}:6379" --block &
"""


def _with(project: Project, *overrides: str) -> Project:
    return project.edited("trainer.total_epochs=15", " ".join(["trainer.total_epochs=15", *overrides]))


def _fault(project: Project, stage: str, *says: str, at: str | None = None) -> Project:
    return replace(project, fails_in=stage, says=says, at=at)


_PLAIN = Project({"run.sh": _RUN, "prepare.py": _PREPARE}, needs={"verl": ">=0.5"})
_OWN_REWARD = _with(
    replace(_PLAIN, files={**_PLAIN.files, "reward.py": _REWARD}),
    "custom_reward_function.path=reward.py",
    "custom_reward_function.name=compute_score",
)
VERL = {
    "verl": _PLAIN,
    "verl-own-reward": _OWN_REWARD,
    "verl-lora-fsdp2": _with(
        _PLAIN,
        "actor_rollout_ref.model.lora_rank=16",
        "actor_rollout_ref.rollout.load_format=safetensors",
        "actor_rollout_ref.actor.strategy=fsdp2",
        "actor_rollout_ref.actor.fsdp_config.param_offload=True",
    ),
    "verl-on-a-cluster": _with(_PLAIN, "trainer.n_gpus_per_node=4 trainer.nnodes=2")
    .edited("set -x\n", _ON_A_CLUSTER)
    .edited("python3 -m verl", "ray job submit --address http://127.0.0.1:8265 -- python3 -m verl"),
    "verl-batch-does-not-divide": _fault(
        _with(_PLAIN, "data.train_batch_size=100", "actor_rollout_ref.actor.ppo_mini_batch_size=20"),
        "launch",
        "500",
    ),
    "verl-raw-data": _fault(
        _PLAIN.edited('"reward_model":', '"unused":'),
        "reward",
        "reward_model",
    ),
    "verl-empty-data-source": _fault(_PLAIN.with_row(1700, source=""), "reward", "data_source", "1700"),
    "verl-prompt-too-long": _fault(_PLAIN.with_row(1700, question="long " * 110), "update", "1700"),
    "verl-reward-crashes": _fault(
        _OWN_REWARD.edited("bool(found) and found[1]", "found[1]"), "reward", "NoneType", at="found[1]"
    ),
    "verl-scores-differ-in-shape": _fault(
        _OWN_REWARD.with_row(60, source="code").edited(
            'return {"score"', 'return right if data_source == "code" else {"score"'
        ),
        "update",
        "score",
    ),
    "verl-heads-do-not-divide": _fault(
        _with(_PLAIN, "actor_rollout_ref.rollout.tensor_model_parallel_size=3"), "rollout", "3"
    ),
}
