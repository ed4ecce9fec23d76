"""All that each command prints, and its exit code, against a file in expected/.

After a change that is meant to alter the output, rewrite those files and read their diff:

    REWRITE_EXPECTED=1 ./dev pytest tests/cli/test_whole_output.py
"""

import os
import re
import shlex
from pathlib import Path

import pytest

EXPECTED = Path(__file__).with_name("expected")
MACHINE = "--gpu 8xA100-80GB --driver 535.104.05 --python-version 3.12 --glibc 2.35 --arch x86_64"

FILES = {
    "before.txt": "torch==2.5.1\ntransformers==4.48.2\ntrl==0.14.0\nvllm==0.7.1\n",
    "freeze.txt": "torch==2.5.1\ntransformers==4.48.2\ntrl==0.14.0\nvllm==0.6.6.post1\n",
    "requirements.txt": "torch==2.6.0\ntrl==0.14.0\nvllm==0.7.1\n",
    "train.py": """\
from trl import GRPOConfig, GRPOTrainer

config = GRPOConfig(output_dir="out", use_vllm=True, bf16=True)
GRPOTrainer(model="Qwen/Qwen2.5-7B-Instruct", reward_funcs=[], args=config).train()
""",
    "train.log": """\
Loading checkpoint shards: 100%
Traceback (most recent call last):
  File "/venv/lib/python3.12/site-packages/vllm/worker/model_runner.py", line 1691, in execute_model
    hidden_or_intermediate_states = model_executable(
RuntimeError: Expected all tensors to be on the same device, \
but found at least two devices, cuda:7 and cuda:0!
""",
    "own/acme-too-old.toml": """\
summary = "acme before 2.0 drops rewards"
title = "acme {acme} drops rewards"
detail = "It returns None for an empty completion."
severity = "warning"
when = { acme = "<2" }
fix = [{ install = ["acme>=2"] }]
""",
}


@pytest.fixture
def transcript(envcheck, tmp_path):
    """Run a command line beside FILES, and give it with its output and exit code."""
    (tmp_path / "own").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(line):
        done = envcheck(*shlex.split(line))
        return f"$ envcheck {line}\n{done.out}[exit {done.code}]\n"

    return run


def assert_as_expected(name, text):
    path = EXPECTED / f"{name}.txt"
    if os.environ.get("REWRITE_EXPECTED"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")


COMMANDS = {
    "doctor": f"doctor train.py --from freeze.txt {MACHINE}",
    "check": f"check requirements.txt --from freeze.txt {MACHINE}",
    "explain": f"explain train.log train.py --from freeze.txt {MACHINE}",
    "fit": f"fit train.py --from before.txt {MACHINE}",
    "lock": f"lock trl-vllm --offline --out lock --from freeze.txt {MACHINE}",
    "diff": "diff before.txt freeze.txt",
    "snapshot": "snapshot --from freeze.txt",
    "rules-show": "rules show vllm-device-mismatch",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_what_is_expected(name, transcript):
    assert_as_expected(name, transcript(COMMANDS[name]))


def test_verify_prints_what_is_expected(transcript, environment):
    text = transcript("verify --python env --stage imports --stage grpo-step")
    assert_as_expected("verify", text)


def test_rehearse_prints_what_is_expected(transcript, environment, tmp_path):
    (tmp_path / "run.sh").write_text("pip install trl\npython -c 'print(1)'\npyton train.py\n")
    text = transcript("rehearse run.sh --gpu 8xH100 --python env")
    assert_as_expected("rehearse", re.sub(r"/\S+\.log", "LOG", text))


def test_rules_list_prints_what_is_expected(transcript):
    """Of the bundled rules only one is kept, and padding is cut, so that a new rule changes nothing here."""
    lines = transcript("rules list --rules own").splitlines(keepends=True)
    kept = [line for line in lines if re.match(r"\$ |\[exit |acme-too-old |vllm-device-mismatch ", line)]
    assert_as_expected("rules-list", re.sub(r" {2,}", "  ", "".join(kept)))
