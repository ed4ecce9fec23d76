import pytest

import envcheck

CONFIG = """
base_model: Qwen/Qwen2.5-1.5B
rl: grpo
learning_rate: 1.0e-5
micro_batch_size: 2
gradient_accumulation_steps: 8
adapter: qlora
load_in_4bit: true
flash_attention: true
trl:
  use_vllm: true
  num_generations: 4
vllm:
  tensor_parallel_size: 2
"""
STACK = "axolotl==0.17.0\ntrl==1.5.1\ntorch==2.9.1\n"


@pytest.mark.parametrize(
    ("command", "launcher", "processes"),
    [
        ("axolotl vllm-serve grpo.yaml &\naxolotl train grpo.yaml --num-processes 2", "accelerate", 2),
        ("axolotl train grpo.yaml -- --num_processes 3", "accelerate", 3),
        ("axolotl train grpo.yaml --launcher torchrun -- --nproc_per_node=4", "torchrun", 4),
        ("axolotl train grpo.yaml --use-ray", "ray", None),
        ("accelerate launch --num_processes 5 -m axolotl.cli.train grpo.yaml", "accelerate", 5),
        ("axolotl vllm-serve grpo.yaml", None, None),
        (None, None, None),
    ],
)
def test_each_way_to_start_it_gives_the_same_settings(read, known, command, launcher, processes):
    run = read({"grpo.yaml": CONFIG, **({"train.sh": command} if command else {})})
    settings = known(run.settings)
    assert (run.framework, settings.get("launcher"), settings.get("processes")) == (
        "axolotl",
        launcher,
        processes,
    )
    expected = {
        "grpo": True,
        "lora": True,
        "quantization": "4bit",
        "attention": "flash_attention_2",
        "vllm": True,
        "generations": 4,
        "tensor_parallel": 2,
        "model": "Qwen/Qwen2.5-1.5B",
    }
    assert {key: settings[key] for key in expected} == expected


def test_a_flag_outranks_the_config(read):
    run = read("axolotl train grpo.yaml --micro-batch-size 6 --no-load-in-4bit", {"grpo.yaml": CONFIG})
    assert (run.get("micro_batch").value, run.get("quantization").value) == (6, False)


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("deepspeed: zero.json", "zero_stage", 3),
        ("deepspeed: {zero_optimization: {stage: 2}}", "zero_stage", 2),
        ("fsdp_config: {offload_params: false}", "fsdp", True),
    ],
)
def test_its_sharding_is_read(read, line, key, value):
    beside = {"grpo.yaml": CONFIG + line, "zero.json": '{"zero_optimization": {"stage": 3}}'}
    assert read("axolotl train grpo.yaml", beside).get(key).value == value


def test_bf16_is_a_fault_on_an_old_gpu_only_where_it_is_forced(write):
    def found(line):
        write({"grpo.yaml": CONFIG + line, "env.txt": STACK})
        return {each.id for each in envcheck.doctor("grpo.yaml", dump="env.txt", gpu="4xV100").findings}

    assert any("flash" in rule for rule in found("bf16: auto"))
    assert not any("bf16" in rule for rule in found("bf16: auto"))
    assert any("bf16" in rule for rule in found("bf16: true"))


def test_its_memory_is_not_estimated_as_that_of_trl(write):
    write({"grpo.yaml": CONFIG, "env.txt": STACK})
    assert "a run that is modelled" in envcheck.fit("grpo.yaml", dump="env.txt", gpu="4xH100").memory.needs
