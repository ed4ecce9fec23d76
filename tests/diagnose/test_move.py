"""`diff` with launch files: what a move does to a run."""

import re
from pathlib import Path

import pytest

import envcheck

OLD = "trl==0.18.1 transformers==4.52.4 vllm==0.8.5.post1"
NEW = "trl==1.20.0 transformers==5.20.0 vllm==0.33.0"
SCRIPT = """\
from trl import GRPOConfig, GRPOTrainer
args = GRPOConfig(output_dir="out", {})
GRPOTrainer("Qwen/Qwen2.5-0.5B-Instruct", len, args=args).train()
"""
VERL = "python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo actor_rollout_ref.rollout.name=vllm "


@pytest.fixture
def move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(old, new, text, name="train.py"):
        for file, content in {
            "old": old.replace(" ", "\n"),
            "new": new.replace(" ", "\n"),
            name: text,
        }.items():
            Path(file).write_text(content)
        return {finding.id: finding for finding in envcheck.diff("old", "new", name).findings}

    return run


def test_what_is_learnt_comes_first_and_logging_stays_out(move):
    found = move(OLD, NEW, SCRIPT.format(""))["default-changed"]
    assert (found.severity, str(found.location)) == ("warning", "train.py:2")
    assert found.detail.startswith("These change what is learnt: beta 0.04 -> 0.0; loss_type bnpo -> dapo;")
    assert "speed or memory: gradient_checkpointing False -> True" in found.detail
    assert not re.search("logging_steps|report_to|vllm_|router_aux|top_k|scale_rewards", found.detail)


def test_with_the_lines_that_it_gives_only_what_no_setting_keeps_is_left(move):
    fix = move(OLD, NEW, SCRIPT.format(""))["default-changed"].fix
    lines = ", ".join(re.findall(r"set (.+?)(?:;|$)", fix))
    left = move(OLD, NEW, SCRIPT.format(lines))["default-changed"]
    assert left.detail == "These change what is learnt: max_prompt_length 512 -> None."
    assert left.fix.startswith("No setting keeps max_prompt_length")


def test_a_new_option_that_is_on_counts_only_where_it_acts(move):
    with_vllm = move(OLD, NEW, SCRIPT.format("use_vllm=True"))["default-changed"]
    assert "vllm_importance_sampling_correction=False" in with_vllm.fix
    assert "vllm_mode='server'" in with_vllm.fix
    assert "use_bias_correction_kl" not in move(OLD, NEW, SCRIPT.format("beta=0.0"))["default-changed"].detail


def test_a_dtype_that_is_now_ignored_is_told_with_its_edit(move):
    found = move(OLD, NEW, SCRIPT.format('model_init_kwargs={"torch_dtype": "bfloat16"}'))
    assert "dtype bfloat16 -> float32" in found["default-changed"].detail
    assert "dtype in place of torch_dtype" in found["trl-torch-dtype-ignored"].fix


def test_a_model_that_the_script_loads_follows_transformers(move):
    load = 'from transformers import AutoModelForCausalLM as Auto\nmodel = Auto.from_pretrained("a/b")\n'
    text = load + SCRIPT.format("").replace('"Qwen/Qwen2.5-0.5B-Instruct"', "model")
    found = move(OLD, NEW, text)["default-changed"]
    assert "dtype float32 -> auto" in found.detail
    assert "dtype='float32' in from_pretrained at train.py:2" in found.fix


def test_options_that_are_gone_get_edits_and_not_the_way_back(move):
    gone = "max_prompt_length=1, warmup_ratio=0.1, save_safetensors=True, overwrite_output_dir=True"
    fix = move(OLD, NEW, SCRIPT.format(gone))["unknown-option"].fix
    assert "warmup_steps in place of warmup_ratio" in fix and "pip install" not in fix


@pytest.mark.parametrize(
    ("old", "new", "name", "text", "line"),
    [
        (OLD, NEW, "train.sh", "trl grpo --output_dir out", "--beta 0.04 --loss_type bnpo"),
        (
            OLD,
            NEW,
            "grpo.yaml",
            "model_name_or_path: a/b\nnum_generations: 8\n",
            "beta: 0.04, loss_type: bnpo",
        ),
        ("verl==0.3.0.post1", "verl==0.9.1", "run.sh", VERL, "actor_rollout_ref.actor.entropy_coeff=0.001"),
        ("trl==0.15.2", "trl==0.16.1", "train.py", SCRIPT.format(""), "keeps loss_type"),
    ],
)
def test_the_lines_are_in_the_runs_own_syntax(move, old, new, name, text, line):
    assert line in move(old, new, text, name)["default-changed"].fix


def test_vllms_own_defaults_count_where_the_script_starts_it(move):
    text = 'from vllm import LLM\nengine = LLM("a/b")\n' + SCRIPT.format("")
    found = move("trl==0.15.2 vllm==0.7.3", "trl==0.15.2 vllm==0.8.2", text)["default-changed"]
    assert "vLLM's seed 0 -> None" in found.detail and "seed=0 in LLM at train.py:2" in found.fix


def test_a_patch_release_changes_nothing(move):
    assert not move(OLD, OLD.replace("0.18.1", "0.18.2"), SCRIPT.format(""))


def test_an_environment_is_a_side(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment.add("trl", "1.20.0")
    Path("old").write_text("trl==0.18.1\n")
    Path("train.py").write_text(SCRIPT.format(""))
    for side in (environment.root, environment.python):
        assert "default-changed" in [one.id for one in envcheck.diff("old", side, "train.py").findings]


def test_a_release_that_the_index_lacks_is_said_to_be_uncompared(move):
    found = move(OLD, "trl==99.0 transformers==5.20.0", SCRIPT.format(""))
    assert found["defaults-unknown"].severity == "warning"
    assert "learning_rate" not in str(found.get("default-changed"))


def test_a_model_that_is_loaded_to_merge_into_is_not_the_policy(move):
    merging = "from transformers import AutoModelForCausalLM\nAutoModelForCausalLM.from_pretrained('m')\n"
    assert move(OLD, NEW, SCRIPT.format("") + merging) == move(OLD, NEW, SCRIPT.format(""))


def test_the_plan_keeps_the_old_defaults_too(move):
    move(OLD, NEW, SCRIPT.format("max_prompt_length=64"))
    [plan] = envcheck.diff("old", "new", "train.py").plans
    assert {edit.id for edit in plan.edits} == {"unknown-option", "default-changed"}
