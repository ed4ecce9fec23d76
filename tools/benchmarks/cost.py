"""What one run of a command costs, and commands side by side."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ENVCHECK = Path(sys.executable).with_name("envcheck")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float


def measure(
    command: Sequence[str | Path], variables: Mapping[str, str], codes: Sequence[int] = (0, 1)
) -> Cost:
    # Every tool may keep its bytecode, as on a user's machine.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **variables}
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    crashed = b"\nTraceback (most recent call last)" in b"\n" + output
    if not output or crashed or os.waitstatus_to_exitcode(status) not in codes:
        sys.exit(f"{command[0]} gave no report:\n{output.decode(errors='replace')[-2000:]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def in_turns(commands: Mapping[str, Callable[[], Cost]], runs: int) -> dict[str, Cost]:
    """Median times and peak memory. A busy moment hits each alike; an extra first round warms the caches."""
    rounds = [{name: run() for name, run in commands.items()} for _ in range(runs + 1)][1:]
    return {
        name: Cost(
            statistics.median(one[name].wall for one in rounds),
            statistics.median(one[name].cpu for one in rounds),
            max(one[name].megabytes for one in rounds),
        )
        for name in commands
    }


def print_table(costs: Mapping[str, Cost], against: str) -> None:
    print(f"| Command | Wall s | CPU s | Peak MB | Times `{against}` |\n|---|---|---|---|---|")
    for name, cost in costs.items():
        ratio = cost.wall / costs[against].wall
        print(f"| `{name}` | {cost.wall:.2f} | {cost.cpu:.2f} | {cost.megabytes:.0f} | {ratio:.2f} |")


def verdict(budgets: Mapping[str, bool]) -> int:
    for budget, held in budgets.items():
        print(f"{'held' if held else 'MISSED'}: {budget}")
    return int(not all(budgets.values()))
