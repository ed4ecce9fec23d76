"""No wrong "fine", and no error that rests on a guess."""

import os
from datetime import timedelta
from pathlib import Path

import pytest

import envcheck
from envcheck.catalog import index
from envcheck.errors import InputError

TRL = "trl==0.17.0 transformers==4.51.3 torch==2.6.0 accelerate==1.6.0"
RECIPE = "output_dir: out\nmodel_name_or_path: Qwen/Qwen2.5-0.5B\n"
LAUNCH = "torchrun --nproc_per_node 8 -m trl.scripts.grpo --config recipe.yaml"
A100 = {"gpu": "8xA100-80GB", "driver": "535.104.05", "python_version": "3.11"}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def severities(report):
    return {finding.id: finding.severity for finding in report.findings}


def doctor(packages, files, gpu="8xH100"):
    for name, text in {**files, "env.txt": packages.replace(" ", "\n")}.items():
        Path(name).write_text(text)
    return severities(envcheck.doctor(next(iter(files)), dump="env.txt", gpu=gpu))


def test_a_quoted_number_in_a_recipe_is_a_number():
    recipe = RECIPE + 'per_device_train_batch_size: "2"\nnum_generations: "3"\n'
    assert doctor(TRL, {"run.sh": LAUNCH, "recipe.yaml": recipe})["num-generations"] == "error"


@pytest.mark.parametrize(("key", "severity"), [("dataset_configs", "note"), ("num_generation", "warning")])
def test_an_ignored_key_is_a_warning_only_if_it_may_be_meant_for_the_trainer(key, severity):
    packages = "trl==0.15.2 transformers==4.49.0 torch==2.5.1"
    assert (
        doctor(packages, {"run.sh": LAUNCH, "recipe.yaml": f"{RECIPE}{key}: 4"})["unknown-option"] == severity
    )


def test_trls_other_dataclasses_take_their_flags_beside_a_config_of_ones_own():
    script = (
        "from transformers import Trainer, TrainingArguments\nfrom trl import ModelConfig, TrlParser\n"
        "class Mine(TrainingArguments):\n    group: int = 8\n"
        "args, model = TrlParser((Mine, ModelConfig)).parse_args_and_config()\nTrainer(args=args).train()\n"
    )
    launch = "python train.py --output_dir out --model_name_or_path m"
    assert "unknown-option" not in doctor(TRL, {"run.sh": launch, "train.py": script})


def test_a_default_on_which_the_possible_releases_differ_is_unknown():
    script = "import unsloth\nfrom trl import GRPOConfig\nGRPOConfig()\n"
    assert "bf16-before-ampere" not in doctor("unsloth==2025.5.7 torch==2.6.0", {"train.py": script}, "T4")


@pytest.mark.parametrize(("key", "alarms"), [("rollout.n_agent=5", False), ("rollout.temperature=1", True)])
def test_a_forks_own_key_may_stand_in_for_a_default(key, alarms):
    launch = f"python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo actor_rollout_ref.{key}"
    assert ("verl-single-sample" in doctor("torch==2.4.0 vllm==0.6.3", {"run.sh": launch})) == alarms


def test_a_lock_folder_is_one_environment():
    envcheck.lock("trl-vllm", out="lock", offline=True, **A100 | {"python_version": "3.12"})
    report = envcheck.doctor(dump="lock")
    assert report.nodes is None and not report.fails(strict=True)


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads any folder")
def test_unreadable_packages_are_not_an_empty_environment(environment):
    environment.site.chmod(0)
    with pytest.raises(InputError, match="cannot read"):
        envcheck.doctor(python=environment.python)
    environment.site.chmod(0o700)


@pytest.mark.parametrize(("gpu", "judged"), [("none", True), ("8xA100", False)])
def test_this_hosts_toolkit_is_not_judged_for_another_machine(tmp_path, monkeypatch, gpu, judged):
    nvcc = tmp_path / "cuda/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(nvcc.parents[1]))
    report = envcheck.check("torch==2.6.0", "deepspeed==0.16.8", gpu=gpu, python_version="3.11")
    unchecked = {one.id for one in report.unchecked}
    assert ("deepspeed-toolkit-mismatch" in unchecked) != judged
    assert judged or "deepspeed-toolkit-mismatch" not in severities(report)


@pytest.mark.parametrize(
    ("specs", "rule", "severity"),
    [
        ("vllm==0.7.2 transformers wandb math-verify", "transformers-disables-torch", "error"),
        # A package whose requirements are unknown may hold transformers back.
        ("vllm==0.7.2 transformers some-plugin", "transformers-disables-torch", "warning"),
        ("torch>=2.11 some-plugin", "driver-too-old", "error"),
        ("torch>=2.6 some-plugin", "driver-too-old", "warning"),
    ],
)
def test_an_unpinned_package_gives_an_error_only_if_every_pick_fails(specs, rule, severity):
    assert severities(envcheck.check(*specs.split(), **A100))[rule] == severity


def test_a_stale_index_does_not_know_what_an_installer_picks(monkeypatch):
    monkeypatch.setenv("ENVCHECK_TODAY", str(index.index_date() + timedelta(days=31)))
    assert not envcheck.check("vllm==0.7.2", "transformers", **A100).fails()


def test_a_prerelease_is_unchecked_since_the_index_leaves_them_out():
    report = envcheck.check("hydra-core==1.4.0.dev1", **A100)
    assert "no-such-version" in {one.id for one in report.unchecked} - set(severities(report))


def test_a_conda_file_with_a_tab_is_refused_at_its_line():
    Path("environment.yml").write_text("dependencies:\n  - pip:\n\t- trl\n")
    with pytest.raises(InputError, match=r"environment\.yml:3"):
        envcheck.check("environment.yml", **A100)


def test_a_displaced_pin_is_kept_by_holding_the_later_line():
    Path("setup.sh").write_text("pip install torch==2.5.1\npip install torchvision\n")
    [plan] = envcheck.check("setup.sh", **A100).plans
    assert plan.install == ("torchvision==0.20.1",)


ARGPARSE = """
import argparse
from trl import GRPOConfig
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=3)
parser.add_argument("--odd", action=argparse.BooleanOptionalAction, default=True)
given = parser.parse_args()
GRPOConfig("out", per_device_train_batch_size=given.batch_size, num_generations=3 if given.odd else 8)
"""


@pytest.mark.parametrize(("flags", "divides"), [("--batch 8 --no-odd", True), ("--batch 8", False)])
def test_argparses_short_and_negated_flags_are_read(flags, divides):
    found = doctor(TRL, {"run.sh": f"python train.py {flags}", "train.py": ARGPARSE}, "H100")
    assert ("num-generations" in found) != divides


@pytest.mark.parametrize(("use", "moves"), [("", False), ("AdamW([])", True)])
def test_no_package_moves_for_an_import_that_nothing_uses(use, moves):
    Path("train.py").write_text(f"from transformers import AdamW\n{use}\n")
    Path("env.txt").write_text("transformers==4.51.3\n")
    [plan] = envcheck.doctor("train.py", dump="env.txt").plans
    assert bool(plan.install) == moves


@pytest.mark.parametrize(("line", "severity"), [("trl>=1.0", "error"), ("trl>=0.17", "warning")])
def test_a_scripts_fault_is_an_error_if_every_admitted_release_has_it(line, severity):
    Path("train.py").write_text("from trl import GRPOConfig\nGRPOConfig(max_prompt_length=64)\n")
    assert severities(envcheck.check(line, "train.py", **A100))["unknown-option"] == severity


def test_a_back_end_that_no_line_installs_is_missing():
    Path("train.py").write_text("from trl import GRPOConfig\nGRPOConfig(use_vllm=True)\n")
    assert "feature-not-installed" in severities(envcheck.check(*TRL.split(), "train.py", **A100))


@pytest.mark.parametrize(("gpu", "first"), [("8xH20", "h20-old-cublas"), ("8xH100", "unknown-error")])
def test_a_worker_that_dies_in_silence_is_put_down_to_what_doctor_knows(gpu, first):
    Path("train.log").write_text("ray.exceptions.ActorDiedError: The actor died unexpectedly.\n")
    Path("env.txt").write_text("torch==2.4.0\nnvidia-cublas-cu12==12.1.3.1\n")
    assert envcheck.explain("train.log", dump="env.txt", gpu=gpu).findings[0].id == first
