"""Stages: vllm-tokenizer, vllm-kernels and vllm-step."""

from __future__ import annotations

import importlib
import importlib.util
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from envcheck.stages.script.devices import keep_gpus, needs_gpus, usable_gpus, why_no_gpu
from envcheck.stages.script.imports import imports_here
from envcheck.stages.script.kernels import HALF_TOLERANCE, agree, on_each
from envcheck.stages.script.learning import PROMPTS
from envcheck.stages.script.outcome import Failed, Skipped, last_line
from envcheck.stages.script.packages import installed, needs, needs_trl, release
from envcheck.stages.script.patches import CPU_GAPS, ON_THE_CPU, apply_patches
from envcheck.stages.script.policy import save_policy
from envcheck.stages.script.ranks import become_the_only_rank, free_port
from envcheck.stages.script.trl_steps import train_with_trl
from envcheck.stages.script.worker import OUTPUT_FILE, end_of

VLLM_MEMORY_SHARE = 0.3  # TRL's default beside a trainer
VLLM_CONTEXT = 512
OLDEST_ON_THE_CPU = (0, 8)
# TRL 1.13 gives vLLM a budget of 4096 tokens and as many sequences as the batch has. Before 0.35, vLLM can
# crash as it warms up if that many sequences of the full context cannot hold the budget.
COLOCATED_BATCH = 4096 // VLLM_CONTEXT


def check_vllm_tokenizer() -> str:
    """vLLM wraps the tokenizer of transformers, and reads attributes that some releases lack."""
    label = needs("vllm")
    folder, tokenizer = save_policy()
    try:
        from vllm.tokenizers import get_tokenizer
    except ImportError:  # before it moved
        from vllm.transformers_utils.tokenizer import get_tokenizer

    wrapped, text = get_tokenizer(folder), PROMPTS[1]
    tokens = wrapped.encode(text, add_special_tokens=False)
    if tokens != tokenizer.encode(text, add_special_tokens=False):
        raise Failed(f"{label} and transformers split {text!r} into different tokens.")
    return f"{label} loaded the tokenizer, and gave the tokens that {needs('transformers')} does."


def check_vllm_kernels() -> str:
    """vLLM only logs a warning when its extension does not load, and fails much later."""
    label = needs("vllm")

    import torch

    def activate(device: str) -> None:
        values = torch.randn(4, 256).half()
        output = torch.empty(4, 128, dtype=torch.float16, device=device)
        torch.ops._C.silu_and_mul(output, values.to(device))
        gate, up = values.float().chunk(2, dim=-1)
        agree("vLLM's SiLU kernel", output, torch.nn.functional.silu(gate) * up, HALF_TOLERANCE)

    if built_for_the_cpu():
        importlib.import_module("vllm._custom_ops")  # it picks the extension that this processor can run
        activate("cpu")
        return f"{label} loaded its extension and ran a kernel on the CPU."
    extensions = [name for name in ("vllm._C", "vllm._C_stable_libtorch") if importlib.util.find_spec(name)]
    if not extensions:
        raise Failed(f"{label} has no compiled extension.")
    loaded = [imports_here(name, f"The extension {name} of {label}") for name in extensions]
    names = needs_gpus("vLLM's kernels" if all(loaded) else "vLLM's extension and kernels")
    return f"{label} loaded its extension and ran a kernel on {on_each(dict(enumerate(names)), activate)}."


def built_for_the_cpu() -> bool:
    return "+cpu" in str(installed("vllm"))


def check_vllm_step() -> str:
    label = needs("vllm")
    needs_trl()
    colocates = release("trl") >= (0, 18)
    keep_gpus(1 if colocates else 2)
    gpus = usable_gpus()
    serves = (0, 16) <= release("trl") < (0, 18)
    is_patched = not gpus and not (colocates and built_for_the_cpu())
    if is_patched and (release("vllm") < OLDEST_ON_THE_CPU or not (serves or colocates)):
        raise Skipped(why_no_gpu(), "a step with vLLM generating")
    if is_patched:
        os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
        apply_patches(ON_THE_CPU)
    elif serves and len(gpus) < 2:
        reason = f"TRL {installed('trl')} runs vLLM only as a server, which needs a second GPU"
        raise Skipped(reason, "a step with vLLM generating")

    policy = save_policy()
    if serves:
        place, options = "as a server", start_vllm_server(policy[0])
    elif colocates:
        place = "colocated"
        options = {"vllm_mode": "colocate", "per_device_train_batch_size": COLOCATED_BATCH}
    else:  # 0.14 and 0.15 start it in the trainer's process, on a spare GPU if there is one
        place, options = f"on GPU {len(gpus) - 1}", {"vllm_device": f"cuda:{len(gpus) - 1}"}
    become_the_only_rank()  # vLLM reads a launcher's variables, and Trainer then keeps to one GPU

    from trl import GRPOConfig

    if not serves:
        wanted = {
            "vllm_gpu_memory_utilization": VLLM_MEMORY_SHARE,
            "vllm_max_model_len": VLLM_CONTEXT,
            "vllm_max_model_length": VLLM_CONTEXT,
        }
        options.update({name: wanted[name] for name in wanted if name in GRPOConfig.__dataclass_fields__})
    calls = count_generations("trl.extras.vllm_client", "VLLMClient") if serves else count_generations()
    # The second step generates with the weights that the first one sent to vLLM.
    detail = train_with_trl(policy, use_vllm=True, max_steps=2, **options)
    if len(calls) < 2:
        raise Failed(f"TRL asked vLLM to generate in {len(calls)} of its 2 steps.")
    if is_patched:
        detail = f"{detail.partition(' Not proven:')[0]} Not proven: {CPU_GAPS}."
    return f"With {label} generating {place}, {detail}"


def count_generations(module: str = "vllm", name: str = "LLM") -> list[None]:
    engine = getattr(importlib.import_module(module), name)
    generate = engine.generate
    calls: list[None] = []

    def counted(*arguments: Any, **keywords: Any) -> Any:
        calls.append(None)
        return generate(*arguments, **keywords)

    engine.generate = counted
    return calls


def start_vllm_server(folder: str) -> dict[str, Any]:
    """`trl vllm-serve`, which ends with the stage's process group. Returns the options that reach it."""
    port = free_port()
    flags = [f"--model={folder}", "--host=127.0.0.1", f"--port={port}", f"--max_model_len={VLLM_CONTEXT}"]
    server = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "trl.scripts.vllm_serve",
            f"--gpu_memory_utilization={VLLM_MEMORY_SHARE}",
            *flags,
        ],
        env={**os.environ, "CUDA_VISIBLE_DEVICES": os.environ["CUDA_VISIBLE_DEVICES"].split(",")[1]},
    )
    while server.poll() is None:
        with socket.socket() as caller:
            if caller.connect_ex(("127.0.0.1", port)) == 0:
                return {"vllm_server_host": "127.0.0.1", "vllm_server_port": port}
        time.sleep(1)
    raise Failed(
        f"The vLLM server exited with code {server.returncode}: {last_line(end_of(Path(OUTPUT_FILE)))}"
    )
