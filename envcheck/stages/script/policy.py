"""The model that the steps train: a tiny random one, or that of --model. Stage: model."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from envcheck.stages.script.outcome import Failed
from envcheck.stages.script.packages import release

MODEL_VARIABLE = "ENVCHECK_VERIFY_MODEL"
WEIGHTS = ("config.json", "generation_config.json", "*.safetensors", "pytorch_model*.bin", "*.index.json")
CHATML = (
    "{% for turn in messages %}<|im_start|>{{ turn['role'] }}\n{{ turn['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def check_model() -> str:
    """The only stage that may use the network. It returns the model's folder."""
    given = os.environ[MODEL_VARIABLE]
    folder = given if Path(given).is_absolute() else download(given)
    if not Path(folder, "config.json").is_file():
        raise Failed(f"{given} has no config.json, so it is not a transformers model.")
    return folder


def download(name: str) -> str:
    from huggingface_hub import snapshot_download

    unwanted = ["*/*", "training_args.bin"]  # ONNX exports and training logs can outweigh the model
    wanted = ["*.json", "*.txt", "*.model", "*.jinja", "*.safetensors"]
    folder = snapshot_download(name, allow_patterns=wanted, ignore_patterns=unwanted)
    if not any(Path(folder).glob("*.safetensors")):
        snapshot_download(name, allow_patterns=["pytorch_model*.bin"], ignore_patterns=unwanted)
    return str(folder)


def model_argument(given: str) -> str:
    """A folder as an absolute path, or a name on the Hub."""
    if given and Path(given).expanduser().is_dir():
        return str(Path(given).expanduser().resolve())
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", given):
        raise ValueError(given)
    return given


def save_policy() -> tuple[str, Any]:
    """A folder with the model, and its tokenizer. TRL, vLLM and verl all load the model again by its path."""
    folder, given = Path("model").resolve(), os.environ.get(MODEL_VARIABLE)
    tokenizer = real_tokenizer(given) if given else tiny_tokenizer()
    tokenizer.chat_template = getattr(tokenizer, "chat_template", None) or CHATML
    tokenizer.save_pretrained(folder)
    if given:
        for file in {file for pattern in WEIGHTS for file in Path(given).glob(pattern)}:
            (folder / file.name).symlink_to(file)
    else:
        save_tiny_model(folder, tokenizer)
    return str(folder), tokenizer


def load_policy(folder: str) -> Any:
    """In float32, where one small update changes every tensor."""
    import torch
    from transformers import AutoModelForCausalLM

    keyword = "dtype" if release("transformers") >= (4, 56) else "torch_dtype"
    return AutoModelForCausalLM.from_pretrained(folder, **{keyword: torch.float32})


def real_tokenizer(folder: str) -> Any:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def tiny_tokenizer() -> Any:
    """Shaped like Qwen2's own, as which transformers 5 may load it again, and whose markers verl demands."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    tokens = ["<|endoftext|>", "<|im_end|>", "<|im_start|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokens += [f"<{index}>" for index in range(len(tokens), 320)]  # GPU kernels like a multiple of 64
    core = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges=[]))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(tokens[:3])
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token=tokens[0],
        eos_token=tokens[1],
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],  # generate() rejects the default token_type_ids
    )


def save_tiny_model(folder: Path, tokenizer: Any) -> None:
    from transformers import AutoModelForCausalLM, Qwen2Config, set_seed

    set_seed(0)
    config = Qwen2Config(
        vocab_size=len(tokenizer),
        hidden_size=256,  # heads of 128, which every attention backend of vLLM takes
        num_attention_heads=2,
        num_key_value_heads=1,
        intermediate_size=256,
        num_hidden_layers=2,
        max_position_embeddings=1024,  # TRL before 0.26 asks vLLM for 512 and the completion
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
