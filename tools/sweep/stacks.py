"""One virtual environment that becomes each stack in turn, so that torch and its bytecode stay in place."""

import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

from uv import find_uv_bin

from tools.sweep.outcomes import Outcome
from tools.sweep.steps import VARIABLES, Step

MARKER = "envcheck-sweep"
_PURE_SOURCES = ("antlr4-python3-runtime", "pylatexenc")  # verl needs them, and they have no wheels


def resolve(request: Sequence[str], torch: str, last_day: date) -> list[str] | None:
    """Every pin of the stack, or None if the request contradicts itself."""
    options = ["--no-header", "--no-annotate", "--python", sys.executable, "--only-binary=:all:"]
    options += [f"--no-binary={name}" for name in _PURE_SOURCES]
    try:
        pins = _uv(["pip", "compile", "-", *options, f"--exclude-newer={last_day}"], [*request, torch, "pip"])
    except subprocess.CalledProcessError as error:
        if "No solution found" in error.stderr:
            return None
        raise
    return pins.splitlines()


def install(venv: Path, pins: Sequence[str]) -> Path:
    """Make `venv` hold these pins and nothing else, and return its interpreter."""
    python = venv.absolute() / "bin" / "python"
    if not (venv / MARKER).exists():
        if venv.exists():
            raise FileExistsError(f"{venv} was not made by the sweep, which would uninstall its packages")
        _uv(["venv", "--python", sys.executable, str(venv)])
        (venv / MARKER).touch()
    _uv(["pip", "sync", "-", "--python", str(python)], pins)
    return python


def train(venv: Path, name: str, request: Sequence[str], pins: Sequence[str], step: Step) -> Outcome:
    python = install(venv, pins)
    with ThreadPoolExecutor() as pool:
        asked = pool.map(lambda command: _python(python, "-m", "pip", command), ("freeze", "check"))
        trains, detail = step(python, pins)
        freeze, check = asked
    freeze.check_returncode()
    return Outcome(
        name=name,
        request=request,
        pins=pins,
        freeze=freeze.stdout,
        pip_check_passed=check.returncode == 0,
        trains=trains,
        detail=detail,
    )


def _uv(arguments: Sequence[str], lines: Sequence[str] = ()) -> str:
    command = [find_uv_bin(), "--color", "never", *arguments]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=True).stdout


def _python(python: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([python, *arguments], env=VARIABLES, capture_output=True, text=True, check=False)
