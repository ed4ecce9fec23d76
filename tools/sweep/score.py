"""Verdicts against outcomes.

A stack that fails is called right only by an error finding, and one that trains only by none.
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import envcheck
from envcheck.records.findings import Report
from tools.sweep.outcomes import Outcome
from tools.sweep.stacks import install

_COMMANDS = {
    "trl": "torchrun -m trl.scripts.grpo --output_dir out --use_vllm --vllm_mode colocate "
    "--model_name_or_path Qwen/Qwen2.5-0.5B",
    "verl": "python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo "
    "actor_rollout_ref.rollout.name=vllm "
    "actor_rollout_ref.rollout.n=4 actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=4 "
    "actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=4 "
    "+actor_rollout_ref.model.override_config.attn_implementation=sdpa "
    "actor_rollout_ref.model.use_remove_padding=False",
}


def verdicts(outcome: Outcome, venv: Path | None) -> dict[str, list[str]]:
    """The errors that each judge sees. `doctor` runs live only if there is a `venv` to install into."""
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder, "freeze.txt")
        listing.write_text(outcome.freeze, encoding="utf-8")
        files = _launch_files(outcome, Path(folder))
        found = {"doctor --from": _errors(envcheck.doctor(*files, dump=listing))}
        if venv:
            found["doctor"] = _errors(envcheck.doctor(*files, python=install(venv, outcome.pins)))
    return {**found, "pip check": [] if outcome.pip_check_passed else ["a requirement is not met"]}


def _launch_files(outcome: Outcome, folder: Path) -> list[Path]:
    """Only a launch file tells doctor that a run generates with vLLM."""
    names = [line.partition("==")[0] for line in outcome.request]
    if "vllm" not in names:
        return []
    (folder / "run.sh").write_text(_COMMANDS[names[0]], encoding="utf-8")
    return [folder / "run.sh"]


def _errors(report: Report) -> list[str]:
    return [f"{each.id}: {each.title}" for each in report.findings if each.severity == "error"]


def table(scored: Sequence[tuple[Outcome, Mapping[str, Sequence[str]]]]) -> str:
    failing = sum(not outcome.trains for outcome, _ in scored)
    training = len(scored) - failing
    rows = [
        f"| | Right, of {len(scored)} | Caught, of {failing} failing | False alarms, of {training} working |",
        "|---|---|---|---|",
    ]
    for judge in scored[0][1]:
        caught = sum(bool(found[judge]) for outcome, found in scored if not outcome.trains)
        alarms = sum(bool(found[judge]) for outcome, found in scored if outcome.trains)
        rows.append(f"| `{judge}` | {caught + training - alarms} | {caught} | {alarms} |")
    return "\n".join(rows)
