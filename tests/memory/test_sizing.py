"""What `fit` says beside a verdict: machines, a row for each model, a logged peak, and its doubts."""

import json
from pathlib import Path

import pytest

from envcheck.catalog.models import bundled_names, from_name
from envcheck.memory.logged import Logged, read_logged
from envcheck.memory.shape import shape_of

VERL = (
    "python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo actor_rollout_ref.rollout.name=vllm"
    " actor_rollout_ref.model.path=Qwen/Qwen2.5-7B actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=4"
    " actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=4 trainer.n_gpus_per_node=8 "
)
SWIFT = (
    "NPROC_PER_NODE=4 swift rlhf --rlhf_type grpo --model Qwen/Qwen2.5-72B --tuner_type lora --use_vllm true"
    " --deepspeed zero3_offload --vllm_mode colocate --vllm_tensor_parallel_size 4 --sleep_level 1"
    " --vllm_gpu_memory_utilization 0.55 --vllm_max_model_len 1024 --max_completion_length 256 "
)
SCRIPT = """
from trl import GRPOConfig, GRPOTrainer
class Mine(GRPOTrainer):
    pass
{}("Qwen/Qwen2.5-0.5B", args=GRPOConfig(per_device_train_batch_size=4, num_generations=12)).train()
"""


def test_each_machine_that_is_listed_holds_the_run_with_its_settings(estimate):
    packages = "verl==0.6.1 vllm==0.11.0"
    memory = estimate({"run.sh": VERL}, packages, gpu=None).memory
    assert {bool(machine.settings) for machine in memory.machines} == {True, False}
    for machine in memory.machines:
        there = estimate({"run.sh": VERL + " ".join(machine.settings)}, packages, machine.gpu).memory
        assert (there.verdict, there.peak_gib) == ("fits", machine.peak_gib)


def test_with_a_gpu_no_machines_are_listed(trl):
    assert trl().memory.machines == ()


def test_a_pattern_gives_each_bundled_model_the_figure_that_it_gets_alone(estimate):
    rows = estimate({}, gpu="L40S", model="Qwen/Qwen3-*").memory.models
    assert rows[0].model == "Qwen/Qwen3-0.6B" and {row.verdict for row in rows} == {"fits", "oom"}
    alone = estimate({}, gpu="L40S", model=rows[3].model).memory
    assert (rows[3].verdict, rows[3].peak_gib) == (alone.verdict, alone.peak_gib)
    with pytest.raises(ValueError, match="no bundled model matches"):
        estimate({}, model="Nobody/*")


def test_every_bundled_name_has_a_shape():
    assert [name for name in bundled_names() if shape_of(from_name(name)) is None] == []


def test_a_config_may_leave_its_sizes_to_its_class(estimate, tmp_path):
    sizes = {
        "model_type": "gemma3_text",
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
    }
    (tmp_path / "sparse").mkdir()
    (tmp_path / "sparse/config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": sizes}))
    named = estimate({}, model="google/gemma-3-4b-it").memory
    assert estimate({}, model="sparse").memory.peak_gib == pytest.approx(named.peak_gib, rel=0.15)


def test_a_setting_that_is_not_modelled_leaves_open_only_the_verdict_that_it_could_turn(verl):
    adds = verl("reward_model.enable=True").memory
    assert adds.verdict == "unknown" and "reward_model.enable" in adds.needs
    assert verl("reward_model.enable=True", gpus=1).memory.verdict == "oom"
    assert verl("@actor.entropy_checkpointing=True").memory.verdict == "fits"
    assert verl("@actor.entropy_checkpointing=True", gpus=1).memory.verdict == "unknown"


def test_swift_gathers_one_batch_of_layers_at_a_time(estimate):
    verdicts = [
        estimate({"run.sh": SWIFT + more}, "ms-swift==4.6.0", "4xA100-80GB").memory.verdict
        for more in ("", "--move_model_batches 20")
    ]
    assert verdicts == ["oom", "fits"]


def test_a_subclass_takes_what_its_base_takes(estimate):
    own, base = (
        estimate({"t.py": SCRIPT.format(name)}, "trl==0.15.2").memory for name in ("Mine", "GRPOTrainer")
    )
    assert own.peak_gib == base.peak_gib


def test_unsloth_holds_one_copy_of_the_weights(estimate):
    script = (
        'import os\nos.environ["UNSLOTH_VLLM_STANDBY"] = "1"\nfrom unsloth import FastLanguageModel as Fast\n'
        'model, _ = Fast.from_pretrained("Qwen/Qwen3-4B", load_in_4bit=False, fast_inference=True)\n'
        "from trl import GRPOConfig, GRPOTrainer\n"
        "GRPOTrainer(Fast.get_peft_model(model), args=GRPOConfig()).train()"
    )
    assert max(phase.parts["weights"] for phase in estimate({"t.py": script}).memory.phases) < 8


def test_a_logged_peak_stands_beside_the_estimate_and_its_lengths_are_used(verl, tmp_path):
    Path("run.log").write_text(
        "step:1 - perf/max_memory_allocated_gb:np.float64(50.5) - response_length/mean:100.0\n"
        "step:2 - perf/max_memory_allocated_gb:61.25 - response_length/mean:300.0 - prompt_length/mean:90.0\n"
    )
    memory = verl(log="run.log").memory
    assert memory.logged_gib == 61.2
    assert memory.allocated_gib == verl(typical_prompt=90, typical_completion=200).memory.allocated_gib


def test_a_limit_in_a_log_is_not_taken_for_a_length():
    lines = [
        "{'max_completion_length': 512}",
        "{'completions/mean_length': '80.5'}",
        "max_memory_allocated_gb: 3",
    ]
    assert read_logged(lines) == Logged(3, None, 80)
