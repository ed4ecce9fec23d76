"""Healthy TRL projects, one for each way of launching and each kind of model."""

import json
from dataclasses import replace

from tools.rehearsals.project import Project, sum_row

_TRAIN = """\
import re

import torch
from datasets import load_dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer


def to_prompt(row):
    prompt = [{"role": "user", "content": row["question"]}]
    return {"prompt": prompt, "answer": row["answer"].split("####")[1].strip()}


def correct(completions, answer, **_):
    found = [re.search(r"<answer>(.*?)</answer>", one[0]["content"], re.S) for one in completions]
    return [float(bool(match) and match[1].strip() == right) for match, right in zip(found, answer)]


def planned(completions, **_):
    pattern = r"\\[plan\\] .+ \\[result\\] \\d+$"
    return [float(bool(re.match(pattern, one[0]["content"]))) for one in completions]


class Trainer(GRPOTrainer):
    pass


data = load_dataset("json", data_files="train.jsonl", split="train").map(to_prompt)
held_out = data.select(range(16))
args = GRPOConfig(
    output_dir="out",
    per_device_train_batch_size=8,
    per_device_eval_batch_size=8,
    num_generations=8,
    bf16=True,
    eval_strategy="steps",
    eval_steps=500,
    save_steps=500,
    warmup_steps=50,
    report_to="none",
)
trainer = Trainer(
    model="./model",
    reward_funcs=[correct, planned],
    args=args,
    train_dataset=data,
    eval_dataset=held_out,
    peft_config=LoraConfig(r=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"),
)
trainer.train()
trainer.save_model("final")
"""
_LORA = '    peft_config=LoraConfig(r=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"),\n'
_ACCELERATE = "compute_environment: LOCAL_MACHINE\nmixed_precision: bf16\nnum_processes: 8\nuse_cpu: false\n"
_FSDP = "distributed_type: FSDP\nfsdp_config: {{fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP, {}}}"
_ZERO3 = (
    "distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: 3, zero3_init_flag: true, "
    "zero3_save_16bit_model: true, offload_optimizer_device: cpu}"
)
_ZERO2 = {
    "zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu", "pin_memory": True}},
    "optimizer": {"type": "AdamW", "params": {"lr": "auto"}},
    "bf16": {"enabled": "auto"},
    "train_batch_size": 64,
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
}
_SBATCH = """\
#!/bin/bash
#SBATCH --nodes=2
#SBATCH --gres=gpu:h100:4 --ntasks-per-node 1
set -euo pipefail
module load cuda
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun --label torchrun --nnodes "$SLURM_NNODES" --nproc_per_node "$(nvidia-smi -L | wc -l)" \\
    --rdzv_backend c10d --rdzv_endpoint "$head:29500" train.py
"""
_WITH_A_SERVER = """\
CUDA_VISIBLE_DEVICES=6,7 trl vllm-serve --model ./model --tensor-parallel-size 2 &
CUDA_VISIBLE_DEVICES=0,1,2,3 accelerate launch --num_processes 4 train.py
"""
_PICTURES = """
def with_picture(row):
    from PIL import Image

    return {"images": [Image.new("RGB", (56, 84))] * row["pictures"]}


data = data.map(with_picture)
held_out ="""

PLAIN = Project({"train.py": _TRAIN}, gpu="1xH100")
_FULL = PLAIN.edited(_LORA, "")


def launched(project: Project, script: str, **more_files: str) -> Project:
    return replace(project, files={"train.sh": script, **project.files, **more_files}, gpu="8xH100")


def _accelerated(config: str) -> Project:
    return launched(_FULL, "accelerate launch --config_file config train.py\n", config=_ACCELERATE + config)


def _notebook(*cells: str) -> Project:
    content = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return replace(PLAIN, files={"train.ipynb": json.dumps({"cells": content, "nbformat": 4})})


VISION = replace(
    PLAIN.edited("held_out =", _PICTURES),
    model="vision",
    rows=300,
    row=lambda number: {**sum_row(number), "pictures": 1},
    needs={"trl": ">=0.24"},
)
DATA_PARALLEL = launched(
    PLAIN.edited("bf16=True,", "bf16=True, log_completions=True,"),
    "set -e\nrm -rf out\nexport PYTHONPATH=.\naccelerate launch train.py 2>&1 | tee train.log\n",
)
COLOCATED = replace(
    _FULL.edited("bf16=True,", 'bf16=True, use_vllm=True, vllm_mode="colocate",'),
    needs={"trl": ">=0.18", "vllm": ""},
)
HEALTHY = {
    "plain": PLAIN,
    "data-parallel": DATA_PARALLEL,
    "zero3": replace(_accelerated(_ZERO3), needs={"deepspeed": "", "trl": ">=0.15"}),
    "zero2": launched(
        replace(PLAIN.edited("bf16=True,", 'bf16=True, deepspeed="zero",'), needs={"deepspeed": ""}),
        "deepspeed --num_gpus 8 train.py\n",
        zero=json.dumps(_ZERO2),
    ),
    "fsdp": replace(_accelerated(_FSDP.format("fsdp_use_orig_params: true")), needs={"trl": ">=0.18"}),
    "fsdp2": replace(_accelerated(_FSDP.format("fsdp_version: 2")), needs={"trl": ">=0.20"}),
    "vllm-colocated": COLOCATED,
    "vllm-colocated-lora": replace(
        COLOCATED.edited("    args=args,\n", f"    args=args,\n{_LORA}"), gpu="8xH100"
    ),
    "vllm-colocated-parallel": launched(
        COLOCATED.edited("bf16=True,", "bf16=True, vllm_tensor_parallel_size=4,"),
        "accelerate launch train.py\n",
    ),
    "vllm-server": launched(COLOCATED.edited('"colocate"', '"server"'), _WITH_A_SERVER),
    "vllm-vision": replace(
        VISION.edited("bf16=True,", 'bf16=True, use_vllm=True, vllm_mode="colocate",'),
        needs={"trl": ">=0.24", "vllm": ""},
    ),
    "sbatch": launched(PLAIN, _SBATCH),
    "background": launched(PLAIN, "nohup python train.py > train.log 2>&1 &\n"),
    "notebook": _notebook("%%capture\n!pip install trl\n%env SEED=1", _TRAIN, "!ls {args.output_dir}"),
    "experts": replace(_FULL, model="experts"),
    "vision": VISION,
    "cuda-calls": PLAIN.edited(
        "trainer.train()",
        'assert torch.cuda.is_available()\nscale = torch.ones(2, device="cuda:0").half().cuda()\n'
        'trainer.model.to("cuda")\ntrainer.train()\nprint(torch.cuda.max_memory_allocated())',
    ),
    "uploads": PLAIN.edited("bf16=True,", "bf16=True, push_to_hub=True,").edited(
        'trainer.save_model("final")', 'trainer.push_to_hub()\ntrainer.model.push_to_hub("me/model")'
    ),
    "loads-its-checkpoint": PLAIN.edited("bf16=True,", "bf16=True, max_steps=500,").edited(
        'trainer.save_model("final")', 'trainer.model.load_adapter("out/checkpoint-500", "last")'
    ),
    "merges": PLAIN.edited(
        'trainer.save_model("final")',
        'trainer.save_model("final")\nfrom peft import AutoPeftModelForCausalLM\n'
        'AutoPeftModelForCausalLM.from_pretrained("final").merge_and_unload().save_pretrained("merged")',
    ),
}
