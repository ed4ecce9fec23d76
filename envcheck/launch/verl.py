"""verl and its forks: which Hydra config a command starts from, and what it overrides."""

import re
from collections.abc import Mapping
from dataclasses import replace

from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments
from envcheck.launch.hydra import malformed, read_overrides
from envcheck.launch.launchers import Launch
from envcheck.records.run import Run, Setting

VERL_MAIN = re.compile(r"(?:.*/)?verl[./]trainer[./]main_ppo(?:\.py)?")
_CONFIGS = ("ppo_trainer", "ppo_megatron_trainer")
# A relative --config-path starts from verl/trainer/, where "config" is verl's own.
_OWN_FOLDER = re.compile(r"(?:\./|.*verl/trainer/)?config/?")


def read_verl(launch: Launch, files: Files) -> tuple[Run, Arguments]:
    """The run has an entry only if it starts from one of verl's own configs, whose defaults we know."""
    overrides, flags = read_overrides(launch.arguments)
    name = (flags.text("config_name", "cn") or _CONFIGS[0]).removesuffix(".yaml")
    folder = flags.text("config_path", "cp") or "config"
    is_verl = bool(VERL_MAIN.fullmatch(launch.program))
    keys: Mapping[str, Setting] = {}
    entry: str | None = name
    if not (is_verl and name in _CONFIGS and _OWN_FOLDER.fullmatch(folder)):
        config = files.find(overrides.text("config") or f"{folder}/{name}.yaml", launch.command.location.file)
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
    return run, overrides


def _extended(keys: Mapping[str, Setting]) -> str | None:
    """The config of verl's that the user's own starts from, if it takes in nothing else."""
    defaults = keys["defaults"].value if "defaults" in keys else None
    return next((name for name in _CONFIGS if defaults in ([name], [name, "_self_"])), None)
