"""Hold the memory model to a file of readings, and print the worst error of each term.

./dev python -m tools.calibrate.compare tests/memory/readings.json
"""

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from envcheck.catalog.loading import dtype_keyword
from envcheck.catalog.models import from_config
from envcheck.launch import read_run
from envcheck.memory.estimate import estimate_memory
from envcheck.memory.trl.phases import TrlWorkload
from envcheck.memory.trl.sharding import state
from envcheck.memory.verl.phases import VerlWorkload
from envcheck.memory.workload import Workload, total
from envcheck.records.facts import Facts, Gpu, Machine, Package
from tools.calibrate.trials import GENERATED, Trial, VerlTrial, config_of

_SCRIPT = """
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

config = GRPOConfig(
    model_init_kwargs={{{keyword!r}: {t.dtype!r}, "attn_implementation": {t.attention!r}}},
    bf16={t.bf16}, per_device_train_batch_size={batch}, gradient_accumulation_steps={t.accumulation},
    num_generations=2, max_prompt_length={t.prompt}, max_completion_length={t.completion},
    gradient_checkpointing={t.checkpointing}, beta={t.beta},
)
GRPOTrainer(model={t.model!r}, args=config, peft_config={adapters}).train()
"""
_VERL_SCRIPT = """
python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo trainer.n_gpus_per_node=1 \\
  data.max_prompt_length={t.prompt} data.max_response_length={t.completion} \\
  actor_rollout_ref.model.path={t.model} actor_rollout_ref.model.use_remove_padding={t.packed} \\
  actor_rollout_ref.model.enable_gradient_checkpointing={t.checkpointing} \\
  actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu={t.batch}
"""


def predicted(reading: Mapping[str, Any]) -> dict[str, float]:
    packages = {name: Package(name, version) for name, version in reading["packages"].items()}
    name = reading["trial"]["model"]
    facts = Facts(packages, machine=Machine(gpus=(Gpu("H200"),)), model=from_config(name, config_of(name)))
    if "trl" in packages:
        return _of_trl(Trial(**reading["trial"]), facts)
    return _of_verl(VerlTrial(**reading["trial"]), facts) if "verl" in packages else _of_vllm(facts)


def _workload(name: str, text: str, facts: Facts) -> Workload | None:
    """By way of a user's script with the trial's settings, so that the readers are held to it too."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, name)).write_text(text)
        return estimate_memory(replace(facts, run=read_run([script], facts))).workload


def _of_verl(trial: VerlTrial, facts: Facts) -> dict[str, float]:
    plan = _workload("train.sh", _VERL_SCRIPT.format(t=trial), facts)
    assert isinstance(plan, VerlWorkload)
    forward = plan.update_pass("worst")
    return {
        "verl activations": forward.saved() + forward.lingering(),
        "verl logits": plan.update_logits("worst"),
    }


def _of_vllm(facts: Facts) -> dict[str, float]:
    script = _VERL_SCRIPT.format(t=VerlTrial(facts.model.name if facts.model else "", 1, 1, 1))
    plan = _workload("train.sh", script, facts)
    assert plan
    return {"engine weights": plan.stored(4), "cache per token": plan.shape.cache_per_token * 4}


def _of_trl(trial: Trial, facts: Facts) -> dict[str, float]:
    modules = ["q_proj", "v_proj"] if trial.lora == "default" else trial.lora
    adapters = f"LoraConfig(r={trial.rank}, target_modules={modules!r})" if trial.lora else None
    batch = trial.batch // (2 if str(facts.version("trl")).startswith("0.14.") else 1)
    script = _SCRIPT.format(t=trial, batch=batch, adapters=adapters, keyword=dtype_keyword(facts))
    plan = _workload("train.py", script, facts)
    assert isinstance(plan, TrlWorkload)
    held, phases = state(plan), plan.usage("worst", 0).phases
    generating = replace(plan, completion=replace(plan.completion, limit=GENERATED))
    return {
        "weights": held.weights,
        "gradients": held.gradients,
        "optimizer": held.optimizer,
        "reference": held.reference,
        "activations": plan.saved(trial.prompt, trial.completion),
        "logits": plan.logits(trial.prompt, trial.completion),
        "rollout": total(generating.usage("worst", 0).phases["rollout"]),
        "log-probs": total(phases.get("log-probs", {})),
        "update": total(phases["update"]),
    }


def errors(reading: Mapping[str, Any]) -> dict[str, float]:
    expected = predicted(reading)
    return {term: expected[term] / size - 1 for term, size in reading["bytes"].items()}


def main() -> None:
    found: dict[str, dict[bool, list[float]]] = defaultdict(lambda: defaultdict(list))
    for reading in json.loads(Path(sys.argv[1]).read_text()):
        for term, error in errors(reading).items():
            found[term][reading["trial"]["held_out"]].append(abs(error))
    print(f"{'':18}{'fitted on':>16}{'held out':>16}")
    for term, sides in found.items():
        cells = (f"{max(sides[side], default=0):.1%} of {len(sides[side])}" for side in (False, True))
        print(f"{term:18}" + "".join(cell.rjust(16) for cell in cells))


if __name__ == "__main__":
    main()
