"""Apply the plan, and no error remains."""

import random
from pathlib import Path

import pytest

import envcheck

TARGET = {"gpu": "8xA100-80GB", "driver": "535.104.05", "python_version": "3.11"}
CHOICES = {
    "trl": ("==0.14.0", "==0.17.0", "==0.19.1", "==0.24.0", "==1.4.0", ""),
    "vllm": ("==0.7.2", "==0.8.5", "==0.10.2", "==0.12.0", ""),
    "transformers": ("==4.48.2", "==4.52.4", "==4.57.1", "==5.3.0", ""),
    "peft": ("==0.14.0", "==0.17.1", ""),
}


@pytest.mark.parametrize("seed", range(12))
def test_requirements_with_the_plans_pins_have_no_error(seed, tmp_path):
    chance, file = random.Random(seed), Path(tmp_path, "requirements.txt")
    lines = {name: name + chance.choice(ranges) for name, ranges in CHOICES.items()}
    file.write_text("\n".join(lines.values()))
    before = envcheck.check(file, **TARGET)
    [plan] = before.plans
    for finding in before.findings:
        named = {word.strip('"') for word in finding.fix.partition("#")[0].split() if word.startswith('"')}
        assert finding.severity == "note" or finding.id in plan.left or named <= set(plan.install)

    lines |= {spec.partition("==")[0]: spec for spec in plan.install}
    indexes = [f"--extra-index-url {word}" for word in plan.command.split() if word.startswith("https://")]
    file.write_text("\n".join([*indexes, *lines.values()]))
    assert [one.title for one in envcheck.check(file, **TARGET).findings if one.severity == "error"] == []


def test_the_trainer_does_not_go_back_a_major_release_where_a_nearer_one_works(tmp_path):
    listing, script = tmp_path / "env.txt", tmp_path / "train.sh"
    # ms-swift 3 would mend both the lack of msgspec and that of torch.jit.script.
    listing.write_text("ms-swift==4.3.2\ntorch==2.16.0\nWARNING: Package(s) not found: msgspec\n")
    script.write_text("swift rlhf --rlhf_type grpo --model Qwen/Qwen2.5-3B-Instruct --reward_funcs format\n")
    [plan] = envcheck.doctor(script, dump=listing).plans
    assert "ms-swift==4.3.0" in plan.install
