"""Importing this puts the process on the CPU."""

import os

from envcheck.on_cpu import (
    collectives,
    flash_attention,
    gpus,
    ray_cluster,
    tensors,
    verl_workers,
    vllm_batches,
    vllm_engine,
    vllm_weights,
)

# Importing these has registered their patches.
_PATCHES = (
    collectives,
    flash_attention,
    gpus,
    ray_cluster,
    tensors,
    verl_workers,
    vllm_batches,
    vllm_engine,
    vllm_weights,
)

# Set in each process, because scripts export their own values.
os.environ.update(
    {
        "ACCELERATE_TORCH_DEVICE": "cpu",
        "DS_ACCELERATOR": "cpu",
        "GLOO_SOCKET_IFNAME": "lo",
        # A tiny model gains little from threads, and on a busy login node they spin waiting for each other.
        "MKL_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "TORCHDYNAMO_DISABLE": "1",
        "TORCH_COMPILE_DISABLE": "1",
        **ray_cluster.VARIABLES,
        **vllm_engine.VARIABLES,
    }
)
