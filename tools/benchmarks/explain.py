"""explain on logs of 1 GB, against `grep -c Error`: `python -m tools.benchmarks.explain [MEGABYTES]`."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from shlex import quote

from tools.benchmarks.cost import ENVCHECK, Cost, measure

MOST_MEGABYTES = 150
MOST_TIMES_GREP = 10
_RUNS = 3

_FAILURE = b"""
[rank3]: Traceback (most recent call last):
[rank3]:   File "/venv/lib/python3.11/site-packages/accelerate/accelerator.py", line 2454, in backward
[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 4.64 GiB.
"""
_AFTERMATH = b"""
[rank0]:[E424 01:11:21.1608 ProcessGroupNCCL.cpp:629] [Rank 0] Watchdog caught collective operation timeout
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
"""


def _steps(step: int) -> str:
    return (
        f"\x1b[36m(WorkerDict pid=41{step % 8})\x1b[0m INFO 03-01 10:22:07 [metrics.py:455] Avg generation "
        f"throughput: {step}.1 tokens/s, Running: 3 reqs\n"
        f"{{'loss': 0.0{step}, 'grad_norm': 1.2, 'learning_rate': 9e-07, 'reward': 0.25, 'epoch': 0.1}}\n"
    )


def _bars(step: int) -> str:
    return f"\r {step % 100}%|████      | {step}/99999 [04:16<13:02:24, 25.43s/it]"


def _waiting(step: int) -> str:
    return f"node1:41{step % 8}:{step} [3] NCCL INFO Channel 00/02 : 3[3] -> 4[4] via P2P/CUMEM/read\n"


def _errors(step: int) -> str:
    name = "".join(chr(97 + int(digit)) for digit in str(step))
    return (
        'Traceback (most recent call last):\n  File "rewards.py", line 31, in accuracy\n'
        f"ValueError: cannot parse {name}\n{{'loss': 0.0{step}, 'reward': 0.25}}\n"
    )


LOGS: dict[str, Callable[[int], str]] = {
    "training": _steps,
    "one line": _bars,
    "no steps": _waiting,
    "full of errors": _errors,
}


def _write(path: Path, line: Callable[[int], str], megabytes: int) -> None:
    """The failure is in the middle, where only a scan of the whole log finds it."""
    block = "".join(map(line, range(20_000))).encode()
    with path.open("wb") as file:
        for ending in (_FAILURE, _AFTERMATH):
            for _ in range(max(1, megabytes * 500_000 // len(block))):
                file.write(block)
            file.write(ending)


def _best(command: list[str]) -> Cost:
    costs = [measure(command, {}) for _ in range(_RUNS)]
    return Cost(min(c.wall for c in costs), min(c.cpu for c in costs), max(c.megabytes for c in costs))


def main() -> int:
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    explain = [str(ENVCHECK), "explain", "--format", "json"]
    held = True
    print(f"{'log':22}{'grep s':>8}{'explain s':>11}{'times':>7}{'CPU times':>11}{'MB':>5}  cause")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.log")
        for name, line in LOGS.items():
            _write(path, line, megabytes)
            grep = _best(["grep", "-c", "Error", str(path)])
            commands = {name: [*explain, str(path)]}
            if name == "training":
                commands["training, from a pipe"] = [
                    "sh",
                    "-c",
                    f'cat {quote(str(path))} | "$@" -',
                    "sh",
                    *explain,
                ]
            for label, command in commands.items():
                report = subprocess.run(command, capture_output=True, check=False).stdout
                cause, cost = json.loads(report)["findings"][0]["id"], _best(command)
                times = cost.wall / grep.wall
                print(
                    f"{label:22}{grep.wall:8.2f}{cost.wall:11.2f}{times:7.1f}{cost.cpu / grep.cpu:11.1f}"
                    f"{cost.megabytes:5.0f}  {cause}"
                )
                held &= (
                    times <= MOST_TIMES_GREP
                    and cost.megabytes < MOST_MEGABYTES
                    and cause == "gpu-out-of-memory"
                )
    return int(not held)


if __name__ == "__main__":
    sys.exit(main())
