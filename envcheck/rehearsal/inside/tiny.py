"""A model's config made tiny. The architecture, the vocabulary and the context length stay."""

from __future__ import annotations

from typing import Any

MARK = "envcheck_tiny"
_WIDTH, _HEADS, _HEAD, _EXPERTS, _LAYERS = 64, 2, 32, 4, 2

_SIZES = {
    **dict.fromkeys((
        "hidden_size", "embed_dim", "d_model", "n_embd", "out_hidden_size", "output_dim", "projection_dim",
        "word_embed_proj_dim", "vision_output_dim", "projector_input_dim", "projector_output_dim",
    ), _WIDTH),
    **dict.fromkeys((
        "intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size", "moe_intermediate_size",
        "shared_expert_intermediate_size", "intermediate_size_mlp", "encoder_ffn_dim", "decoder_ffn_dim",
    ), 2 * _WIDTH),
    **dict.fromkeys((
        "num_attention_heads", "num_heads", "n_head", "attention_heads", "encoder_attention_heads",
        "linear_num_key_heads", "linear_num_value_heads", "num_key_value_heads",
    ), _HEADS),
    **dict.fromkeys((
        "head_dim", "linear_key_head_dim", "linear_value_head_dim", "kv_lora_rank", "q_lora_rank",
    ), _HEAD),
    **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"), _EXPERTS),
    **dict.fromkeys(("num_experts_per_tok", "moe_k", "moe_topk"), 2),
    **dict.fromkeys(("n_group", "topk_group", "first_k_dense_replace"), 1),
}  # fmt: skip
_DEPTHS = ("num_hidden_layers", "n_layer", "num_layers", "depth", "encoder_layers", "decoder_layers")
_LAYER_NUMBERS = ("fullatt_block_indexes", "deepstack_visual_indexes", "mlp_only_layers", "moe_layers")


def shrink(config: Any) -> list[int]:
    """Change the config and those inside it in place. Returns the real sizes that were replaced."""
    before = dict(vars(config))
    replaced: list[int] = []
    for part in before.values():
        if hasattr(part, "to_diff_dict"):
            replaced += shrink(part)

    sizes = dict(_SIZES)
    if before.get("qk_rope_head_dim"):  # latent attention sizes its heads by other fields
        del sizes["head_dim"]
    for name, size in sizes.items():
        if type(before.get(name)) is int and before[name] > size:
            vars(config)[name] = size
            replaced.append(before[name])
    replaced += _shrink_depth(vars(config))
    _shrink_rope_sections(vars(config), before)
    vars(config).pop("quantization_config", None)
    return replaced


def _shrink_depth(fields: dict[str, Any]) -> list[int]:
    name = next((name for name in _DEPTHS if type(fields.get(name)) is int), None)
    if name is None or fields[name] <= _LAYERS:
        return []
    real = fields[name]
    by_layer = {
        key: value
        for key, value in fields.items()
        if isinstance(value, list) and len(value) == real and key not in (*_LAYER_NUMBERS, "architectures")
    }
    # Keep a layer of each kind, such as sliding and full attention.
    kinds = by_layer.get("layer_types", [])
    depth = max([_LAYERS, *(kinds.index(kind) + 1 for kind in kinds)])
    fields.update({key: value[:depth] for key, value in by_layer.items()}, **{name: depth})
    for key in _LAYER_NUMBERS:
        if fields.get(key):
            fields[key] = [depth - 1]
    return [real]


def _shrink_rope_sections(fields: dict[str, Any], before: dict[str, Any]) -> None:
    """Qwen's vision models split each head's rotary part in three, and the parts must add up."""
    for name in ("rope_scaling", "rope_parameters"):
        rope = fields.get(name)
        if not isinstance(rope, dict) or not before.get("num_attention_heads"):
            continue
        real_head = before.get("head_dim") or before["hidden_size"] // before["num_attention_heads"]
        head = fields.get("head_dim") or fields["hidden_size"] // fields["num_attention_heads"]
        rope = fields[name] = dict(rope)
        if rope.get("mrope_section"):
            total = sum(rope["mrope_section"]) * head // real_head
            rope["mrope_section"] = [total - 2 * (total // 3), total // 3, total // 3]
        for factors in ("long_factor", "short_factor"):
            if factors in rope:
                rope[factors] = rope[factors][: len(rope[factors]) * head // real_head]
