"""The stages against real torch, transformers, TRL, DeepSpeed and verl."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from envcheck.stages.assembly import standalone_script
from envcheck.stages.runner import Selection, run_stages
from envcheck.stages.script.sequence import stage_variables

pytestmark = pytest.mark.network


def stage(python, name="grpo-step"):
    return run_stages(python, Selection([name]), print)[name]


def test_gloo_gives_what_nccl_would(real_stack, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launcher = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    ranks = ["--local-addr=127.0.0.1", "--nproc-per-node=2", Path(__file__).with_name("collectives.py")]
    done = subprocess.run(
        [real_stack("newest"), *launcher, *ranks], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


def test_the_newest_stack_trains_under_zero3_and_says_what_is_unproven(real_stack, tmp_path, monkeypatch):
    python = real_stack("newest")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    results = run_stages(python, Selection(["all-reduce", "zero3-step"]), print)
    assert results["all-reduce"][:2] == (
        "passed",
        "2 ranks summed 16 MB with gloo on the CPU. Not proven: NCCL between GPUs.",
    )
    assert results["zero3-step"].status == "passed", results["zero3-step"].log
    assert "on the CPU" in results["zero3-step"].detail
    assert "all 27 trainable tensors" in results["zero3-step"].detail
    assert results["zero3-step"].detail.endswith("Not proven: ZeRO-3 sharding over GPUs.")
    assert not list(tmp_path.iterdir())


def test_a_step_or_a_kernel_that_only_looks_right_fails(real_stack, tmp_path):
    python = real_stack("newest")
    (tmp_path / "verify.py").write_text(standalone_script())
    variables = stage_variables(Selection(), str(python), tmp_path) | {"PYTHONPATH": os.fspath(tmp_path)}
    command = [python, Path(__file__).with_name("attempts.py")]
    said = json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables).splitlines()[-1])
    assert said["constant reward"].startswith("Rewards did not vary")
    assert said["identical completions"].startswith("Rewards did not vary")
    assert said["nan loss"] == "The loss was nan."
    assert said["warm-up"].startswith("27 of 27 trainable tensors did not change")
    assert said["weight decay alone"] == "1 of 27 trainable tensors got no gradient, such as lm_head.weight."
    assert said["tensor outside the graph"] == "1 of 28 trainable tensors got no gradient, such as unused."
    assert said["overflow"].startswith("1 of 27 trainable tensors got a gradient that is not finite")
    assert "all 26 trainable tensors got a gradient and changed" in said["frozen tensor"]
    assert "all 28 trainable tensors got a gradient and changed" in said["lora"]
    assert said["right attention"] is None
    assert said["attention that sees ahead"].startswith("The output of padded attention is off")
    assert said["attention across sequences"].startswith("The output of packed attention is off")
    assert said["wrong backward"].startswith("The key gradient of padded attention is off")


def test_verl_takes_the_steps_config_and_its_losses_give_gradients(real_stack):
    result = stage(real_stack("verl"), "verl-config")
    assert result.status == "passed", result.log
    assert "all 27 tensors a gradient on the CPU. That is not a verl step." in result.detail


def test_the_oldest_stack_trains(real_stack):
    result = stage(real_stack("oldest"))
    assert result.status == "passed", result.log
    assert result.detail.startswith("TRL 0.14.0 took a GRPO step on the CPU")


def test_a_stack_that_installs_cleanly_but_cannot_train_fails_with_its_cause(real_stack):
    result = stage(real_stack("mismatched"))
    assert result.status == "failed"
    assert result.detail.startswith("TypeError: GRPOTrainer._get_train_sampler() takes 1 positional argument")


ASKS_FOR_FLASH_ATTN = """
import importlib, pathlib, verify
verify.apply_patches(verify.ON_THE_CPU)
import torch
from transformers import AutoModelForCausalLM

folder, _ = verify.save_policy()

def attempt():
    try:
        model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="flash_attention_2")
        print("@", model(torch.tensor([[1, 2]])).logits.isfinite().all().item())
    except ImportError as error:
        print("@", str(error).splitlines()[0])

attempt()
for source in ("raise ImportError('undefined symbol')", ""):
    pathlib.Path("flash_attn.py").write_text(source)
    importlib.invalidate_caches()
    attempt()
"""


@pytest.mark.parametrize("stack", ["before-dapo", "newest"])
def test_on_the_cpu_a_model_may_ask_for_flash_attn_if_that_imports(real_stack, tmp_path, stack):
    (tmp_path / "verify.py").write_text(standalone_script())
    output = subprocess.check_output([real_stack(stack), "-c", ASKS_FOR_FLASH_ATTN], cwd=tmp_path, text=True)
    missing, broken, sound = (line[2:] for line in output.splitlines() if line.startswith("@ "))
    assert missing.startswith("FlashAttention2 has been toggled on")
    assert (broken, sound) == ("undefined symbol", "True")
