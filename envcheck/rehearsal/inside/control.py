"""A small run that is known to be right. Its arguments are `SHARDING RANKS ENGINE`, `verl` or `verl-data`.

If it fails under the same hooks, a failure of the user's run may be ours.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from typing import Any

from envcheck.on_cpu.patching import is_installed

from .launchers import start_ranks
from .settings import STOP_BEFORE_WORKERS, is_first_rank, scratch
from .verl import control as verl_control


def _save_model(folder: str) -> Any:
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, Qwen2Config

    words = ["<end>", *map(str, range(63))]
    tokens = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<end>"))
    tokens.pre_tokenizer = pre_tokenizers.Whitespace()
    Qwen2Config(vocab_size=64, eos_token_id=0, architectures=["Qwen2ForCausalLM"]).save_pretrained(folder)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=tokens,
        eos_token="<end>",
        pad_token="<end>",
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
        chat_template="{% for message in messages %}{{ message['content'] }} {% endfor %}",
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def _sharding_options(sharding: str) -> dict[str, Any]:
    if sharding.startswith("zero"):
        automatic = dict.fromkeys(("train_micro_batch_size_per_gpu", "gradient_accumulation_steps"), "auto")
        zero = {"stage": int(sharding[4:]), "stage3_gather_16bit_weights_on_model_save": True}
        return {"deepspeed": {"zero_optimization": zero, "bf16": {"enabled": "auto"}, **automatic}}
    if sharding.startswith("fsdp"):
        os.environ.update(
            ACCELERATE_USE_FSDP="true",
            FSDP_VERSION=sharding[4:],
            FSDP_AUTO_WRAP_POLICY="TRANSFORMER_BASED_WRAP",
        )
    return {}


def _engine_options(mode: str, folder: str) -> dict[str, Any]:
    if mode == "server" and is_first_rank():
        subprocess.Popen(["trl", "vllm-serve", "--model", folder], env=_without_ranks())
    if mode == "server":
        (scratch() / "server").touch()
    from trl import GRPOConfig

    has_modes = mode != "none" and hasattr(GRPOConfig, "vllm_mode")
    return {"use_vllm": mode != "none", **({"vllm_mode": mode} if has_modes else {})}


def _without_ranks() -> dict[str, str]:
    own = {
        name: value for name, value in os.environ.items() if not re.search("RANK|WORLD_SIZE|MASTER_", name)
    }
    return {**own, "CUDA_VISIBLE_DEVICES": "1"}


def train(sharding: str, engine: str) -> None:
    folder = str(scratch() / f"control-{os.getpid()}")
    tokenizer = _save_model(folder)
    options = {
        "output_dir": str(scratch() / "control"),
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 2,
        "eval_strategy": "steps",
        "report_to": "none",
        "bf16": True,
        **_sharding_options(sharding),
    }
    from datasets import Dataset
    from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

    if not is_installed("trl"):
        args = TrainingArguments(**options)
        rows = Dataset.from_list([{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 16)
        Trainer(
            AutoModelForCausalLM.from_pretrained(folder), args, train_dataset=rows, eval_dataset=rows
        ).train()
        return
    from trl import GRPOConfig, GRPOTrainer

    def length(completions: list[str], **_: Any) -> list[float]:
        return [float(len(completion)) for completion in completions]

    rows = Dataset.from_list([{"prompt": f"1 2 {number}"} for number in range(16)])
    args = GRPOConfig(num_generations=2, **options, **_engine_options(engine, folder))
    GRPOTrainer(folder, length, args, rows, rows, processing_class=tokenizer).train()


if __name__ == "__main__":
    if sys.argv[1].startswith("verl"):
        os.environ[STOP_BEFORE_WORKERS] = "1" if sys.argv[1] == "verl-data" else ""
        _save_model(str(scratch() / "control"))
        verl_control.run(str(scratch() / "control"))
    if "RANK" not in os.environ and sys.argv[1:] != ["none", "1", "none"]:
        start_ranks([sys.executable, "-m", __spec__.name, *sys.argv[1:]], int(sys.argv[2]), 1)
    train(sys.argv[1], sys.argv[3])
