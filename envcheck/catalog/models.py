"""A model's shape, from its config.json or from its name."""

import re
from collections.abc import Mapping
from typing import Any

from envcheck.catalog.tables import table
from envcheck.records.facts import Model

_DTYPES = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32"}
# Where a multimodal config keeps its language model, outermost first.
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config")


def from_config(name: str, config: Mapping[str, Any]) -> Model:
    """A value of the wrong type counts as unknown."""
    text = config
    for key in _NESTED:
        if isinstance(text.get(key), dict):
            text = {**text, **text[key]}
    text = {**_class_defaults(text), **text}
    heads, hidden = _size(text, "num_attention_heads", "n_head"), _size(text, "hidden_size", "n_embd")
    architectures = config.get("architectures")
    tied = text.get("tie_word_embeddings")
    return Model(
        name,
        type=_word(config.get("model_type")),
        architecture=_word(architectures[0]) if isinstance(architectures, list) and architectures else None,
        heads=heads,
        kv_heads=_size(text, "num_key_value_heads"),
        head_size=_size(text, "head_dim") or (hidden // heads if hidden and heads else None),
        layers=_size(text, "num_hidden_layers", "n_layer"),
        hidden=hidden,
        intermediate=_size(text, "intermediate_size"),
        vocabulary=_size(text, "vocab_size"),
        context=_context(text),
        dtype=_DTYPES.get(str(text.get("dtype") or text.get("torch_dtype"))),
        tied=tied if isinstance(tied, bool) else None,
        experts=_size(text, "num_experts", "num_local_experts", "n_routed_experts"),
        expert_intermediate=_size(text, "moe_intermediate_size"),
        active_experts=_size(text, "num_experts_per_tok"),
        shared_intermediate=_size(text, "shared_expert_intermediate_size")
        or (_size(text, "n_shared_experts") or 0) * (_size(text, "moe_intermediate_size") or 0)
        or None,
        dense_layers=_size(text, "first_k_dense_replace") or 0,
        tower_parameters=sum(_tower(text.get(key)) for key in ("vision_config", "audio_config")) or None,
        bits=_bits(config.get("quantization_config")),
        remote_code="auto_map" in config,
    )


def from_name(name: str) -> Model | None:
    """By the bundled table. A copy or a fine-tune counts if its name starts with the original's."""
    models = table("models")
    cached = re.search(r"models--[^/]+?--([^/]+)/snapshots/", name)
    stem = (cached[1] if cached else name.rstrip("/").rpartition("/")[2]).lower()
    for hub_name, shape in table("model_configs").items():
        if stem == hub_name.rpartition("/")[2].lower():  # a copy may have another context
            return Model(
                name,
                **{**shape, "context": shape.get("context") if hub_name.lower() == name.lower() else None},
            )
    for family in models["families"]:
        if found := re.match(rf"(?:{family['pattern']})(?![a-z0-9])", stem):
            row = models["shapes"].get(family.get("shapes"), {}).get(found[1], ())
            shape = dict(zip(models["columns"], row, strict=False))
            shape |= {key: value for key, value in family.items() if key not in ("pattern", "shapes")}
            lengths = (size for hub, size in models["context"].items() if re.fullmatch(hub, name.lower()))
            return Model(name, context=next(lengths, None), **shape)
    return None


def bundled_names() -> list[str]:
    """The Hub names of the models whose shapes come with envcheck."""
    return sorted({*table("models")["names"], *table("model_configs")})


def _class_defaults(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """transformers saves a nested config without the values that its class has by default."""
    known, kind = table("model_defaults"), str(config.get("model_type"))
    defaults: Mapping[str, Any] = known.get(kind) or known.get(f"{kind}_text") or {}
    return defaults if _size(config, "hidden_size", "num_hidden_layers") else {}


def _word(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _size(config: Mapping[str, Any], *keys: str) -> int | None:
    return next((config[key] for key in keys if type(config.get(key)) is int and config[key] > 0), None)


def _bits(quantization: object) -> int | None:
    """bitsandbytes has a switch for each width, and GPTQ and AWQ a number."""
    if not isinstance(quantization, dict):
        return None
    if quantization.get("load_in_4bit"):
        return 4
    if quantization.get("load_in_8bit") or quantization.get("quant_method") == "fp8":
        return 8
    bits = _size(quantization, "bits")
    return bits if bits in (4, 8) else None


def _tower(config: object) -> int:
    """The parameters in an encoder's blocks. Those whose activation is SiLU have a gated MLP."""
    if not isinstance(config, dict):
        return 0
    depth = _size(config, "depth", "encoder_layers", "num_hidden_layers") or 0
    width = _size(config, "embed_dim", "d_model", "hidden_size") or 0
    mlp = _size(config, "intermediate_size", "encoder_ffn_dim") or 4 * width
    return depth * width * (4 * width + (3 if config.get("hidden_act") == "silu" else 2) * mlp)


def _context(config: Mapping[str, Any]) -> int | None:
    """The longest that vLLM accepts: see _get_and_verify_max_len in its config."""
    length = _size(config, "max_position_embeddings", "n_positions")
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    if length and isinstance(rope, dict) and isinstance(factor := rope.get("factor"), int | float):
        kind = rope.get("rope_type") or rope.get("type")
        original = _size(rope, "original_max_position_embeddings") or length
        if kind in ("yarn", "linear", "dynamic") and 1 < factor < 1e6:
            length = max(length, original * round(factor * 100) // 100)
    return length and max(length, _size(config, "model_max_length") or 0)
