"""Which programs are stood in for, and how."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import time
from collections.abc import Callable

from .. import events
from ..settings import KIT
from . import nvidia_smi, ray_commands, servers, slurm

Program = Callable[[list[str]], int]

_NEVER_RUN = (
    "ssh", "scp", "pdsh", "docker", "podman", "apptainer", "singularity", "enroot", "kubectl", "aws",
    "gsutil", "gcloud", "sudo", "scancel", "squeue", "sinfo", "qsub", "bsub", "module", "tensorboard",
    "nvitop",
)  # fmt: skip
_INSTALLERS = ("pip", "pip3", "uv", "conda", "mamba", "micromamba", "poetry", "apt", "apt-get", "yum", "dnf")
_INSTALLING = {"install", "uninstall", "sync", "add", "remove", "update", "upgrade", "create", "venv"}
_ACCOUNTS = ("wandb", "swanlab", "hf", "huggingface-cli", "modelscope")
_LONGEST_SLEEP = 2.0
_OWN: dict[str, Program] = {
    "nvidia-smi": nvidia_smi.answer,
    "ray": ray_commands.run,
    "sbatch": slurm.sbatch,
    "srun": slurm.srun,
    "scontrol": slurm.scontrol,
}
NAMES = (*_NEVER_RUN, *_INSTALLERS, *_ACCOUNTS, *_OWN, *servers.COMMANDS, "sleep")


def run(name: str, words: list[str]) -> int:
    if name in _OWN:
        return _OWN[name](words)
    if name == "sleep" and words[1:] == [] and re.fullmatch(r"[\d.]+[sm]?", words[0]):
        # Scripts sleep while a server loads its weights.
        time.sleep(min(float(words[0].rstrip("sm")), _LONGEST_SLEEP))
        return 0
    real = _real(name)
    if real and servers.is_server(name, words):
        return servers.serve(real, words)
    if name in _INSTALLERS and words[:1] != ["run"] and _INSTALLING & set(words[:3]):
        return _record(name, words, "installer")
    if name in _NEVER_RUN or name in _ACCOUNTS or (name in _INSTALLERS and "activate" in words[:1]):
        return _record(name, words, "download" if "download" in words or "cp" in words else "program")
    if real:
        os.execv(real, [real, *words])
    print(f"{name}: command not found", flush=True)
    return 127


def _record(name: str, words: list[str], topic: str) -> int:
    shown = [name, "login"] if "login" in words else [name, *words]
    events.stand_in(f"This was not run: {shlex.join(shown)[:200]}", topic=topic)
    return 0


def _real(name: str) -> str | None:
    folders = [folder for folder in os.get_exec_path() if not folder.startswith(str(KIT))]
    return shutil.which(name, path=os.pathsep.join(folders))
