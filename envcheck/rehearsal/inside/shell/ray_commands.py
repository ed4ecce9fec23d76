"""`ray`: there is no cluster to start or stop, since each job gets a small Ray of its own."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from .. import events
from ..settings import scratch

# The standard library reads no YAML, and Ray's environment has a reader.
_AS_JSON = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1]))))"


def run(words: list[str]) -> int:
    if words[:2] == ["job", "submit"]:
        return _submit(words[2:])
    events.stand_in(
        f"This was not run: ray {' '.join(words[:1])}. The job had a Ray of its own, on one node."
    )
    while words[:1] == ["start"] and "--block" in words and not (scratch() / "trained").exists():
        time.sleep(0.5)
    return 0


def _submit(words: list[str]) -> int:
    parser = argparse.ArgumentParser("ray job submit", allow_abbrev=False)
    for flag in (
        "address",
        "job-id",
        "submission-id",
        "runtime-env",
        "runtime-env-json",
        "working-dir",
        "verify",
    ):
        parser.add_argument(f"--{flag}")
    for flag in (
        "metadata-json",
        "headers",
        *(f"entrypoint-{of}" for of in ("num-cpus", "num-gpus", "memory", "resources")),
    ):
        parser.add_argument(f"--{flag}")
    parser.add_argument("--no-wait", action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args(words)
    runtime = _runtime(given)
    if runtime is None:
        print(f"ray job submit: line 1: {given.runtime_env}: No such file or directory", flush=True)
        return 1
    if runtime.get("pip"):
        events.stand_in(
            "The packages of the job's runtime environment were not installed.", topic="installer"
        )
    events.stand_in("The job ran in place, and its working directory was not uploaded to Ray.")
    folder = str(Path(given.working_dir or runtime.get("working_dir") or ".").absolute())
    variables = {
        **os.environ,
        **{name: str(value) for name, value in (runtime.get("env_vars") or {}).items()},
    }
    variables["PYTHONPATH"] = os.pathsep.join([folder, variables.get("PYTHONPATH", "")])
    # Ray joins the words as this does, and hands them to a shell.
    line = subprocess.list2cmdline(given.command[1:] if given.command[:1] == ["--"] else given.command)
    return subprocess.call(["bash", "-c", f"cd {shlex.quote(folder)} && {line}"], env=variables)


def _runtime(given: argparse.Namespace) -> dict[str, Any] | None:
    text = given.runtime_env_json or "{}"
    if given.runtime_env:
        if not Path(given.runtime_env).is_file():
            return None
        text = subprocess.check_output([sys.executable, "-c", _AS_JSON, given.runtime_env], text=True)
    return dict(json.loads(text) or {})
