import pytest
from pytest import approx

GIB = 2**30
QWEN_7B = 7.616e9
PACKED = "@model.use_remove_padding=True"


def test_the_actor_keeps_fp32_shards_and_two_moments(verl, parts):
    update = parts(verl(), "update")
    assert update["gradients"] >= 4 * QWEN_7B / 8 / GIB - 0.01
    assert parts(verl(), "rollout")["optimizer"] == approx(8 * QWEN_7B / 8 / GIB, rel=0.01)


def test_an_offloaded_optimizer_is_back_for_the_update(verl, parts):
    kept, moved = verl(), verl("@actor.fsdp_config.optimizer_offload=True")
    assert "optimizer" not in parts(moved, "rollout")
    assert parts(moved, "update") == parts(kept, "update")
    assert moved.memory.host_gib == approx(8 * QWEN_7B / GIB, rel=0.01)


def test_ppo_adds_a_critic_of_its_own_size(verl, parts):
    assert "critic" not in parts(verl(), "rollout")
    ppo = "algorithm.adv_estimator=gae critic.model.path=Qwen/Qwen2.5-0.5B"
    assert parts(verl(ppo), "rollout")["critic"] == approx(12 * 0.494e9 / 8 / GIB, rel=0.02)


@pytest.mark.parametrize(
    ("packages", "resident"), [("verl==0.1 vllm==0.6.3", True), ("verl==0.2 vllm==0.6.3", False)]
)
def test_the_reference_lives_on_the_host_from_the_second_release(estimate, parts, packages, resident):
    script = "python -m verl.trainer.main_ppo actor_rollout_ref.model.path=Qwen/Qwen2.5-3B"
    assert ("reference" in parts(estimate({"train.sh": script}, packages), "update")) is resident


def test_short_sequences_save_memory_only_once_the_padding_is_removed(verl):
    def update(overrides, tokens):
        phases = verl(f"data.max_response_length=4096 {overrides}", typical_completion=tokens).memory.phases
        return next(phase.peak_gib for phase in phases if phase.name == "update")

    assert update("", 200) == update("", 2000)
    # A packed token's logits take twice a padded one's, so nearly full sequences cost more.
    assert update(PACKED, 200) < update("", 2000) < update(PACKED, 2000)


def test_a_dynamic_batch_fills_its_token_budget(verl, parts):
    report = verl(f"{PACKED} @actor.use_dynamic_bsz=True @actor.ppo_max_token_len_per_gpu=10000")
    assert parts(report, "update")["logits"] == approx(10000 * 152064 * 8 / GIB, rel=0.01)


def test_tensor_parallel_splits_the_engines_weights(verl, parts):
    one, four = (parts(verl(f"@rollout.tensor_model_parallel_size={ways}"), "rollout") for ways in (1, 4))
    assert one["weights"] - four["weights"] == approx(2 * QWEN_7B * 3 / 4 / GIB, rel=0.01)


@pytest.mark.parametrize(("vllm", "starts"), [("0.8.5", False), ("0.9.2", True)])
def test_vllm_0_8_counts_the_trainer_against_its_share(verl, vllm, starts):
    overrides = "@rollout.gpu_memory_utilization=0.25 @rollout.tensor_model_parallel_size=1"
    memory = verl(overrides, gpus=4, packages=f"verl==0.4.1 vllm=={vllm}").memory
    assert (memory.vllm_lacks_gib == 0) is starts


def test_every_expert_is_stored_but_few_are_passed(verl, parts):
    report = verl("@rollout.tensor_model_parallel_size=8", "Qwen/Qwen3-30B-A3B")
    assert parts(report, "load")["weights"] == approx(6 * 30.53e9 / 8 / GIB, rel=0.01)


def test_easyr1_is_advised_in_its_own_names(estimate):
    script = (
        "python -m verl.trainer.main config=examples/config.yaml trainer.n_gpus_per_node=4"
        " worker.actor.model.model_path=Qwen/Qwen2.5-VL-7B-Instruct"
        " worker.actor.micro_batch_size_per_device_for_update=32"
    )
    [first, *_] = estimate({"train.sh": script}, "vllm==0.10.2", "4xH100").memory.changes
    assert first.settings[0].startswith("worker.actor.micro_batch_size_per_device_for_update=")


def test_megatron_is_unknown(verl):
    memory = verl("@actor.strategy=megatron").memory
    assert (memory.verdict, memory.peak_gib) == ("unknown", None)
