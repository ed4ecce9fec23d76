"""flash-attn's kernels in plain torch. The real package is imported all the same, so a bad build shows."""

from __future__ import annotations

import importlib
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of, is_installed

_TESTED = "a stand-in with the interface of flash-attn 2.8"


@after_import("flash_attn.flash_attn_interface", tested=_TESTED)
def _attention_in_torch(module: Any) -> None:
    import torch

    def attend(query: Any, key: Any, value: Any, options: dict[str, Any]) -> Any:
        """Each is [..., tokens, heads, size]."""
        groups = query.shape[-2] // key.shape[-2]
        parts = (query, key.repeat_interleave(groups, -2), value.repeat_interleave(groups, -2))
        return torch.nn.functional.scaled_dot_product_attention(
            *(part.transpose(-2, -3) for part in parts),
            is_causal=bool(options.get("causal")) and query.shape[-3] > 1,
            scale=options.get("softmax_scale"),
        ).transpose(-2, -3)

    @instead_of(module, "flash_attn_func")
    def padded(_: Any, q: Any, k: Any, v: Any, *__: Any, **options: Any) -> Any:
        return attend(q, k, v, options)

    @instead_of(module, "flash_attn_varlen_func")
    def packed(
        _: Any, q: Any, k: Any, v: Any, cu_seqlens_q: Any, cu_seqlens_k: Any, *__: Any, **options: Any
    ) -> Any:
        queries, keys = cu_seqlens_q.diff().tolist(), cu_seqlens_k.diff().tolist()
        rows = zip(q.split(queries), k.split(keys), v.split(keys))
        return torch.cat([attend(*row, options) for row in rows])


@after_import("transformers.modeling_utils", tested="transformers 4.52 to 5.27")
def _models_attend_in_torch(module: Any) -> None:
    """transformers refuses flash-attn where it sees no GPU. Where the package is missing, it still does."""

    def can_stand_in() -> bool:
        original = importlib.import_module
        return is_installed("flash_attn") and bool(original("flash_attn"))

    @instead_of(module.PreTrainedModel, "_check_and_adjust_attn_implementation")
    def adjust(original: Any, model: Any, attn_implementation: Any, *args: Any, **kwargs: Any) -> Any:
        if attn_implementation == "flash_attention_2" and can_stand_in():
            attn_implementation = None
        return original(model, attn_implementation, *args, **kwargs)

    @instead_of(module.PreTrainedModel, "_check_and_enable_flash_attn_2")  # up to 4.53
    def enable(original: Any, model_class: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        if not can_stand_in():
            return original(model_class, config, *args, **kwargs)
        config._attn_implementation = "eager"
        return config


@after_import("flash_attn.ops.triton.cross_entropy", tested=_TESTED)
def _cross_entropy_in_torch(module: Any) -> None:
    @instead_of(module, "cross_entropy_loss")
    def loss(_: Any, logits: Any, labels: Any, *__: Any, **___: Any) -> Any:
        import torch

        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        return losses, torch.zeros_like(losses)
