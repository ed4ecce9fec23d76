from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envcheck.commands.facts import collect, with_run
from envcheck.commands.target import StatedTarget, with_target
from envcheck.memory import advice
from envcheck.records.facts import Facts, Package

HEAVY = "--per_device_train_batch_size 16 --max_completion_length 2048 --gradient_checkpointing false"


def test_each_change_fits_when_it_is_pasted_into_a_trl_script(trl):
    flags = f"{HEAVY} --use_vllm --vllm_mode colocate"
    changes = trl(flags).memory.changes
    assert len(changes) == 3
    for change in changes:
        pasted, files = [flags], {}
        for setting in change.settings:
            if setting.endswith(" in a DeepSpeed config"):
                files["ds.json"] = "{" + setting.removesuffix(" in a DeepSpeed config") + "}"
                setting = "--deepspeed ds.json"
            pasted.append(setting)
        after = trl(" ".join(pasted), files=files).memory
        assert (after.verdict, after.peak_gib) == ("fits", pytest.approx(change.peak_gib, abs=0.5))


@pytest.mark.parametrize(
    ("overrides", "gpus"),
    [
        ("data.max_response_length=8192 @actor.ppo_micro_batch_size_per_gpu=16", 8),
        ("@rollout.gpu_memory_utilization=0.8", 2),
        ("@rollout.gpu_memory_utilization=0.1", 8),
        ("", 1),
    ],
)
def test_each_change_fits_when_it_is_pasted_into_a_verl_script(verl, overrides, gpus):
    changes = verl(overrides, gpus=gpus).memory.changes
    assert changes
    for change in changes:
        after = verl(" ".join([overrides, *change.settings]), gpus=gpus)
        assert (after.memory.verdict, after.memory.peak_gib) == ("fits", change.peak_gib)


def test_changes_that_keep_the_result_come_first(trl):
    kept = [
        change.same_result
        for change in trl("--dtype bfloat16 --beta 0.04", "Qwen/Qwen2.5-7B", 4).memory.changes
    ]
    assert kept[0]
    assert not kept[-1]
    assert kept == sorted(kept, reverse=True)


def test_a_smaller_batch_still_holds_whole_groups_where_trl_needs_that(trl):
    flags = "--torch_dtype bfloat16 --per_device_train_batch_size 16 --max_completion_length 1024"
    changes = trl(flags, gpus=2, packages="trl==0.15.2 transformers==4.49.0").memory.changes
    batches = [int(text.split()[1]) for each in changes for text in each.settings if "batch_size" in text]
    assert batches
    assert all(2 * batch % 8 == 0 for batch in batches)


def test_the_machines_that_are_named_fit(verl):
    machines = verl(model="Qwen/Qwen2.5-14B", gpus=2).memory.gpus_needed
    assert len(machines) == 2
    for machine in machines:
        count, _, card = machine.partition("x")
        assert verl(model="Qwen/Qwen2.5-14B", gpus=int(count), card=card).memory.verdict == "fits"


def test_advice_for_a_log_takes_the_overflow_as_a_fact(trl):
    assert trl("--dtype bfloat16 --max_completion_length 1024").memory.verdict == "fits"
    facts = with_run(with_target(collect(None, "env.txt"), StatedTarget(gpu="H100")), [Path("train.sh")])
    assert advice(facts, "update").startswith("Set --per_device_train_batch_size ")
    assert "gradient_checkpointing" in advice(replace(facts, model=None), "update")


def test_advice_with_no_run_uses_the_installed_frameworks_names():
    facts = Facts({"verl": Package("verl", "0.6.1")})
    assert "actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu" in advice(facts, "log-probs")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(
        st.sampled_from(
            [
                "data.max_prompt_length",
                "data.max_response_length",
                "data.train_batch_size",
                "trainer.n_gpus_per_node",
                "@actor.ppo_micro_batch_size_per_gpu",
                "@actor.ulysses_sequence_parallel_size",
                "@actor.use_dynamic_bsz",
                "@actor.fsdp_config.fsdp_size",
                "@rollout.n",
                "@rollout.gpu_memory_utilization",
                "@model.lora_rank",
                "@rollout.tensor_model_parallel_size",
                "@model.use_remove_padding",
            ]
        ),
        st.sampled_from(
            ["0", "-1", "1", "3", "0.5", "True", "null", "abc", "1e30", "99999999", "nan", "[1]"]
        ),
    )
)
def test_any_values_give_an_ordered_range(verl, values):
    memory = verl(" ".join(f"{name}={value}" for name, value in values.items())).memory
    assert all(0 <= phase.low_gib <= phase.peak_gib <= phase.worst_gib for phase in memory.phases)
    assert memory.peak_gib == max(phase.peak_gib for phase in memory.phases)
