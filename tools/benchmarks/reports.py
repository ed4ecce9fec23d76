"""Time the reports that have more to work out than a plain one, and the refusal of huge files.

./dev python -m tools.benchmarks.reports
"""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from tools.benchmarks.cost import ENVCHECK, Cost, in_turns, measure, print_table, verdict

_A100 = "--gpu 8xA100-80GB --driver 535.104.05 --python-version 3.11"
_COMMANDS = {
    "check, healthy": f"check trl==0.18.2 vllm==0.8.5.post1 transformers==4.52.4 pyarrow==20.0.0 {_A100}",
    "check, many faults": f"check trl==0.14.0 vllm==0.7.2 transformers peft deepspeed==0.15.4 {_A100}",
    "fit": "fit --model Qwen/Qwen3-8B --gpu L40S --from env.txt",
    "fit, with no GPU": "fit --model Qwen/Qwen3-8B --from env.txt",
    "fit, a pattern": "fit --model Qwen/Qwen3-* --gpu L40S --from env.txt",
}
_HUGE = {
    "25 MB of data as a launch file": "doctor data.jsonl --from env.txt",
    "the same as a listing": "doctor --from data.jsonl",
    "the same as requirements": "check data.jsonl --gpu H100",
    "a Python literal of 2 MB": "doctor literal.py --from env.txt",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        Path("env.txt").write_text("trl==1.20.0\ntransformers==5.25.1\ntorch==2.14.0\n")
        row = json.dumps({"question": "What is 17 plus 25? " * 4, "answer": "42"}) + "\n"
        Path("data.jsonl").write_text(row * (25_000_000 // len(row)))
        Path("literal.py").write_text(f"from trl import GRPOConfig\nROWS = {[1, 2] * 330_000}\n")

        def cost(line: str) -> Cost:
            codes = (0, 1, 2) if line in _HUGE.values() else (0, 1)
            return measure([ENVCHECK, *line.split()], {"ENVCHECK_CACHE_DIR": f"{name}/cache"}, codes)

        costs = in_turns({key: partial(cost, line) for key, line in (_COMMANDS | _HUGE).items()}, runs)
        os.chdir("/")
    print_table(costs, "check, healthy")
    wall = {key: one.wall for key, one in costs.items()}
    return verdict(
        {
            "many faults take at most 3 times": wall["check, many faults"] <= 3 * wall["check, healthy"],
            "sizing takes at most twice a fit": wall["fit, with no GPU"] <= 2 * wall["fit"],
            "and so does a pattern": wall["fit, a pattern"] <= 2 * wall["fit"],
            "a huge file is answered within 2 s": all(wall[key] <= 2 for key in _HUGE),
        }
    )


if __name__ == "__main__":
    sys.exit(main())
