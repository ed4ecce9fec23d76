"""Run in a real stack: steps and kernels that must not fool verify.py. Prints what it said of each.

One process tries them all, because importing TRL takes far longer than a step.
"""

import json
import math
import sys
import types
from unittest.mock import patch

import peft  # noqa: F401  (before flash_attn below, which it would take for the real one)
import torch
import trl
import verify

POLICY = verify.save_policy()


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except verify.Failed as failure:
        return str(failure)


def attempt(score=verify.score_letters, **options):
    return outcome(verify.train_with_trl, POLICY, score, **options)


def with_model(change, **options):
    def changed(folder, load=verify.load_policy):
        model = load(folder)
        change(model)
        return model

    with patch.object(verify, "load_policy", changed):
        return attempt(**options)


def add_unused(model):
    model.unused = torch.nn.Parameter(torch.ones(2))


def scale_gradient(factor):
    return lambda model: model.lm_head.weight.register_hook(lambda gradient: gradient * factor)


def nan_loss(*arguments, compute=trl.GRPOTrainer.compute_loss, **keywords):
    return compute(*arguments, **keywords) + math.nan


def attention(q, k, v, causal):
    """In half precision, with flash-attn's order of dimensions."""
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -math.inf)
    return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v)


def packed_attention(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, causal):
    assert cu_seqlens_q.dtype == torch.int32
    spans = map(slice, cu_seqlens_q[:-1], cu_seqlens_q[1:])
    return torch.cat([attention(q[None, span], k[None, span], v[None, span], causal)[0] for span in spans])


def with_flash_attn(padded=attention, packed=packed_attention):
    stand_in = types.SimpleNamespace(flash_attn_func=padded, flash_attn_varlen_func=packed)
    with patch.dict(sys.modules, flash_attn=stand_in):
        return outcome(verify.compare_attention, "cpu")


said = {
    "constant reward": attempt(lambda texts: [1.0] * len(texts), weight_decay=0.1),
    "identical completions": attempt(temperature=1e-6),
    "warm-up": attempt(warmup_steps=1),
    "weight decay alone": with_model(scale_gradient(0), weight_decay=0.1),
    "tensor outside the graph": with_model(add_unused, beta=0.0),
    "overflow": with_model(scale_gradient(math.inf)),
    "frozen tensor": with_model(lambda model: model.lm_head.requires_grad_(False)),
    "lora": outcome(verify.check_lora_step),
    "right attention": with_flash_attn(),
    "attention that sees ahead": with_flash_attn(lambda *tensors, causal: attention(*tensors, False)),
    "attention across sequences": with_flash_attn(
        packed=lambda q, k, v, *_, causal: attention(q[None], k[None], v[None], causal)[0]
    ),
    "wrong backward": with_flash_attn(lambda q, k, v, causal: attention(q, 2 * k - k.detach(), v, causal)),
}
with patch.object(trl.GRPOTrainer, "compute_loss", nan_loss):
    said["nan loss"] = attempt()
print(json.dumps(said))
