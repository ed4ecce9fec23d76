"""TRL's own scripts, and what its trainers make of their options."""

import re
from dataclasses import replace

from envcheck.catalog.features import has
from envcheck.launch import accelerate
from envcheck.launch.files import Files
from envcheck.launch.frameworks import trainer
from envcheck.launch.frameworks.command_line import Training, as_own_program, read_flags_and_recipe
from envcheck.launch.frameworks.lookup import Derived, Lookup
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting

_SCRIPT = re.compile(r"(?:trl |(?:.*/)?trl[./]scripts[./])(grpo|rloo|sft|dpo|kto|reward)(?:\.py)?")


def read_command(launch: Launch, files: Files, facts: Facts) -> Training | None:
    script = _SCRIPT.fullmatch(launch.program)
    if script is None:
        return None
    entry = "RewardConfig" if script[1] == "reward" else f"{script[1].upper()}Config"
    training = as_own_program(read_flags_and_recipe(launch, files), "trl", entry)
    run = training.run
    hands_on = (
        has(facts, "trl.sft_hands_flags_on" if script[1] == "sft" else "trl.hands_flags_on") is not False
    )
    if launch.launcher or not hands_on:
        tolerant = has(facts, "trl.scripts_ignore_unknown_flags") is not False
        run = replace(run, own_options=None) if tolerant else run
        return replace(training, run=run, accelerate_flags=None if launch.launcher else {})
    handed_on = {key: option for key, option in run.options.items() if accelerate.FLAG.fullmatch(key)}
    options = {key: option for key, option in run.options.items() if key not in handed_on}
    return replace(training, run=replace(run, options=options), accelerate_flags=handed_on)


def derive(lookup: Lookup, run: Run) -> Derived:
    found = trainer.training_settings(lookup, run)
    if run.entry:
        found["grpo"] = Setting(run.entry, "GRPO" in run.entry, run.location)
    if run.entry in (*trainer.ENTRIES_WITHOUT_ROLLOUT, "TrainingArguments"):
        found.setdefault("vllm", Setting("use_vllm", False))
    if run.entry == "GRPOConfig":
        found["vllm_mode"] = found["vllm_mode"] or _only_vllm_mode(lookup.facts)
    found = trainer.with_engine(found, run)
    if (mode := found.get("vllm_mode")) and mode.value == "colocate":
        found.setdefault("vllm_dtype", Setting("dtype", "auto"))
    return found


def _only_vllm_mode(facts: Facts) -> Setting | None:
    """Before vllm_mode came, in TRL 0.18, each release had one way."""
    for successor, mode in (("trl.vllm_server", "device"), ("trl.vllm_colocate", "server")):
        if has(facts, successor) is False:
            return Setting("vllm_mode", mode)
    return None
