"""A small run that is known to be right: `python -m envcheck_rehearsal.control SHARDING RANKS`.

If it fails under the same hooks, a failure of the user's run may be ours.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from .launchers import start_ranks
from .patching import is_installed
from .settings import scratch


def _save_model(folder: str) -> Any:
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, Qwen2Config

    words = ["<end>", *map(str, range(63))]
    tokens = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<end>"))
    tokens.pre_tokenizer = pre_tokenizers.Whitespace()
    Qwen2Config(vocab_size=64, eos_token_id=0, architectures=["Qwen2ForCausalLM"]).save_pretrained(folder)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokens,
        eos_token="<end>",
        pad_token="<end>",
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
    )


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


def train(sharding: str) -> None:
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
    args = GRPOConfig(num_generations=2, **options)
    GRPOTrainer(folder, length, args, rows, rows, processing_class=tokenizer).train()


if __name__ == "__main__":
    if "RANK" not in os.environ and (sys.argv[1], sys.argv[2]) != ("none", "1"):
        start_ranks([sys.executable, "-m", __spec__.name, *sys.argv[1:]], int(sys.argv[2]), 1)
    train(sys.argv[1])
