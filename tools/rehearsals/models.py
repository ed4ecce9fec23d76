"""Model folders with the real sizes in their configs, a tokenizer of bytes, and no weights."""

import json
from pathlib import Path
from typing import Any

_SPECIAL = (
    "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>",
    "<|video_pad|>",
)  # fmt: skip
_ID = {token: 256 + position for position, token in enumerate(_SPECIAL)}
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message['role'] + '\n' }}"
    "{% if message['content'] is string or not message['content'] %}{{ '' + message['content'] }}{% else %}"
    "{% for part in message['content'] %}{% if part['type'] == 'image' %}"
    "<|vision_start|><|image_pad|><|vision_end|>{% else %}{{ '' + part['text'] }}{% endif %}{% endfor %}"
    "{% endif %}<|im_end|>{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}"
)
_TEXT = {
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 36,
    "max_position_embeddings": 32768,
    "rope_theta": 1000000.0,
    "torch_dtype": "bfloat16",
    "bos_token_id": _ID["<|endoftext|>"],
    "eos_token_id": _ID["<|im_end|>"],
}
CONFIGS: dict[str, dict[str, Any]] = {
    "dense": {"architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2"},
    "experts": {
        "architectures": ["Qwen2MoeForCausalLM"],
        "model_type": "qwen2_moe",
        "num_experts": 60,
        "num_experts_per_tok": 4,
        "moe_intermediate_size": 1408,
        "shared_expert_intermediate_size": 5632,
    },
    "vision": {
        "architectures": ["Qwen2_5_VLForConditionalGeneration"],
        "model_type": "qwen2_5_vl",
        "image_token_id": _ID["<|image_pad|>"],
        "video_token_id": _ID["<|video_pad|>"],
        "vision_start_token_id": _ID["<|vision_start|>"],
        "vision_end_token_id": _ID["<|vision_end|>"],
        "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
        "vision_config": {
            "depth": 32,
            "hidden_size": 1280,
            "intermediate_size": 3420,
            "num_heads": 16,
            "out_hidden_size": 4096,
            "fullatt_block_indexes": [7, 15, 23, 31],
        },
    },
}


def write_model(folder: Path, kind: str, vocabulary: int = 320) -> None:
    """`vocabulary` may exceed the tokenizer's, as it does in released models."""
    files: dict[str, Any] = {
        "config.json": {**_TEXT, **CONFIGS[kind], "vocab_size": vocabulary},
        "tokenizer.json": _byte_tokenizer(),
        "vocab.json": _byte_tokenizer()["model"]["vocab"],
        "tokenizer_config.json": {
            "tokenizer_class": "Qwen2Tokenizer",
            "eos_token": "<|im_end|>",
            "pad_token": "<|endoftext|>",
            "unk_token": None,
            "additional_special_tokens": _SPECIAL[1:],
            "added_tokens_decoder": {token["id"]: _without_id(token) for token in _added_tokens()},
            "chat_template": _TEMPLATE,
        },
    }
    if kind == "vision":
        files["chat_template.json"] = {"chat_template": _TEMPLATE}
        files["preprocessor_config.json"] = {
            "image_processor_type": "Qwen2VLImageProcessor",
            "processor_class": "Qwen2_5_VLProcessor",
            "min_pixels": 3136,
            "max_pixels": 12845056,
            "patch_size": 14,
            "temporal_patch_size": 2,
            "merge_size": 2,
        }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "merges.txt").write_text("#version: 0.2\n")


def _byte_tokenizer() -> dict[str, Any]:
    # Byte-level BPE gives each byte a printable character, and moves the unprintable ones above 255.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    characters = [*map(chr, printable), *map(chr, range(256, 512 - len(printable)))]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": _added_tokens(),
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {text: id for id, text in enumerate(characters)}, "merges": []},
    }


def _added_tokens() -> list[dict[str, Any]]:
    switches = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return [{"id": number, "content": token, "special": True, **switches} for token, number in _ID.items()]


def _without_id(token: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in token.items() if name != "id"}
