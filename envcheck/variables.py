"""Which environment variables bear on training, and so may be kept as facts."""

import re

from envcheck.secrets import may_name_secret

_TRAINING = re.compile(
    r"(CUDA|NCCL|TORCH|PYTORCH|VLLM|TRITON|DS|ACCELERATE|FLASH_ATTENTION|FLASHINFER|UNSLOTH|VERL|RAY|HIP|ROCR"
    r"|CUBLAS|CUDNN|GLOO)_\w+|LD_LIBRARY_PATH|LD_PRELOAD|NVIDIA_DRIVER_CAPABILITIES|OMP_NUM_THREADS"
)
_USER_OR_HOST = re.compile(
    r"HOST|ADDR|_IP|URL|URI|ENDPOINT|PROXY|SERVER|USER|_P?ID$|_NAME|REDIS|JSON", re.IGNORECASE
)


def bears_on_training(name: str) -> bool:
    return bool(_TRAINING.fullmatch(name)) and not is_private(name)


def is_private(name: str) -> bool:
    """Whether the name suggests a secret, a user or a host."""
    return may_name_secret(name) or bool(_USER_OR_HOST.search(name))


def differs_by_node(name: str) -> bool:
    """Whether a scheduler sets it for each node or process, so that a difference means nothing."""
    return name.endswith("_VISIBLE_DEVICES") or name.startswith("RAY_") or name == "OMP_NUM_THREADS"
