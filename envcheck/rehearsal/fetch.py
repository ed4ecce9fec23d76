"""For --online: fetch a repository from the Hub, outside the sandbox and without its weights."""

import subprocess
from pathlib import Path

from envcheck import cache
from envcheck.secrets import redact_output

MOST_BYTES = 4 * 2**30
# The environment's own huggingface_hub knows the user's token, endpoint and proxy.
_PROGRAM = f"""
import sys
from huggingface_hub import HfApi, snapshot_download

kind, name, revision, folder = sys.argv[1:]
wanted = ["*"] if kind == "dataset" else ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.py"]
if kind == "dataset":
    files = HfApi().dataset_info(name, revision=revision or None, files_metadata=True).siblings
    if sum(file.size or 0 for file in files) > {MOST_BYTES}:
        sys.exit("it is larger than {MOST_BYTES // 2**30} GiB; download the part that the run uses")
where = dict(repo_type=kind, revision=revision or None, cache_dir=folder)
print(snapshot_download(name, allow_patterns=wanted, **where))
"""


class NotFetched(Exception):
    """The message says why."""


def fetch(python: Path, wanted: str, revision: str | None, seconds: float) -> str:
    """The folder that holds `wanted`, which is "model/NAME" or "dataset/NAME"."""
    kind, _, name = wanted.partition("/")
    command = [
        str(python),
        "-I",
        "-B",
        "-c",
        _PROGRAM,
        kind,
        name,
        revision or "",
        str(cache.folder() / "hub"),
    ]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as error:
        raise NotFetched("the time ran out") from error
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["no reason was given"]
        errors = [line for line in lines if "Error" in line.partition(": ")[0] and not line.startswith(" ")]
        raise NotFetched(redact_output((errors or lines)[-1])[:300])
    return done.stdout.strip().splitlines()[-1]
