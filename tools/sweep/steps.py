"""Two ways to run verify's GRPO step in a stack. Each answers whether it trains, and what happened."""

import json
import os
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from envcheck.stages.assembly import standalone_script
from envcheck.versions import canonical

Step = Callable[[Path, Sequence[str]], tuple[bool, str]]

STAGES_WITH_VLLM = {"trl": "vllm-step", "verl": "verl-step"}
_SEALED = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")

# Compiling torch afresh would take longer than the step; so would threads, on a model this small.
VARIABLES = {
    **os.environ,
    "PYTHONDONTWRITEBYTECODE": "",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def fresh_step(python: Path, pins: Sequence[str], stage: str = "grpo-step") -> tuple[bool, str]:
    """As a user would run it."""
    command = [*_SEALED, str(python), str(_script(python)), "--stage", stage]
    done = subprocess.run(command, env=VARIABLES, capture_output=True, text=True, check=False)
    status, _, detail = done.stdout.partition(stage)
    if "skipped" in status:
        raise ChildProcessError(f"{stage} was skipped, which is no outcome: {detail.strip()}")
    return done.returncode == 0, detail.strip()


class ForkedSteps:
    """torch loads a few packages that differ between stacks, so there is a parent for each set of them."""

    def __init__(self) -> None:
        self._parents: deque[_Parent] = deque()

    def __call__(self, python: Path, pins: Sequence[str]) -> tuple[bool, str]:
        parent = next((each for each in self._parents if each.loaded <= set(pins)), None)
        if parent is None:
            self._parents.append(parent := _Parent(python, pins))
            if len(self._parents) > 5:  # each holds about 400 MB
                self._parents.popleft().close()
        with tempfile.TemporaryDirectory() as folder:
            trains, detail = json.loads(parent.ask(folder))
        return trains, detail

    def close(self) -> None:
        while self._parents:
            self._parents.pop().close()


class _Parent:
    """It ends when its stdin does, so it does not outlive the sweep."""

    def __init__(self, python: Path, pins: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            [python, "-I", Path(__file__).with_name("forks.py"), _script(python)],
            env=VARIABLES,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        names = set(map(canonical, json.loads(self._answer())))
        self.loaded = {pin for pin in pins if canonical(pin.partition("==")[0]) in names}

    def ask(self, folder: str) -> str:
        print(folder, file=self._process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        self._process.communicate()

    def _answer(self) -> str:
        line = self._process.stdout.readline() if self._process.stdout else ""
        if not line:
            raise ChildProcessError("the process that holds torch has ended; run without --fork to see why")
        return line


def _script(python: Path) -> Path:
    path = python.parent.parent / "verify.py"
    path.write_text(standalone_script(), encoding="utf-8")
    return path
