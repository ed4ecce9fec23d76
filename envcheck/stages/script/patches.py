"""Patches for this process and all that it starts: those that do without a GPU, and one for verl."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path

PATCH_FILES: dict[str, str] = {}
ON_THE_CPU, OWN_SOCKETS = "start", "verl_sockets"
CPU_GAPS = "CUDA kernels, vLLM's attention and sleep mode, NCCL and GPU memory"


def apply_patches(*modules: str) -> None:
    folder = Path("patches").resolve()
    for name, source in PATCH_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source, encoding="utf-8")
    names = [f"envcheck_on_cpu.{module}" for module in modules]
    (folder / "sitecustomize.py").write_text(f"import {', '.join(names)}\n")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    sys.path.append(str(folder))
    for name in names:
        importlib.import_module(name)
