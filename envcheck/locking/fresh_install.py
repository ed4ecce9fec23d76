"""Install a lock folder into a fresh environment, as its install.sh does for a user."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from envcheck.errors import InputError
from envcheck.locking import files, record
from envcheck.locking.steps import checkouts
from envcheck.secrets import hide_private_urls
from envcheck.stages.image import follow
from envcheck.stages.script.outcome import Result
from envcheck.uv import run_uv, uv_variables

_LOG_LINES = 2000


def repository_root(folder: Path, written: record.Record) -> Path | None:
    """Where the lock's checkouts are, if it has any: where they were when it was locked, or else here."""
    root = files.context_root(written.steps, written.repository)
    if root is None:
        return None
    paths = [pin.path or "." for pin in checkouts(written.steps)]
    for candidate in (files.root_of(folder, root), Path.cwd()):
        if all(_is_project(candidate / path) for path in paths):
            return candidate
    raise InputError(f"the lock installs a checkout that is not at {folder / root}; run this from its root")


def left_uncompiled(written: record.Record, has_gpu: bool) -> list[str]:
    """The packages whose kernels take hours to compile, where that is impossible or they could not run."""
    nvcc = shutil.which("nvcc") or Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/nvcc").exists()
    if not written.steps:  # format 1 compiles only in its image
        return ["flash-attn"] if files.FLASH_ATTN in written.files else []
    compiled = [pin.name for step in written.steps for pin in step.pins if pin.compiles_cuda]
    return [] if nvcc and has_gpu else compiled


def install(
    folder: Path,
    written: record.Record,
    python: str,
    scratch: Path,
    without: Sequence[str],
    progress: Callable[[str], None],
) -> Result:
    """Make `scratch`/venv from `python`, and install all of the lock but the packages `without`."""
    root = repository_root(folder, written) or scratch
    done = run_uv(["venv", "venv", f"--python={python}", "--no-project"], scratch)
    if not (done.returncode or written.steps):  # format 1 has no install.sh
        requirements = str((folder / files.REQUIREMENTS).absolute())
        done = run_uv(["pip", "sync", requirements, "--require-hashes", "--python=venv/bin/python"], scratch)
    if done.returncode:
        return _failed(done.stderr)
    numbered = {
        str(number): step
        for number, step in enumerate(written.steps, 1)
        if not any(pin.name in without for pin in step.pins)
    }
    if numbered:
        script = ["sh", str((folder / files.INSTALL).absolute()), "--python", f"{scratch}/venv/bin/python"]
        with uv_variables() as variables:
            if log := _failure_of([*script, *numbered], root, variables, progress):
                return _failed(log)
    unhashed = [pin.name for step in numbered.values() for pin in step.pins if not pin.hashes]
    detail = "uv installed every package by its hash into a fresh environment"
    if unhashed:
        detail += f", but {', '.join(unhashed)} from a commit or the checkout"
    if without:
        detail += ". Compiling CUDA takes a GPU and nvcc here, or --image. "
        detail += f"Not proven: the build of {', '.join(without)}"
    return Result("passed", f"{detail}.")


def _failure_of(
    command: Sequence[str], root: Path, variables: Mapping[str, str], progress: Callable[[str], None]
) -> str | None:
    """Its output, if it fails. Of that output, only the start of each step is shown as it comes."""

    def announce(line: str) -> None:
        if line.startswith("["):
            progress(f"    {hide_private_urls(line)}")

    log: deque[str] = deque(maxlen=_LOG_LINES)
    code = follow(command, log, announce, cwd=root, variables=variables)
    return hide_private_urls("\n".join(log)) or f"install.sh exited with code {code}" if code else None


def _failed(log: str) -> Result:
    return Result("failed", "\n".join(log.splitlines()[-12:]), log)


def _is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file()
