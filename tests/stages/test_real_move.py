"""A real TRL 0.18 script, moved to the newest TRL with the lines that `diff` gives."""

import json
import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import envcheck
from envcheck.catalog.tables import table
from tools.rehearsals.models import write_model

SCRIPT = """\
import json
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

args = GRPOConfig(output_dir="out", use_cpu=True, num_generations=4, report_to="none", {})
trainer = GRPOTrainer("./model", lambda completions, **_: [0.0], args, Dataset.from_dict({{"prompt": ["a"]}}))
sampling = {{name: getattr(trainer.generation_config, name) for name in ("temperature", "top_p", "top_k")}}
print(json.dumps({{**args.to_dict(), **sampling, "dtype": trainer.model.dtype}}, default=str))
"""
TINY = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
SAVE = """
from transformers import AutoConfig, Qwen2ForCausalLM
Qwen2ForCausalLM(AutoConfig.from_pretrained("model")).save_pretrained("model")
"""


def effective(python, lines=""):
    Path("train.py").write_text(SCRIPT.format(lines))
    settings = json.loads(subprocess.check_output([python, "train.py"], text=True).splitlines()[-1])
    return settings | {"scale_rewards": settings["scale_rewards"] in (True, "group")}  # two spellings of one


def learning_differences(old, new):
    defaults = table("defaults")
    return {
        name
        for name in old.keys() & new.keys()
        if old[name] != new[name] and (old[name] or new[name])
        if any(fnmatchcase(name, pattern) for pattern in defaults["learning"])
    }


@pytest.mark.network
def test_the_moved_script_has_the_same_effective_settings(real_stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(Path("model"), "dense")
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | TINY))
    python = real_stack("before-dapo")
    subprocess.run([python, "-c", SAVE], check=True)
    before = effective(python)
    Path("old.json").write_text(envcheck.snapshot(python=python))

    real_stack("newest")
    assert {"beta", "loss_type"} <= learning_differences(before, effective(python))
    [warning] = [
        one for one in envcheck.diff("old.json", python, "train.py").findings if one.id == "default-changed"
    ]
    after = effective(python, ", ".join(re.findall(r"\bset ([^;]+)", warning.fix)))
    assert learning_differences(before, after) == set()
    assert after["gradient_checkpointing"] == before["gradient_checkpointing"]
    assert "no setting keeps max_prompt_length" in warning.fix
