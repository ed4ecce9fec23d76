"""What `accelerate launch` is told: its flags over its config file (accelerate/commands/launch.py)."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.records.run import Setting

_TYPES = {
    "use_deepspeed": "DEEPSPEED",
    "use_fsdp": "FSDP",
    "multi_gpu": "MULTI_GPU",
    "use_megatron_lm": "MEGATRON_LM",
}
_DEEPSPEED_FLAG = re.compile(
    r"zero\w+|offload_\w+|deepspeed_\w+|gradient_accumulation_steps|gradient_clipping"
)
# The flags and keys that `trl` hands on to accelerate. The trainer's own options are not among them.
FLAG = re.compile(
    r"accelerate_config|config_file|num_(?:processes|machines)|machine_rank|main_process_\w+|mixed_precision|gpu_ids"
    r"|multi_gpu|use_(?:deepspeed|fsdp)|dynamo_\w+|rdzv_\w+|zero\w+|offload_(?:optimizer|param)_\w+|deepspeed_\w+"
)
# The configs that ship in trl/accelerate_configs/.
_TRL_CONFIG = re.compile(r"zero([123])|(fsdp)[12]|multi_gpu|single_gpu")


@dataclass(frozen=True)
class Accelerate:
    keys: Mapping[str, Setting] = field(default_factory=dict)
    whole: bool = False  # False if a config file that we cannot see may set the rest


def read_accelerate(flags: Mapping[str, Setting], files: Files, *, whole: bool) -> Accelerate:
    named = flags.get("config_file") or flags.get("accelerate_config")
    given = files.of_kind("accelerate")
    config = files.named_by(named) if named else None
    config = config or (given[0] if len(given) == 1 or (given and not named) else None)
    if not named and not config and files.live:
        config = _default_config(files)
    keys = dict(config.keys) if config else _trl_config(named)
    if named and not (config or keys):
        files.miss_named(named)
    seen = bool(keys) or (files.live and not named)
    for name, flag in flags.items():
        if name in _TYPES:
            keys["distributed_type"] = replace(flag, value=_TYPES[name])
        elif _DEEPSPEED_FLAG.fullmatch(name):
            keys[f"deepspeed_config.{name}"] = flag
        else:
            keys[f"fsdp_config.{name}" if name.startswith("fsdp_") else name] = flag
    return Accelerate(keys, whole and seen)


def _default_config(files: Files) -> Document | None:
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    home = os.path.expanduser(os.environ.get("HF_HOME", cache))  # noqa: PTH111 (Path's raises without a home)
    return files.find_exactly(f"{home}/accelerate/default_config.yaml", home)


def _trl_config(named: Setting | None) -> dict[str, Setting]:
    match = _TRL_CONFIG.fullmatch(str(named.value)) if named else None
    if not (named and match):
        return {}
    kind = (
        "DEEPSPEED" if match[1] else "FSDP" if match[2] else "NO" if match[0] == "single_gpu" else "MULTI_GPU"
    )
    values = {"distributed_type": kind, "num_processes": 8, "num_machines": 1, "mixed_precision": "bf16"}
    if match[1]:
        values["deepspeed_config.zero_stage"] = int(match[1])
    return {key: replace(named, value=value) for key, value in values.items()}
