"""Real TRL, torch and accelerate. `python -m tools.rehearsals` runs many more of these projects."""

import pytest

import envcheck
from tests.stages.conftest import real_stack, real_venv  # noqa: F401
from tools.rehearsals.trl_faults import FAULTY
from tools.rehearsals.trl_projects import HEALTHY

pytestmark = pytest.mark.network


@pytest.fixture
def rehearsed(real_stack, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)

    def rehearsed(project, stack="newest"):
        return envcheck.rehearse(project.write(tmp_path), python=real_stack(stack), gpu=project.gpu)

    return rehearsed


def test_a_healthy_run_on_eight_gpus_passes_every_stage_and_leaves_nothing(rehearsed, tmp_path):
    report = rehearsed(HEALTHY["data-parallel"])
    assert report.findings == () and not report.fails()
    assert {stage.status for stage in report.stages} == {"passed"}
    assert "all 2,000 training rows" in report.stages[1].detail
    assert "2 of the run's 8 processes ran, on gloo and not NCCL." in report.stand_ins
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "model",
        "train.jsonl",
        "train.py",
        "train.sh",
    ]


@pytest.mark.parametrize("name", ["reward-fails-late", "checkpoint-crashes"])
def test_a_planted_fault_is_found_in_its_stage_and_line(rehearsed, name):
    assert FAULTY[name].mismatch(rehearsed(FAULTY[name])) is None


def test_the_real_vllm_generates_and_takes_the_new_weights(rehearsed):
    report = rehearsed(HEALTHY["vllm-colocated"], "vllm")
    assert report.findings == () and not report.fails()
    assert "vLLM generated completions." in {stage.name: stage.detail for stage in report.stages}["rollout"]
