"""sbatch and srun run their payload once, here. See https://slurm.schedmd.com/sbatch.html"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from .. import events
from ..settings import JOB_GPUS, node_gpus

_SHORT = {
    "N": "nodes",
    "n": "ntasks",
    "G": "gpus",
    "J": "job-name",
    "a": "array",
    "c": "cpus-per-task",
    "D": "chdir",
}
_SHORT_SWITCHES = "hHIkKlOQsuvVWX"
# Every other long option takes a value, which may be the next word.
_SWITCHES = {
    "contiguous", "exact", "exclusive", "get-user-env", "hold", "kill-on-bad-exit", "label", "no-kill",
    "no-requeue", "overcommit", "overlap", "oversubscribe", "parsable", "preserve-env", "pty", "quiet",
    "requeue", "unbuffered", "use-min-nodes", "verbose", "whole", "container-remap-root",
    "container-writable", "no-container-mount-home", "no-container-entrypoint", "container-mount-home",
}  # fmt: skip


def sbatch(words: list[str]) -> int:
    given, command = split_options(words)
    if "wrap" in given:
        script, command = "", ["bash", "-c", given["wrap"]]
    elif command:
        script, command = Path(command[0]).read_text(errors="replace"), ["bash", *command]
    else:
        script = sys.stdin.read()
        command = ["bash", "-c", script]
    options = {**_directives(script), **given}
    events.stand_in(
        "Slurm's job ran once, on this machine. Its partition, account and limits were not checked."
    )
    variables = {**os.environ, **_job_variables(options)}
    code = subprocess.call(command, env=variables, cwd=options.get("chdir"), stdout=sys.stderr)
    print("1" if "parsable" in given else "Submitted batch job 1")
    return code


def srun(words: list[str]) -> int:
    options, command = split_options(words)
    in_job = "SLURM_JOB_ID" in os.environ
    variables = {**os.environ, **({} if in_job else _job_variables(options))}
    tasks = options.get("ntasks") or variables.get("SLURM_NTASKS", "1")
    variables["SLURM_NTASKS"] = variables["SLURM_NPROCS"] = tasks
    events.stand_in("srun ran its first task only, on this machine.")
    if "container-image" in options:
        events.stand_in("srun's task ran in this environment, and not in its container.", topic="installer")
    try:
        return subprocess.call(command, env=variables)
    except FileNotFoundError:
        print(f"srun: {command[0]}: command not found", flush=True)
        return 127


def scontrol(words: list[str]) -> int:
    if words[:1] == ["show"] and words[1:2] in (["hostnames"], ["hostname"]):
        print("\n".join(["localhost"] * int(os.environ.get("SLURM_NNODES", "1"))))
    return 0


def split_options(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """Slurm's own options by long name, and the command after them."""
    options, rest = {}, list(words)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            takes_next = not has_value and name not in _SWITCHES
        else:
            name, value = _SHORT.get(word[1:2], word[1:2]), word[2:].lstrip("=")
            takes_next = not value and word[1:2] not in _SHORT_SWITCHES
        options[name] = rest.pop(0) if takes_next and rest else value
    return options, rest


def _directives(script: str) -> dict[str, str]:
    """Slurm reads #SBATCH lines only up to the first command."""
    options: dict[str, str] = {}
    for line in script.splitlines():
        if line.startswith("#SBATCH"):
            options.update(split_options(shlex.split(line[7:].replace("'", '"'), comments=True))[0])
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return options


def _job_variables(options: dict[str, str]) -> dict[str, str]:
    def number(name: str, pattern: str = r"^(\d+)") -> int | None:
        found = re.search(pattern, options.get(name, ""))
        return int(found[1]) if found else None

    nodes = number("nodes") or 1
    tasks = number("ntasks") or nodes * (number("ntasks-per-node") or 1)
    last = r"(\d+)$"
    gpus = (
        number("gres", r"gpu(?::[^:,]*[^\d:,][^:,]*)?:(\d+)")
        or number("gpus-per-node", last)
        or (number("gpus", last) or 0) // nodes
        or (number("gpus-per-task", last) or 0) * tasks // nodes
    )
    values: dict[str, object] = {
        "JOB_ID": 1, "JOBID": 1, "JOB_NAME": options.get("job-name", "rehearsal"), "SUBMIT_DIR": Path.cwd(),
        "NNODES": nodes, "JOB_NUM_NODES": nodes, "NTASKS": tasks, "NPROCS": tasks,
        "NTASKS_PER_NODE": max(tasks // nodes, 1), "PROCID": 0, "LOCALID": 0, "NODEID": 0,
        "JOB_NODELIST": "localhost", "NODELIST": "localhost", "GPUS_ON_NODE": gpus or node_gpus(),
        "GPUS_PER_NODE": gpus or node_gpus(), "CPUS_PER_TASK": number("cpus-per-task") or 1,
        "CPUS_ON_NODE": number("cpus-per-task") or 1,
    }  # fmt: skip
    if "array" in options:
        values.update(ARRAY_JOB_ID=1, ARRAY_TASK_ID=number("array") or 0)
    variables = {f"SLURM_{name}": str(value) for name, value in values.items()}
    variables["SLURMD_NODENAME"] = "localhost"
    if gpus:
        variables.update({JOB_GPUS: str(gpus), "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus)))})
    return variables
