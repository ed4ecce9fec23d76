"""Two optimizer steps of the installed GRPOTrainer, with the meter read at each turn of the second."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import transformers
from accelerate.state import AcceleratorState
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from trl import GRPOConfig, GRPOTrainer

from tools.calibrate.gauge import Gauge
from tools.calibrate.meters import Allocator, Hollow
from tools.calibrate.trials import GENERATED, Trial

_WORDS = {"a": 0, "<pad>": 1, "<eos>": 2}


def measure(trial: Trial) -> dict[str, int]:
    AcceleratorState._reset_state(reset_partial_state=True)  # it keeps the last trial's precision
    on_gpu = torch.cuda.is_available()
    meter = Allocator() if on_gpu else Hollow()
    gauge = Gauge(meter)
    with tempfile.TemporaryDirectory() as folder, _stand_ins(trial, gauge, on_gpu), meter:
        transformers.AutoConfig.for_model(**trial.config).save_pretrained(folder)
        trainer = _trainer(trial, folder, on_gpu)
        trainer.use_cpu_amp = False  # on a GPU, transformers 4 leaves autocast to accelerate
        policy = trainer.model.get_base_model() if trial.lora else trainer.model
        for model in filter(None, (policy, trainer.ref_model)):
            model.model.embed_tokens.register_forward_pre_hook(gauge.before_backbone)
            model.model.norm.register_forward_hook(gauge.after_backbone)
        trainer.create_optimizer()
        for group in trainer.optimizer.param_groups:
            group["foreach"] = not group["fused"]  # torch's choice on a GPU
        first_step = True

        def after_step(*_: object) -> None:
            nonlocal first_step
            gauge.enter("idle")
            if first_step:
                gauge.bytes.clear()
            first_step = False
            gauge.bytes["weights"] = _size(policy.parameters())
            gauge.bytes["gradients"] = _size(each.grad for each in policy.parameters())
            states = trainer.optimizer.state.values()
            gauge.bytes["optimizer"] = _size(each for state in states for each in state.values())
            gauge.bytes["reference"] = _size(trainer.ref_model.parameters() if trainer.ref_model else ())

        trainer.optimizer.register_step_post_hook(after_step)
        trainer.train()
    return {name: size for name, size in gauge.bytes.items() if name != "idle" and size}


def _size(tensors: Any) -> int:
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def _trainer(trial: Trial, folder: str, on_gpu: bool) -> Any:
    from peft import LoraConfig

    words = Tokenizer(models.WordLevel(_WORDS, unk_token="a"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="<pad>",
        eos_token="<eos>",
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
    )
    fields = GRPOConfig.__dataclass_fields__
    # TRL 0.14 counts prompts, and later releases completions.
    per_prompt = 1 if "ds3_gather_for_generation" in fields else 2
    dtype = "dtype" if "vllm_enable_sleep_mode" in fields else "torch_dtype"
    config = GRPOConfig(
        output_dir=folder,
        model_init_kwargs={dtype: trial.dtype, "attn_implementation": trial.attention},
        use_cpu=not on_gpu,
        bf16=trial.bf16,
        per_device_train_batch_size=trial.batch // per_prompt,
        gradient_accumulation_steps=trial.accumulation,
        num_generations=2,
        max_completion_length=trial.completion,
        gradient_checkpointing=trial.checkpointing,
        gradient_checkpointing_kwargs={"use_reentrant": False},
        beta=trial.beta,
        max_steps=2,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **({"max_prompt_length": trial.prompt} if "max_prompt_length" in fields else {}),
    )
    modules = ["q_proj", "v_proj"] if trial.lora == "default" else trial.lora
    adapters = LoraConfig(r=trial.rank, target_modules=modules, task_type="CAUSAL_LM")
    return GRPOTrainer(
        model=folder,
        args=config,
        reward_funcs=lambda completions, **_: [float(number % 2) for number in range(len(completions))],
        train_dataset=Dataset.from_dict({"prompt": ["a " * trial.prompt] * 64}),
        processing_class=tokenizer,
        peft_config=adapters if trial.lora else None,
    )


@contextmanager
def _stand_ins(trial: Trial, gauge: Gauge, on_gpu: bool) -> Iterator[None]:
    """No weights are downloaded, and completions have the length that the trial asks for."""
    real_generate = transformers.GenerationMixin.generate

    def from_config(kind: Any, /, folder: str, **given: Any) -> Any:
        config = transformers.AutoConfig.from_pretrained(folder)
        name = "dtype" if "dtype" in given else "torch_dtype"
        dtype = getattr(torch, str(given.get(name) or "float32").removeprefix("torch."))
        config.use_cache = given.get("use_cache") is not False
        return kind._from_config(config, attn_implementation=trial.attention, **{name: dtype})

    def generate(model: Any, *ids: Any, **given: Any) -> Any:
        gauge.enter("rollout")
        given["attention_mask"][0, 0] = 0  # real batches are padded, which takes SDPA off its causal path
        tokens = real_generate(model, *ids, **given, max_new_tokens=GENERATED, use_cache=True)
        gauge.enter("idle")
        filled = torch.nn.functional.pad(tokens[:, : trial.prompt], (0, trial.completion))
        filled[0, -2:] = torch.tensor([_WORDS["<eos>"], _WORDS["<pad>"]])
        return filled

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ))  # transformers 4 leaves its precision there
        stack.enter_context(
            patch.object(transformers.PreTrainedModel, "from_pretrained", classmethod(from_config))
        )
        stack.enter_context(patch.object(transformers.GenerationMixin, "generate", generate))
        # Inference mode allocates as no_grad does, but hides casts from a dispatch mode.
        stack.enter_context(patch.object(torch, "inference_mode", torch.no_grad))
        if not on_gpu and (kernels := sys.modules.get("trl.kernels.chunked_logprob")):
            # On a GPU these work in place, in Triton and cuBLAS. Their CPU fallbacks make copies.
            for name in ("_forward_tile", "_backward_tile", "_addmm_fp32"):
                stack.enter_context(patch.object(kernels, name, lambda *_, **__: None))
            # And only there are the prompts' tokens left out before the head.
            stack.enter_context(patch("trl.trainer.utils._use_triton", lambda _: True))
        yield
