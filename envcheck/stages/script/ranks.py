"""A stage as several ranks on this machine, as torchrun would start them."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from envcheck.stages.script.outcome import Failed
from envcheck.stages.script.worker import OUTPUT_FILE, SCRIPT_FILE, end_of, result_in


def is_rank() -> bool:
    return "RANK" in os.environ


def across_ranks(stage: str, count: int) -> str:
    """Run the stage again in `count` processes. The first to fail decides, since the others then hang."""
    port, running, details = free_port(), {}, {}
    for rank in range(count):
        Path(f"rank-{rank}").mkdir()
        running[rank] = subprocess.Popen(
            [sys.executable, str(Path(SCRIPT_FILE).resolve()), "--work", stage],
            cwd=f"rank-{rank}",
            env={"OMP_NUM_THREADS": "1", **os.environ, **rank_variables(rank, count, port)},
            stdin=subprocess.DEVNULL,
        )
    while running:
        time.sleep(0.1)
        for rank in [rank for rank in running if running[rank].poll() is not None]:
            result = result_in(Path(f"rank-{rank}"), running.pop(rank).poll(), 0, end_of(Path(OUTPUT_FILE)))
            if result.status != "passed":
                raise Failed(f"Rank {rank} of {count}: {result.detail}")
            details[rank] = result.detail
    return details[0]


def become_the_only_rank() -> None:
    os.environ.update(rank_variables(0, 1, free_port()))


def rank_variables(rank: int, count: int, port: int) -> dict[str, str]:
    numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    variables = {name: str(number) for name, number in numbers.items()}
    return {**variables, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
