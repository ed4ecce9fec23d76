"""Time rehearsals beside the same runs shrunk by hand.

    ./dev python -m tools.benchmarks.rehearse TRL [VERL]

TRL is an environment with TRL and peft, and VERL one with verl and vLLM.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import envcheck
from envcheck.probe.interpreter import find_python
from tools.benchmarks.cost import ENVCHECK, Cost, in_turns, measure, print_table, verdict
from tools.rehearsals.project import Project
from tools.rehearsals.trl_projects import PLAIN
from tools.rehearsals.verl_projects import VERL

_VOCABULARY = 151936
_EIGHT_B = replace(PLAIN, vocabulary=_VOCABULARY)
_BY_HAND = (
    _EIGHT_B.edited("bf16=True,", "use_cpu=True, max_steps=2, max_completion_length=6,")
    .edited("eval_steps=500", "eval_steps=2")
    .edited('model="./model"', "model=AutoModelForCausalLM.from_config(tiny)")
    .edited(
        "trainer = Trainer(",
        "from transformers import AutoConfig, AutoModelForCausalLM\n"
        'tiny = AutoConfig.from_pretrained("./model", hidden_size=64, intermediate_size=128, head_dim=32,\n'
        "    num_attention_heads=2, num_key_value_heads=2)\n"
        "tiny.num_hidden_layers, tiny.layer_types = 2, tiny.layer_types[:2]\n"
        "trainer = Trainer(",
    )
    .edited("range(16)", "range(2)")
    .edited("train_batch_size=8", "train_batch_size=2")
    .edited("eval_batch_size=8", "eval_batch_size=2")
    .edited("num_generations=8", "num_generations=2")
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trl", type=find_python)
    parser.add_argument("verl", type=find_python, nargs="?")
    parser.add_argument("--runs", type=int, default=1)
    given = parser.parse_args()
    os.environ.update(HF_HUB_OFFLINE="1")

    runs = {
        "shrunk by hand": lambda: _in_project(_BY_HAND, given.trl),
        "rehearse": lambda: _rehearsed(_EIGHT_B, given.trl),
    }
    costs = in_turns(runs, given.runs)
    print_table(costs, "shrunk by hand")
    few, many = (min(_data_seconds(rows, given.trl) for _ in range(3)) for rows in (2_000, 20_000))
    print(f"At best, the data stage takes {few:.2f} s for 2,000 rows, and {many:.2f} s for 20,000.")
    budgets = {
        "at most 3 times the run shrunk by hand": costs["rehearse"].wall <= 3 * costs["shrunk by hand"].wall,
        "under 4 GB": costs["rehearse"].megabytes < 4000,
        "ten times the rows take at most ten times": many <= 10 * few,
    }
    if given.verl:
        step = _whole_cost([ENVCHECK, "verify", "--stage", "verl-step", "--python", given.verl])
        rehearsal = _rehearsed(replace(VERL["verl"], vocabulary=_VOCABULARY), given.verl)
        print_table({"verify's verl-step": step, "rehearse": rehearsal}, "verify's verl-step")
        budgets |= {
            "verl takes at most twice verl-step": rehearsal.wall <= 2 * step.wall,
            "and under 10 GB": rehearsal.megabytes < 10_000,
        }
    return verdict(budgets)


def _rehearsed(project: Project, python: Path) -> Cost:
    return _in_project(project, ENVCHECK, "rehearse", "--gpu", project.gpu, "--python", python)


def _in_project(project: Project, *command: str | Path) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        cost = _whole_cost([*command, project.write(Path(folder))])
        os.chdir("/")
    return cost


def _data_seconds(rows: int, python: Path) -> float:
    """From the launch's end to the data's."""
    times: dict[str, float] = {}

    def note(line: str) -> None:
        times[line.partition(":")[0]] = time.monotonic()

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        envcheck.rehearse(
            replace(PLAIN, rows=rows).write(Path(folder)), python=python, gpu="H100", progress=note
        )
        os.chdir("/")
    return times["data"] - times["launch"]


def _whole_cost(command: list[str | Path]) -> Cost:
    """With the peak of all its processes together, where shared pages count once."""
    peak, done = 0.0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(1):
            peak = max(peak, _megabytes_below(os.getpid()))

    threading.Thread(target=watch, daemon=True).start()
    cost = measure(command, {}, codes=(0,))
    done.set()
    return replace(cost, megabytes=peak)


def _megabytes_below(pid: int) -> float:
    total = 0.0
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError, IndexError):  # it has ended
            for child in map(int, (task / "children").read_text().split()):
                total += _megabytes_below(child)
                total += (
                    int(Path(f"/proc/{child}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1e3
                )
    return total


if __name__ == "__main__":
    sys.exit(main())
