"""Stage: imports."""

from __future__ import annotations

import importlib
import importlib.util
from pathlib import Path

from envcheck.stages.script.devices import only_lacks_a_driver
from envcheck.stages.script.outcome import Failed, Skipped, root_cause
from envcheck.stages.script.packages import REPOSITORY_MODULES, installed, trains_with_trl

# Distribution -> module, in dependency order so that the first failure is the deepest one.
# The big packages load lazily, so they are asked for the module that training needs.
KEY_MODULES = {
    "torch": "torch",
    "triton": "triton",
    "torchvision": "torchvision",
    "flash-attn": "flash_attn",
    "xformers": "xformers.ops",
    "bitsandbytes": "bitsandbytes",
    "datasets": "datasets",
    "accelerate": "accelerate",
    "deepspeed": "deepspeed",
    "transformers": "transformers.trainer",
    "peft": "peft",
    "liger-kernel": "liger_kernel.transformers",
    "vllm": "vllm.entrypoints.llm",
    "sgl-kernel": "sgl_kernel",
    "sglang-kernel": "sgl_kernel",
    "sglang": "sglang",
    "trl": "trl.trainer.grpo_trainer",
    "verl": "verl.trainer.main_ppo",
}


def check_imports() -> str:
    modules = {name: module for name, module in KEY_MODULES.items() if installed(name)}
    if not trains_with_trl():
        modules.pop("trl", None)
    if "verl" in modules and is_easyr1():
        modules["verl"] = "verl.trainer.main"
    labels = {f"{name} {installed(name)}": module for name, module in modules.items()}
    labels.update((module, module) for module in REPOSITORY_MODULES)
    if not labels:
        raise Skipped("No training package is installed, not even torch", "that a trainer imports")
    imported: list[str] = []
    unproven: list[str] = []
    for label, module in labels.items():
        (imported if imports_here(module, label) else unproven).append(label)
    detail = f"Imported {', '.join(imported)}."
    if unproven:
        detail += f" Not proven: {', '.join(unproven)}, which cannot be imported without a GPU driver."
    return detail


def is_easyr1() -> bool:
    """That fork installs under verl's name, with another entry point."""
    verl = importlib.util.find_spec("verl")
    folders = (verl and verl.submodule_search_locations) or ()
    return any(Path(folder, "trainer/main.py").is_file() for folder in folders)


def imports_here(module: str, label: str) -> bool:
    """False if all that it lacks is a GPU driver. Any other fault fails the stage."""
    try:
        importlib.import_module(module)
    except Exception as error:
        if only_lacks_a_driver(error):
            return False
        raise Failed(f"{label} does not import: {root_cause(error)}") from error
    return True
