"""Axolotl's training command, and what its config means."""

import re
from dataclasses import replace

from envcheck.launch.files import Files
from envcheck.launch.flags import read_flags
from envcheck.launch.frameworks.command_line import Training, as_own_program, find_recipe, nested_options
from envcheck.launch.frameworks.lookup import Derived, Lookup, built_in, converted
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting
from envcheck.versions import within

_MAIN = re.compile(r"axolotl train|(?:.*/)?axolotl[./]cli[./]train(?:\.py)?")
# The flags of `axolotl train` that it hands on to accelerate: see axolotl/cli/utils/train.py.
_HANDED_ON = ("num_processes", "main_process_port")
# The switches that came before attn_implementation. Of several that are on, the first counts.
_ATTENTION = {
    "xformers_attention": "xformers",
    "sage_attention": "sage",
    "flex_attention": "flex_attention",
    "flash_attention": "flash_attention_2",
    "sdp_attention": "sdpa",
    "eager_attention": "eager",
}
_PRECISION = {"bf16": "bf16", "bfloat16": "bf16", "fp16": "fp16", "float16": "fp16"}
_QUANTIZATION = {"load_in_4bit": "4bit", "load_in_8bit": "8bit"}
_SERVER_ONLY = ("vllm_dtype", "vllm_max_model_len")
_ENGINE = (*_SERVER_ONLY, "vllm_mode", "vllm_sleep", "vllm_memory", "tensor_parallel")


def read_command(launch: Launch, files: Files, facts: Facts) -> Training | None:
    if not _MAIN.fullmatch(launch.program):
        return None
    words = launch.arguments
    end = next((index for index, word in enumerate(words) if word.text == "--"), len(words))
    arguments = read_flags(words[:end])
    recipe, seen = find_recipe(launch, arguments, files)
    options = nested_options(recipe)
    for name, flag in arguments.options.items():
        if name.startswith("no_"):
            options[name.removeprefix("no_")] = replace(flag, value=False)
        elif name not in (*_HANDED_ON, "launcher"):
            options[name] = flag
    if table := options.get("fsdp_config"):
        options.setdefault("fsdp", table)  # the table alone turns FSDP on
    seen = seen and recipe is not None and "sweep" not in options
    run = Run(
        options=options, options_whole=seen and arguments.whole, open_ended=seen and arguments.open_ended
    )
    training = as_own_program(Training(run, arguments), "axolotl", "train")
    if launch.launcher:
        return training
    flags = read_flags(words[end + 1 :])
    flags.options |= {name: flag for name, flag in arguments.options.items() if name in _HANDED_ON}
    by_ray = "use_ray" in options and options["use_ray"].value
    launcher = "ray" if by_ray else arguments.text("launcher") or "accelerate"
    return replace(training, relaunch=replace(launch, launcher=launcher, flags=flags))


def derive(lookup: Lookup, run: Run) -> Derived:
    found = lookup.with_values()
    off = built_in(run, False)
    found["grpo"] = converted(lookup.first("grpo"), lambda kind: kind in ("grpo", "gdpo")) or off
    for key in ("lora", "vllm", "gradient_checkpointing", "resume"):
        found[key] = converted(lookup.first(key), bool) or off
    found["quantization"] = _switched_on(lookup, _QUANTIZATION) or off
    found["attention"] = found.get("attention") or _switched_on(lookup, _ATTENTION)
    found["precision"] = _switched_on(lookup, _PRECISION) or _automatic_precision(lookup, run)
    found["fsdp"] = lookup.any_on(["fsdp", "fsdp_config"])
    if found["vllm"] and found["vllm"].value is False:
        return found | dict.fromkeys(_ENGINE)
    mode = found.get("vllm_mode")
    return found | dict.fromkeys(_SERVER_ONLY) if mode and mode.value == "colocate" else found


def _switched_on(lookup: Lookup, meanings: dict[str, str]) -> Setting | None:
    for name, meaning in meanings.items():
        if (switch := lookup.option(name)) and (switch.value is True or not switch.known):
            return replace(switch, value=meaning)
    return None


def _automatic_precision(lookup: Lookup, run: Run) -> Setting | None:
    """`bf16: auto` is the default. Below Ampere the outcome depends on whether torch counts emulation."""
    bf16, gpus = lookup.option("bf16"), lookup.facts.machine.gpus
    if bf16 and bf16.value != "auto":
        return built_in(run, "fp32") if not bf16.value else None
    return built_in(run, "bf16") if gpus and all(within(gpu.capability, ">=8") for gpu in gpus) else None
