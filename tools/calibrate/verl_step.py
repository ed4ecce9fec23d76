"""One update of verl's own actor on hollow tensors. It needs verl 0.7, and flash-attn's Python files.

The model is in bfloat16, as FSDP hands it to the forward pass. FSDP's own buffers are not measured.
"""

from typing import Any
from unittest.mock import patch

import torch
import transformers
from verl import DataProto
from verl.utils import torch_functional
from verl.workers.actor.dp_actor import DataParallelPPOActor
from verl.workers.config import FSDPActorConfig

from tools.calibrate.gauge import Gauge
from tools.calibrate.meters import Hollow
from tools.calibrate.trials import VerlTrial, config_of


class _CrossEntropy(torch.autograd.Function):  # type: ignore[misc]
    """Allocates as flash_attn/ops/triton/cross_entropy.py does, whose kernels need a GPU."""

    @staticmethod
    def forward(context: Any, logits: Any, in_place: bool) -> Any:
        context.save_for_backward(logits)
        context.in_place = in_place
        return torch.zeros(len(logits))

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        (logits,) = context.saved_tensors
        return logits if context.in_place else torch.empty_like(logits), None


def _log_probs(logits: Any, _: Any, inplace_backward: bool = True) -> Any:
    return -_CrossEntropy.apply(logits, inplace_backward)


def _attend(_: Any, query: Any, key: Any, value: Any, *__: Any, **___: Any) -> Any:
    """With no mask and no repeated keys, torch's kernel keeps what flash-attn's does."""
    output = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, is_causal=True, enable_gqa=True
    )
    return output.transpose(1, 2).contiguous(), None


def measure(trial: VerlTrial) -> dict[str, int]:
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
    transformers.AttentionInterface.register("like-flash", _attend)
    meter = Hollow()
    gauge = Gauge(meter)
    with patch.object(torch_functional, "logprobs_from_logits_flash_attn", _log_probs), meter:
        config = transformers.AutoConfig.for_model(**config_of(trial.model))
        model = transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16, attn_implementation="like-flash"
        )
        if trial.checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        model.model.embed_tokens.register_forward_pre_hook(gauge.before_backbone)
        model.model.norm.register_forward_hook(gauge.after_backbone)
        # FSDP takes the head's gradient, which the model counts apart.
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach(), requires_grad=False)
        settings = FSDPActorConfig(
            strategy="fsdp",
            rollout_n=1,
            ppo_mini_batch_size=trial.batch,
            ppo_micro_batch_size_per_gpu=trial.batch,
            use_remove_padding=trial.packed,
        )
        actor = DataParallelPPOActor(settings, model, torch.optim.SGD(model.parameters()))
        actor.update_policy(_batch(trial))
    return {f"verl {name}": gauge.bytes[name] for name in ("activations", "logits")}


def _batch(trial: VerlTrial) -> Any:
    whole, answers = (trial.batch, trial.prompt + trial.completion), (trial.batch, trial.completion)
    tensors = {
        "input_ids": torch.zeros(whole, dtype=torch.long),
        "attention_mask": torch.ones(whole, dtype=torch.long),
        "position_ids": torch.arange(whole[1]).repeat(trial.batch, 1),
        "responses": torch.zeros(answers, dtype=torch.long),
        "response_mask": torch.ones(answers),
        "old_log_probs": torch.zeros(answers),
        "advantages": torch.ones(answers),
    }
    return DataProto.from_dict(tensors, meta_info={"temperature": 1.0})
