import json
from pathlib import Path

import pytest
from pytest import approx

GIB = 2**30
# As the models' cards count them.
QWEN_1_5B, QWEN_7B = 1.544e9, 7.616e9
BF16 = "--dtype bfloat16"


def zero(stage, **more):
    return {"ds.json": json.dumps({"zero_optimization": {"stage": stage, **more}, "bf16": {"enabled": True}})}


@pytest.mark.parametrize(
    ("packages", "size"),
    [
        ("trl==0.24.0 transformers==4.57.1", 4),
        ("trl==0.26.0 transformers==4.57.1", 4),
        ("trl==0.26.0 transformers==5.0.0", 2),
        ("trl==0.27.0 transformers==5.0.0", 4),
    ],
)
def test_a_model_that_is_named_loads_in_the_releases_default_dtype(estimate, parts, packages, size):
    script = "from trl import GRPOConfig, GRPOTrainer\n"
    script += "GRPOTrainer(model='Qwen/Qwen2.5-1.5B', args=GRPOConfig())"
    report = estimate({"train.py": script}, packages)
    assert parts(report, "load")["weights"] == approx(QWEN_1_5B * size / GIB, rel=0.01)


def test_the_reference_is_loaded_anew_in_fp32_beside_a_bf16_policy(estimate, parts):
    script = """
from transformers import AutoModelForCausalLM
from trl import GRPOConfig, GRPOTrainer
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-1.5B", dtype="bfloat16")
GRPOTrainer(model=model, args=GRPOConfig(beta=0.04))
"""
    loaded = parts(estimate({"train.py": script}), "load")
    assert loaded["reference"] == approx(2 * loaded["weights"], rel=0.01)


@pytest.mark.parametrize(
    ("flags", "has"), [("", False), ("--beta 0.04", True), ("--beta 0.04 --use_peft", False)]
)
def test_a_reference_needs_a_penalty_and_no_adapters(trl, parts, flags, has):
    assert ("reference" in parts(trl(flags), "load")) is has


def test_each_zero_stage_shards_one_more_thing(trl, parts):
    one, two, three = (
        trl("--deepspeed ds.json", "Qwen/Qwen2.5-7B", 8, files=zero(stage)) for stage in (1, 2, 3)
    )
    assert parts(one, "rollout")["optimizer"] == approx(12 * QWEN_7B / 8 / GIB, rel=0.01)
    saved = parts(one, "update")["gradients"] - parts(two, "update")["gradients"]
    assert saved == approx(2 * QWEN_7B * 7 / 8 / GIB, abs=1.1)
    assert parts(three, "load")["weights"] == approx(parts(two, "load")["weights"] / 8, rel=0.01)


def test_zero3_gathers_the_model_to_generate_unless_told_not_to(trl, parts):
    whole, split = (
        parts(trl(f"--deepspeed ds.json {flag}", "Qwen/Qwen2.5-7B", 8, files=zero(3)), "rollout")["weights"]
        for flag in ("", "--ds3_gather_for_generation false")
    )
    assert whole == approx(2 * QWEN_7B / GIB, rel=0.01)
    assert split < whole / 3


@pytest.mark.parametrize(("device", "per_parameter"), [("cpu", 16), ("nvme", 0)])
def test_an_offloaded_optimizer_leaves_the_gpu(trl, parts, device, per_parameter):
    report = trl(
        "--deepspeed ds.json", "Qwen/Qwen2.5-7B", 4, files=zero(2, offload_optimizer={"device": device})
    )
    assert "optimizer" not in parts(report, "update")
    assert report.memory.host_gib == approx(per_parameter * QWEN_7B / GIB, rel=0.01)


def test_fsdp_shards_fp32_weights(estimate, parts):
    files = {
        "train.sh": "accelerate launch --config_file fsdp.yaml -m trl.scripts.grpo --output_dir out"
        f" --model_name_or_path Qwen/Qwen2.5-7B {BF16}",
        "fsdp.yaml": "compute_environment: LOCAL_MACHINE\ndistributed_type: FSDP\nnum_processes: 4\n",
    }
    assert parts(estimate(files, gpu="4xH100"), "load")["weights"] == approx(QWEN_7B / GIB, rel=0.01)


def test_qlora_quantizes_the_layers_but_not_the_embeddings(trl, parts):
    ends = 2 * 152064 * 3584
    report = trl(f"{BF16} --use_peft --load_in_4bit", "Qwen/Qwen2.5-7B")
    assert parts(report, "load")["weights"] == approx(((QWEN_7B - ends) * 4.5 / 8 + 2 * ends) / GIB, rel=0.02)


@pytest.mark.parametrize(
    ("stored", "flag"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "--load_in_4bit"),
        ({"quant_method": "awq", "bits": 4}, "--load_in_4bit"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": False, "load_in_8bit": True}, "--load_in_8bit"),
    ],
)
def test_a_checkpoint_that_is_stored_quantized_weighs_what_its_config_says(trl, parts, stored, flag):
    config = {"model_type": "qwen2", "hidden_size": 5120, "intermediate_size": 27648, "vocab_size": 152064}
    config |= {"num_hidden_layers": 64, "num_attention_heads": 40, "num_key_value_heads": 8}

    def weights(flags, **more):
        Path("ours").mkdir(exist_ok=True)
        Path("ours/config.json").write_text(json.dumps(config | more))
        return parts(trl(f"{BF16} --use_peft {flags}", "./ours"), "load")["weights"]

    assert weights("", quantization_config=stored) == weights(flag) < 0.6 * weights("")


def test_a_colocated_vllm_holds_its_share_through_the_update_unless_it_sleeps(trl, parts):
    flags = f"{BF16} --use_vllm --vllm_mode colocate --vllm_gpu_memory_utilization 0.5"
    awake, asleep = trl(flags), trl(f"{flags} --vllm_enable_sleep_mode")
    assert "kv-cache" in parts(asleep, "rollout")
    freed = sum(parts(awake, "update").values()) - sum(parts(asleep, "update").values())
    assert freed == approx(0.5 * awake.memory.capacity_gib, rel=0.01)


def test_a_server_takes_nothing_of_the_trainers_gpus(trl):
    memory = trl(f"{BF16} --use_vllm --vllm_mode server").memory
    assert [phase.name for phase in memory.phases] == ["load", "log-probs", "update", "weight-sync"]
    assert not any("kv-cache" in phase.parts for phase in memory.phases)


def test_a_server_in_the_files_must_have_room_for_the_model(estimate):
    script = (
        "CUDA_VISIBLE_DEVICES=0 trl vllm-serve --model Qwen/Qwen2.5-14B &\n"
        "CUDA_VISIBLE_DEVICES=1 trl grpo --model_name_or_path Qwen/Qwen2.5-14B --output_dir out --use_vllm"
        f" {BF16} --use_peft --load_in_4bit"
    )
    assert [each.id for each in estimate({"train.sh": script}, gpu="2x4090").findings] == [
        "vllm-share-too-small"
    ]


def test_liger_and_the_fused_head_do_without_full_logits(trl, parts):
    flags = f"{BF16} --use_peft --per_device_train_batch_size 16 --max_completion_length 1024"
    full = parts(trl(flags), "update")["logits"]
    assert full == approx(3 * 16 * 1024 * 151936 * 4 / GIB, rel=0.05)
    assert parts(trl(f"{flags} --use_liger_loss"), "update").get("logits", 0) < full / 8
    assert parts(trl(flags, packages="trl==1.20.0 transformers==5.25.1"), "update").get("logits", 0) < 1


def test_eager_attention_grows_with_the_square_of_the_length(trl, parts):
    def extra(length):
        flags = (
            f"{BF16} --gradient_checkpointing false --max_prompt_length 1 --max_completion_length {length}"
        )
        eager, flash = (
            parts(trl(f"{flags} --attn_implementation {name}", card="B200"), "update")["activations"]
            for name in ("eager", "flash_attention_2")
        )
        return eager - flash

    assert extra(4096) / extra(2048) == approx(4, rel=0.05)


def test_a_fork_gets_an_estimate_with_its_assumption_and_never_an_error(estimate):
    script = (
        "torchrun --nproc_per_node 2 src/grpo.py --model_name_or_path Qwen/Qwen2.5-VL-72B-Instruct"
        " --output_dir out --per_device_train_batch_size 1 --num_generations 8 --max_pixels 401408"
    )
    report = estimate({"train.sh": script}, gpu="2x4090")
    assert report.memory.verdict == "oom"
    assert any("own trainer" in each for each in report.memory.assumptions)
    assert [each.severity for each in report.findings] == ["note"]


def test_an_overflow_that_hinges_on_unseen_sharding_is_only_a_note(estimate):
    script = (
        "from trl import GRPOConfig, GRPOTrainer\nGRPOTrainer(model='Qwen/Qwen2.5-7B', args=GRPOConfig())"
    )
    report = estimate({"train.py": script}, gpu="8xH100")
    assert (report.memory.verdict, [each.severity for each in report.findings]) == ("oom", ["note"])


@pytest.mark.parametrize(
    ("more", "severity"), [("", "error"), (", optimizers=(ours, None)", "warning"), (", **more", "note")]
)
def test_an_error_needs_all_that_bears_on_it_in_sight(estimate, more, severity):
    script = "from trl import GRPOConfig, GRPOTrainer\nfrom task import more, ours\n"
    script += f"GRPOTrainer(model='Qwen/Qwen2.5-7B', args=GRPOConfig(){more})"
    assert [each.severity for each in estimate({"train.py": script}).findings] == [severity]


def test_early_trl_puts_vllm_beside_the_trainer_on_a_single_gpu(trl, parts):
    flags = "--torch_dtype bfloat16 --use_vllm --vllm_gpu_memory_utilization 0.3"
    assert "kv-cache" in parts(trl(flags, packages="trl==0.15.2 transformers==4.49.0 vllm==0.7.2"), "update")
