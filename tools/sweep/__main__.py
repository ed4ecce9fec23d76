"""Train random stacks for real, and score `doctor` against what happened.

See docs/contributing/measuring.md.
"""

import argparse
import itertools
import subprocess
from datetime import date
from functools import partial
from pathlib import Path

from envcheck.versions import within
from tools.index.pypi import published
from tools.sweep.bounds import find_edge
from tools.sweep.draw import draw_request, draw_with_vllm
from tools.sweep.outcomes import append_outcome, read_outcomes
from tools.sweep.score import table, verdicts
from tools.sweep.stacks import resolve, train
from tools.sweep.steps import STAGES_WITH_VLLM, ForkedSteps, fresh_step


def run_draw(arguments: argparse.Namespace) -> None:
    """Train a seeded draw and record the outcomes. An interrupted run goes on where it stopped."""
    recorded = read_outcomes(arguments.outcomes) if arguments.outcomes.exists() else []
    done = {one.name: set(one.pins) for one in recorded if one.name.startswith(f"{arguments.seed}-")}
    for number in itertools.count():
        if len(done) >= arguments.count:
            return
        name = f"{arguments.seed}-{number}"
        if framework := arguments.with_vllm:
            request = draw_with_vllm(framework, arguments.seed, number, arguments.until)
            step = partial(fresh_step, stage=STAGES_WITH_VLLM[framework])
        else:
            request, step = draw_request(arguments.seed, number, arguments.until), arguments.step
        pins = None if name in done else resolve(request, arguments.torch, arguments.until)
        if pins and set(pins) not in done.values():  # two requests can give one stack
            append_outcome(arguments.outcomes, train(arguments.venv, name, request, pins, step))
            done[name] = set(pins)
            print(f"{len(done)} of {arguments.count}", flush=True)  # no outcome: the draw may be held out


def run_score(arguments: argparse.Namespace) -> None:
    """Compare doctor and pip check with recorded outcomes."""
    scored = []
    for outcome in read_outcomes(arguments.outcomes):
        found = verdicts(outcome, arguments.venv)
        scored.append((outcome, found))
        wrong = any(bool(found[judge]) == outcome.trains for judge in found if judge != "pip check")
        # A catch is shown too, so that one made for the wrong reason can be seen.
        if wrong or not outcome.trains:
            print("WRONG" if wrong else "caught", outcome.name, *outcome.request)
            print(f"  step: {outcome.detail}")
            for judge, errors in found.items():
                print(f"  {judge}: {'; '.join(errors) or 'no error'}", flush=True)
    print(table(scored) if scored else f"{arguments.outcomes} holds no outcome")


def run_bisect(arguments: argparse.Namespace) -> None:
    """Find the release of one package at which a stack starts or stops training."""
    name = arguments.package

    def trains(version: str) -> bool | None:
        request = [f"{name}=={version}", *arguments.requirements]
        pins = resolve(request, arguments.torch, arguments.until)
        outcome = train(arguments.venv, version, request, pins, arguments.step) if pins else None
        print(f"{name} {version}: {outcome.detail if outcome else 'does not resolve'}", flush=True)
        return outcome.trains if outcome else None

    versions = [each.version for each in published(name) if within(each.version, arguments.range)]
    print("The outcome changes between {} and {}.".format(*find_edge(versions, trains)))


def main() -> None:
    stack = argparse.ArgumentParser(add_help=False)
    stack.add_argument("--venv", type=Path, required=True, help="a folder for the sweep's own environment")
    stack.add_argument(
        "--torch", default="torch", help="the requirement that all stacks share: torch==2.14.0"
    )
    stack.add_argument("--until", type=date.fromisoformat, default=date.today(), help="ignore later releases")
    stack.add_argument(
        "--fork",
        dest="step",
        action="store_const",
        const=ForkedSteps(),
        default=fresh_step,
        help="import torch once and fork for each step, which halves the time",
    )

    parser = argparse.ArgumentParser(prog="python -m tools.sweep", description=__doc__)
    commands = parser.add_subparsers(required=True)
    draw = commands.add_parser("draw", parents=[stack], help=run_draw.__doc__)
    draw.add_argument("outcomes", type=Path)
    draw.add_argument("--seed", type=int, required=True)
    draw.add_argument("--with-vllm", choices=STAGES_WITH_VLLM, help="draw this framework's stacks with vLLM")
    draw.add_argument("--count", type=int, default=100)
    draw.set_defaults(run=run_draw)
    score = commands.add_parser("score", help=run_score.__doc__)
    score.add_argument("outcomes", type=Path)
    score.add_argument("--venv", type=Path, help="install each stack here and run doctor live too")
    score.set_defaults(run=run_score)
    bisect = commands.add_parser("bisect", parents=[stack], help=run_bisect.__doc__)
    bisect.add_argument("package")
    bisect.add_argument("range", help="the releases to search: '>=5.0,<=5.5'")
    bisect.add_argument("requirements", nargs="+", help="the rest of the stack")
    bisect.set_defaults(run=run_bisect)

    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except subprocess.CalledProcessError as error:
        parser.exit(1, f"error: {error}\n{error.stderr}")
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
