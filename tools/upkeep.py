"""Rehearse a healthy and a broken project of each framework on its newest releases.

    ./dev python -m tools.upkeep [trl|verl ...]

It takes about 15 GB of disk, and exits 1 if a rehearsal is wrong or undecided: then a patch needs mending.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import envcheck
from envcheck.locking.target import DEFAULT_PYTHON
from envcheck.report.as_text import render_text
from envcheck.report.layout import TextStyle
from envcheck.uv import run_uv

# The profile to lock, and the projects of tools/rehearsals.
FRAMEWORKS = {
    "trl": ("trl-vllm", ("vllm-colocated", "reward-fails-late")),
    "verl": ("verl-vllm", ("verl", "verl-empty-data-source")),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("frameworks", nargs="*")
    chosen = parser.parse_args().frameworks or FRAMEWORKS
    if unknown := set(chosen) - set(FRAMEWORKS):
        parser.error(f"there is no framework {unknown.pop()}")
    outcomes = [_holds(*FRAMEWORKS[name]) for name in chosen]
    return int(not all(outcomes))


def _holds(profile: str, projects: tuple[str, ...]) -> bool:
    with tempfile.TemporaryDirectory(prefix="envcheck-") as name:
        lock, venv = Path(name, "lock"), Path(name, "venv")
        report = envcheck.lock(
            profile, out=lock, gpu="8xH100", python_version=DEFAULT_PYTHON, flash_attn="none", latest=True
        )
        print(render_text(report, TextStyle()), flush=True)
        if report.fails():
            return False
        run_uv(
            ["venv", str(venv), f"--python={DEFAULT_PYTHON}", "--no-project"], Path(name)
        ).check_returncode()
        install = ["pip", "sync", "--compile-bytecode", f"--python={venv}", str(lock / "requirements.txt")]
        run_uv(install, Path(name)).check_returncode()
        return subprocess.call([sys.executable, "-m", "tools.rehearsals", venv, *projects]) == 0


if __name__ == "__main__":
    sys.exit(main())
