"""The script's command line."""

from __future__ import annotations

import argparse
import json
import math
import re
import sys
from pathlib import Path
from typing import Iterable

from envcheck.stages.script.outcome import Result
from envcheck.stages.script.policy import check_model, model_argument
from envcheck.stages.script.sequence import DEFAULT_TIMEOUT, FOLDER_PREFIX, STAGES, Selection, run_selection
from envcheck.stages.script.worker import work


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--stage", action="append", choices=STAGES, default=[], help="run only this stage; repeatable")
    add("--require-gpu", action="store_true", help="fail where a stage would be skipped or use the CPU")
    add("--model", type=model_argument, help="train this folder or Hub model instead of a random one")
    add("--timeout", type=seconds, default=DEFAULT_TIMEOUT, help="seconds for each stage")
    add("--json", action="store_true", help="print one JSON object for each stage")
    add("--work", choices=[*STAGES, "model"], help=argparse.SUPPRESS)
    given = parser.parse_args()
    script = Path(__file__).resolve()
    if given.work:
        # work() may delete the folder that it runs in.
        if not script.parent.name.startswith(FOLDER_PREFIX) or script.parent not in (
            Path.cwd(),
            Path.cwd().parent,
        ):
            parser.error("--work is for the script's own use")
        work(STAGES.get(given.work, check_model))

    plan, results = Selection(given.stage, given.timeout, given.require_gpu, given.model), {}
    for name, result in run_selection(plan, sys.executable, script.read_text(encoding="utf-8"), say):
        results[name] = result
        if given.json:
            print(json.dumps({"name": name, **result._asdict()}), flush=True)
        else:
            print(result.log, end="", file=sys.stderr, flush=True)
            print(f"{result.status:8}{name:15}{result.detail}", flush=True)
    if not given.json:
        print(closing_line(results.items()))
    return int(any(result.status == "failed" for result in results.values()))


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def closing_line(results: Iterable[tuple[str, Result]]) -> str:
    gaps: list[str] = []
    for name, result in results:
        gaps += [f"{name}, which failed"] if result.status == "failed" else []
        gaps += re.findall(r"Not proven: (.+)\.$", result.detail)
    return (
        f"Not proven: {'; '.join(dict.fromkeys(gaps))}." if gaps else "Every stage that ran passed in full."
    )


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)
