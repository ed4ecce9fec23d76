"""How far the proofs read. Of any other package they ask only whether it is installed."""

import re

# The frameworks whose functions are read, by import name. The index's names section must be rebuilt when
# these lists change.
FRAMEWORKS = ("openrlhf", "verl", "trl")
# Packages whose imports are followed, by import name.
FOLLOWED = (
    "swift",
    "unsloth",
    "unsloth_zoo",
    *FRAMEWORKS,
    "sglang",
    "ring_flash_attn",
    "liger_kernel",
    "peft",
    "vllm",
    "transformers",
    "accelerate",
    "deepspeed",
    "datasets",
    "compressed_tensors",
    "bitsandbytes",
    "torchao",
    "tensordict",
    "huggingface_hub",
    "triton",
)
# Those, and the packages that are read only for the names that they define. A package comes before the ones
# that it imports, so that the index builder opens each one's archives as few times as it can.
COVERED = (*FOLLOWED, "megatron", "mistral_common", "torch", "pyarrow", "numpy")

SCRIPTS = "__main__"  # the package that a user's scripts are taken to form

# Modules whose functions are followed too. Elsewhere only what runs on import is read.
_READ_WHOLE = re.compile(
    rf"({'|'.join(FRAMEWORKS)}|{SCRIPTS})(\..*)?"
    r"|transformers\.(trainer|training_args)"
    r"|accelerate\.(accelerator|utils\.other)"
)

# Functions that test the environment, such as is_vllm_available, by their usual names.
_PROBE = re.compile(r"_?(is|has)_.*|.*(available|version).*")

# Variables that say whether a run uses a feature.
_FEATURE = re.compile(r"use_\w+|is_(deepspeed|fsdp)_enabled|peft_config")


def is_read_whole(module: str) -> bool:
    return bool(_READ_WHOLE.fullmatch(module))


def is_probe(function: str) -> bool:
    return bool(_PROBE.fullmatch(function))


def is_feature(variable: str) -> bool:
    return bool(_FEATURE.fullmatch(variable))
