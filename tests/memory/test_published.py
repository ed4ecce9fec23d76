"""`allocated_gib` against the peaks that real runs on GPUs have logged.

The figures are from https://github.com/eric-haibin-lin/verl-data (branch experiments, gsm8k/) and from
https://github.com/jsboige/CoursIA (GenAI/PostTraining/_measurements). Those held out shaped nothing.
"""

import pytest

VERL_LORA = (
    "data.train_batch_size=64 data.max_prompt_length=512 data.max_response_length=1024 @model.lora_rank=32"
    " @model.use_remove_padding=True @actor.ppo_mini_batch_size=64 @actor.use_kl_loss=True @rollout.n=5"
    " @actor.entropy_coeff=0.001 @actor.fsdp_config.param_offload=True @rollout.max_model_len=1536"
    " @actor.fsdp_config.optimizer_offload=True @rollout.max_num_batched_tokens=1536"
    " @rollout.layered_summon=True"
    " @actor.ppo_micro_batch_size_per_gpu={batch} @rollout.log_prob_micro_batch_size_per_gpu={batch}"
    " @ref.log_prob_micro_batch_size_per_gpu={batch} @rollout.tensor_model_parallel_size={parallel}"
    " @rollout.gpu_memory_utilization={share}"
)
QLORA = """
from peft import LoraConfig
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from trl import GRPOConfig, GRPOTrainer

bits = BitsAndBytesConfig(load_in_4bit=True)
model = AutoModelForCausalLM.from_pretrained("Qwen/{}", quantization_config=bits)
args = GRPOConfig(per_device_train_batch_size=8, gradient_accumulation_steps=4, max_completion_length={})
GRPOTrainer(model, args=args, peft_config=LoraConfig(r=8, target_modules="all-linear")).train()
"""


@pytest.mark.parametrize(
    ("size", "gpus", "parallel", "share", "completion", "logged", "error"),
    [
        ("1.5B", 2, 2, 0.1, 219, 25.898, 0.1),
        pytest.param("3B", 2, 2, 0.1, 304, 32.369, 0.1, id="held-out-3B"),
        pytest.param("7B", 8, 2, 0.2, 269, 24.771, 0.12, id="held-out-7B"),
        pytest.param("32B", 8, 8, 0.3, 267, 42.875, 0.2, id="held-out-32B"),
    ],
)
def test_verl_with_adapters(verl, size, gpus, parallel, share, completion, logged, error):
    report = verl(
        VERL_LORA.format(batch=64 // gpus, parallel=parallel, share=share),
        f"Qwen/Qwen2.5-{size}-Instruct",
        gpus,
        packages="verl==0.4.0 vllm==0.7.3 torch==2.5.1",
        typical_prompt=103,
        typical_completion=completion,
    )
    assert report.memory.verdict == "fits"
    assert report.memory.allocated_gib == pytest.approx(logged, rel=error)


@pytest.mark.parametrize(
    ("trl", "model", "completion", "allocated", "reserved"),
    [
        ("1.12.0", "Qwen3-1.7B", 96, 2.744, 3.102),
        ("1.9.2", "Qwen3-8B", 288, 11.773, 13.658),
        pytest.param("1.9.2", "Qwen3-8B", 160, 9.155, 10.189, id="held-out-8B-160"),
        pytest.param("1.9.2", "Qwen3.5-9B", 96, 10.331, 12.062, id="held-out-9B-96"),
        pytest.param("1.9.2", "Qwen3.5-9B", 160, 12.355, 14.203, id="held-out-9B-160"),
        pytest.param("1.9.2", "Qwen3-14B", 96, 11.638, 12.512, id="held-out-14B-96"),
        pytest.param("1.9.2", "Qwen3-14B", 160, 13.001, 14.158, id="held-out-14B-160"),
    ],
)
def test_trl_with_a_quantized_model(estimate, trl, model, completion, allocated, reserved):
    files, packages = {"train.py": QLORA.format(model, completion)}, f"trl=={trl} transformers==5.12.0"
    memory = estimate(files, packages, "RTX4090", typical_prompt=12, typical_completion=completion).memory
    assert memory.allocated_gib == pytest.approx(allocated, rel=0.1)
    assert memory.low_gib <= allocated < reserved <= memory.worst_gib
