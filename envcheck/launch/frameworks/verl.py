"""verl and its forks: which Hydra config a command starts from, and what it overrides."""

import re
from collections.abc import Mapping
from dataclasses import replace

from envcheck.catalog.frameworks import framework_named, framework_told_by
from envcheck.launch.files import Files
from envcheck.launch.frameworks.command_line import Training
from envcheck.launch.frameworks.lookup import Derived, Lookup, built_in, converted, product
from envcheck.launch.hydra import is_override, malformed, read_overrides
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting

_MAIN = re.compile(r"(?:.*/)?verl[./]trainer[./]main_ppo(?:\.py)?")
_CONFIGS = ("ppo_trainer", "ppo_megatron_trainer")
# A relative --config-path starts from verl/trainer/, where "config" is verl's own.
_OWN_FOLDER = re.compile(r"(?:\./|.*verl/trainer/)?config/?")


def read_command(launch: Launch, files: Files, facts: Facts) -> Training | None:
    overrides = [word.text.lstrip("+~") for word in launch.arguments if is_override(word)]
    if _MAIN.fullmatch(launch.program) or framework_told_by(overrides) is framework_named("verl"):
        return read_hydra_command(launch, files)
    return None


def read_hydra_command(launch: Launch, files: Files) -> Training:
    """The run has an entry only if it starts from one of verl's own configs, whose defaults we know."""
    overrides, flags = read_overrides(launch.arguments)
    name = (flags.text("config_name", "cn") or _CONFIGS[0]).removesuffix(".yaml")
    folder = flags.text("config_path", "cp") or "config"
    is_verl = bool(_MAIN.fullmatch(launch.program))
    keys: Mapping[str, Setting] = {}
    entry: str | None = name
    if not (is_verl and name in _CONFIGS and _OWN_FOLDER.fullmatch(folder)):
        config_name = overrides.text("config") or f"{folder}/{name}.yaml"
        config = files.find(config_name, launch.command.location.file)
        if config is None and is_verl:
            files.miss(config_name, launch.command.location)
        keys = config.keys if config else {}
        entry = _extended(keys) if is_verl else None
    # `actor@actor_rollout_ref.actor=mine` swaps a whole table for one that a plugin may bring.
    if any("@" in key for key in overrides.options):
        entry = None
    options = {**keys, **overrides.options}
    if entry:
        # A config may add any key, which an override can then set.
        options |= {key: replace(options[key], prefix="++") for key in keys if options[key].prefix != "~"}
        options.pop("defaults", None)
    run = Run(
        "verl" if is_verl else "other",
        entry,
        options=options,
        options_whole=bool(entry) and overrides.whole and flags.whole,
        open_ended=bool(entry) and overrides.open_ended and flags.whole,
        own_options=frozenset() if entry else None,
        mistakes=tuple(malformed(launch.arguments)) if is_verl else (),
    )
    return Training(run, overrides)


def _extended(keys: Mapping[str, Setting]) -> str | None:
    """The config of verl's that the user's own starts from, if it takes in nothing else."""
    defaults = keys["defaults"].value if "defaults" in keys else None
    return next((name for name in _CONFIGS if defaults in ([name], [name, "_self_"])), None)


def derive(lookup: Lookup, run: Run) -> Derived:
    found = lookup.with_values()
    found["grpo"] = converted(lookup.first("grpo"), lambda name: str(name).startswith("grpo"))
    found["vllm"] = converted(lookup.first("vllm"), lambda name: name == "vllm")
    found["processes"] = product(lookup.first("processes"), found.get("nodes"))
    found["lora"] = lookup.any_on(lookup.names["lora"]) or built_in(run, False)
    found["fsdp"] = converted(lookup.first("fsdp"), lambda name: str(name).startswith("fsdp"))
    found["precision"] = lookup.first("precision") or built_in(run, "bf16")
    found["attention"] = lookup.first("attention")
    if found["fsdp"] and found["fsdp"].value:
        found["attention"] = found["attention"] or built_in(run, "flash_attention_2")
    if run.framework == "verl":
        found |= {
            "zero_stage": Setting("", False),
            "quantization": Setting("", False),
            "vllm_mode": Setting("", "colocate"),
        }
    return found
