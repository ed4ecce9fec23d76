"""OpenRLHF's training modules, and what their flags mean."""

import re
from dataclasses import replace

from envcheck.launch.files import Files
from envcheck.launch.frameworks.command_line import Training, as_own_program, read_flags_and_recipe
from envcheck.launch.frameworks.lookup import Derived, Lookup, converted, product
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting

_MAIN = re.compile(r"(?:.*[./])?(train_[a-z_]+)(?:\.py)?")


def read_command(launch: Launch, files: Files, facts: Facts) -> Training | None:
    main = _MAIN.fullmatch(launch.program)
    if main is None:
        return None
    training = read_flags_and_recipe(launch, files)
    if "openrlhf" in launch.program:
        return as_own_program(training, "openrlhf", main[1])
    if {"pretrain", "micro_train_batch_size"} <= training.run.options.keys():
        # A copy of its script, which may have flags of its own.
        return replace(training, run=replace(training.run, framework="openrlhf", entry=main[1]))
    return None


def derive(lookup: Lookup, run: Run) -> Derived:
    found = lookup.with_values()
    found["lora"] = converted(found.get("lora_rank"), bool)
    found["quantization"] = converted(lookup.first("quantization"), lambda on: on and "4bit")
    found["precision"] = lookup.first("precision") or converted(
        lookup.option("bf16"), lambda on: "bf16" if on else "fp32"
    )
    found["attention"] = lookup.first("attention") or converted(
        lookup.option("flash_attn"), lambda on: "flash_attention_2" if on else "eager"
    )
    if run.entry != "train_ppo_ray":
        grpo = None if run.entry == "train_ppo" else Setting("", False)
        return found | {"vllm": Setting("", False), "grpo": grpo, "nodes": None, "processes": None}
    found["grpo"] = converted(lookup.first("grpo"), lambda name: name in ("group_norm", "dr_grpo"))
    found["vllm"] = converted(lookup.first("vllm"), bool)
    found["nodes"] = lookup.first("nodes")
    found["processes"] = product(lookup.first("processes"), found["nodes"])
    return found
