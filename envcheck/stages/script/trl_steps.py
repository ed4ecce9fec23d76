"""Stages: grpo-step, lora-step and zero3-step."""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import Any, Callable

from envcheck.stages.script.devices import keep_gpus, usable_gpus
from envcheck.stages.script.learning import (
    COMPLETION_TOKENS,
    GENERATIONS,
    PROMPTS,
    require_changed,
    require_gradients,
    require_varied,
    score_letters,
    trainable,
)
from envcheck.stages.script.outcome import Failed
from envcheck.stages.script.packages import installed, needs, needs_trl
from envcheck.stages.script.policy import load_policy, save_policy
from envcheck.stages.script.ranks import across_ranks, become_the_only_rank, is_rank

# No optimizer is named, so Trainer's own is used and DeepSpeed compiles nothing.
ZERO3 = {
    "zero_optimization": {
        "stage": 3,
        "stage3_param_persistence_threshold": 0,
        "reduce_bucket_size": 1_000_000,  # the default is a buffer of 2 GB
    },
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "gradient_clipping": "auto",
}


def check_grpo_step() -> str:
    needs_trl()
    keep_gpus(1)  # outside a launcher, Trainer wraps the model in DataParallel if it sees several
    return train_with_trl(save_policy())


def check_lora_step() -> str:
    label = needs("peft")
    needs_trl()
    keep_gpus(1)

    from peft import LoraConfig

    # By default B starts at zero, and then A gets no gradient in the first step.
    adapter = LoraConfig(task_type="CAUSAL_LM", r=8, target_modules="all-linear", init_lora_weights=False)
    return f"With LoRA from {label}, {train_with_trl(save_policy(), adapter=adapter)}"


def check_zero3_step() -> str:
    label = needs("deepspeed")
    needs_trl()
    keep_gpus(2)
    gpus = usable_gpus()
    if not is_rank():
        if len(gpus) > 1:
            return across_ranks("zero3-step", len(gpus))
        become_the_only_rank()
    if not gpus:
        use_deepspeed_on_the_cpu()
    ranks, policy = os.environ["WORLD_SIZE"], save_policy()

    import deepspeed

    set_nccl_as_accelerate_does()
    deepspeed.init_distributed()  # or on the CPU it counts one rank while the model loads
    detail = train_with_trl(policy, deepspeed=ZERO3)
    if ranks == "1":
        gap = "" if gpus else " Not proven: ZeRO-3 sharding over GPUs."
        return f"Under ZeRO-3 from {label} with one rank, {detail}{gap}"
    return f"Under ZeRO-3 from {label} with {ranks} ranks, {detail}"


def use_deepspeed_on_the_cpu() -> None:
    # Its collectives are wrapped in torch.compile, and its shared-memory operator takes minutes of C++.
    # Neither is used on a GPU, and without them it calls gloo.
    os.environ.update(DS_ACCELERATOR="cpu", TORCH_COMPILE_DISABLE="1", TORCHDYNAMO_DISABLE="1")
    backend = importlib.import_module("deepspeed.comm.torch")  # as an attribute, that name is torch itself
    vars(backend)["build_shm_op"] = lambda: None


def set_nccl_as_accelerate_does() -> None:
    """Beside several RTX 40 cards on an old driver, accelerate demands what only its launcher sets."""
    from accelerate.utils import check_cuda_p2p_ib_support

    if not check_cuda_p2p_ib_support():
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")


def train_with_trl(
    policy: tuple[str, Any],
    score: Callable[[list[str]], list[float]] = score_letters,
    adapter: Any = None,
    **options: Any,
) -> str:
    """Run GRPOTrainer, with `options` over the GRPOConfig below, and check that it learned."""
    gpus = usable_gpus()
    set_nccl_as_accelerate_does()

    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    rewards: list[tuple[str, float]] = []

    def reward(prompts: list[str], completions: list[str], **_: Any) -> list[float]:
        scores = score(completions)
        rewards.extend(zip(prompts, scores))
        return scores

    # Only fields that every TRL from 0.14 on accepts.
    settings = {
        "output_dir": "output",
        "max_steps": 1,
        "per_device_train_batch_size": GENERATIONS,
        "gradient_accumulation_steps": 1,
        "num_generations": GENERATIONS,
        "max_completion_length": COMPLETION_TOKENS,
        "learning_rate": 1e-3,
        "use_cpu": not gpus,
        "bf16": False,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,  # it would report a NaN loss as 0
        "save_strategy": "no",
        "report_to": "none",
    }
    config = GRPOConfig(**{**settings, **options})  # first, or ZeRO-3 does not shard the model as it loads
    folder, tokenizer = policy
    trainer = GRPOTrainer(
        model=load_policy(folder),
        reward_funcs=reward,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": list(PROMPTS)}),
        processing_class=tokenizer,
        peft_config=adapter,
    )
    tensors = trainable(trainer.model)
    before, norms = values_of(tensors), watch_gradients(tensors)
    loss = trainer.train().training_loss
    after = values_of(tensors)

    require_varied(rewards)
    require_gradients(loss, norms)
    require_changed(before, after)
    if adapter and not all("lora_" in name for name in tensors):
        raise Failed("Tensors outside the LoRA adapter were trained.")
    if "deepspeed" in options and not all(map(is_sharded, tensors.values())):
        raise Failed("DeepSpeed did not shard the model, so ZeRO-3 was not in use.")
    steps = "a GRPO step" if config.max_steps == 1 else f"{config.max_steps} GRPO steps"
    return (
        f"TRL {installed('trl')} took {steps} on {gpus[0] if gpus else 'the CPU'}: rewards varied, "
        f"the loss was finite, and all {len(tensors)} trainable tensors got a gradient and changed."
    )


def watch_gradients(tensors: dict[str, Any]) -> dict[str, float]:
    """Each tensor's gradient norms, summed as they come. Trainer clears a gradient before it returns."""
    norms = dict.fromkeys(tensors, 0.0)
    for name, tensor in tensors.items():
        tensor.register_hook(lambda grad, name=name: norms.update({name: norms[name] + float(grad.norm())}))
    return norms


def values_of(tensors: dict[str, Any]) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        if any(map(is_sharded, tensors.values())):
            import deepspeed

            stack.enter_context(deepspeed.zero.GatheredParameters(list(tensors.values())))
        return {name: tensor.detach().cpu().clone() for name, tensor in tensors.items()}


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "ds_id")
