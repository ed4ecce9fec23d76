"""The real launchers read their flags and configs. Then at most two ranks start, on this machine."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

from envcheck.on_cpu.patching import after_import, instead_of

from . import events
from .devices import counted_gpus
from .settings import MOST_RANKS, REAL_WORLD_SIZE, gpus_are_known, visible_gpus


@after_import("torch.distributed.launcher.api", tested="torch 2.5 to 2.14")
def _torchrun(api: Any) -> None:
    """`accelerate launch` ends here too."""

    @instead_of(api, "launch_agent")
    def launch(original: Any, config: Any, entrypoint: Any, args: list[Any], *more: Any, **named: Any) -> Any:
        if not isinstance(entrypoint, str):  # a function, as notebook_launcher gives
            config.nproc_per_node = min(config.nproc_per_node, MOST_RANKS)
            return original(config, entrypoint, args, *more, **named)
        start_ranks([entrypoint, *map(str, args)], config.nproc_per_node, config.max_nodes)


@after_import("torch.distributed.run", tested="torch 2.5 to 2.14")
def _count_gpus_for_torchrun(run: Any) -> None:
    @instead_of(run, "determine_local_world_size")
    def count(original: Any, asked: str) -> Any:
        return counted_gpus() if asked in ("auto", "gpu") else original(asked)


@after_import("accelerate.commands.launch", tested="accelerate 1.4 to 1.16")
def _count_gpus_for_accelerate(launch: Any) -> None:
    gpus = SimpleNamespace(device_count=counted_gpus)
    instead_of(launch, "get_torch_accelerator_backend")(lambda _: ("cuda", gpus))

    @instead_of(launch, "deepspeed_launcher")
    def on_one_machine(original: Any, args: Any) -> Any:
        args.deepspeed_multinode_launcher = "standard"  # torchrun, and not pdsh
        args.main_process_ip = args.main_process_ip or "127.0.0.1"
        return original(args)


@after_import("deepspeed.launcher.runner", tested="DeepSpeed 0.15 to 0.20")
def _deepspeed(runner: Any) -> None:
    @instead_of(runner, "main")
    def main(_: Any, argv: Any = None) -> None:
        args = runner.parse_args(argv)
        if args.include or args.exclude or args.num_gpus > 0:  # the runner then ignores this variable
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        hosts = runner.fetch_hostfile(args.hostfile) or {"localhost": counted_gpus()}
        active = runner.parse_inclusion_exclusion(hosts, args.include, args.exclude)
        nodes = min(len(active), args.num_nodes) if args.num_nodes > 0 else len(active)
        per_node = args.num_gpus if args.num_gpus > 0 else len(next(iter(active.values())))
        python = [] if args.no_python else [sys.executable, "-u", *(["-m"] if args.module else [])]
        local_rank = [] if args.no_local_rank else ["--local_rank=${local_rank}"]
        start_ranks([*python, args.user_script, *local_rank, *args.user_args], per_node, nodes)


def take_the_place_of_other_tasks() -> None:
    """A script may set the ranks' variables itself, for tasks that srun would start. Only one runs."""
    stated = os.environ.get("WORLD_SIZE", "")
    if REAL_WORLD_SIZE not in os.environ and os.environ.get("RANK") == "0" and stated.isdigit():
        os.environ.update({REAL_WORLD_SIZE: stated, "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"})


def start_ranks(command: Sequence[str], per_node: int, nodes: int) -> NoReturn:
    if gpus_are_known() and per_node > visible_gpus():
        events.finding("more-ranks-than-gpus", "launch", ranks=per_node, gpus=visible_gpus())
    real = per_node * nodes
    count = min(real, MOST_RANKS)
    events.stand_in(
        f"{count} of the run's {real} processes ran, on gloo and not NCCL."
        if count < real
        else "The processes talked through gloo and not NCCL."
    )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = {
        REAL_WORLD_SIZE: real,
        "WORLD_SIZE": count,
        "LOCAL_WORLD_SIZE": count,
        "GROUP_RANK": 0,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "TORCHELASTIC_RUN_ID": "rehearsal",
    }
    ranks = []
    for rank in range(count):
        variables = {name: str(value) for name, value in {**shared, "RANK": rank, "LOCAL_RANK": rank}.items()}
        words = [word.replace("${local_rank}", str(rank)) for word in command]
        ranks.append(subprocess.Popen(words, env={**os.environ, **variables}))
    code = _first_failure(ranks)
    sys.stdout.flush()
    os._exit(code if code >= 0 else 128 - code)


def _first_failure(ranks: list[subprocess.Popen[bytes]]) -> int:
    """Wait for the ranks, and end them all when one fails."""
    while True:
        codes = [rank.poll() for rank in ranks]
        failed = [code for code in codes if code]
        if failed or None not in codes:
            for rank in ranks:
                rank.kill()
                rank.wait()
            return failed[0] if failed else 0
        time.sleep(0.05)
