"""The script as a lock folder holds it, against stacks that misbehave."""

import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from envcheck.errors import InputError
from envcheck.stages.assembly import standalone_script
from envcheck.stages.runner import Selection, run_stages
from envcheck.stages.script import sequence

NO_CUDA = """
import types, warnings
__version__ = "2.0"
version = types.SimpleNamespace(cuda=None)
cuda = types.SimpleNamespace(is_available=lambda: False)
"""
STARTS_A_CHILD = """
import os, pathlib, subprocess, time
child = subprocess.Popen(["sleep", "600"])
pathlib.Path(os.environ["PIDS"]).write_text(f"{os.getpid()} {child.pid}")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "verify.py").write_text(standalone_script())
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    return folder


def verify(python, *options, stage="imports"):
    command = [python, "verify.py", "--stage", stage, *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stage_pids():
    path = Path(os.environ["PIDS"])
    return path.read_text().split() if path.exists() else []


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def assert_nothing_is_left():
    assert len(stage_pids()) == 2
    wait_until(lambda: not any(map(running, stage_pids())))
    assert not list(Path(os.environ["TMPDIR"]).iterdir())


def test_the_script_starts_on_the_standard_library_of_python_3_8():
    body = ast.parse(standalone_script(), feature_version=(3, 8)).body
    modules = {node.module for node in body if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in body if isinstance(node, ast.Import) for alias in node.names}
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names


def test_no_two_parts_of_the_script_define_one_name():
    names = []
    for node in ast.parse(standalone_script()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Assign):
            names += [part.id for part in ast.walk(node.targets[0]) if isinstance(part, ast.Name)]
    assert "check_verl_step" in names
    assert sorted(names) == sorted(set(names))


def test_a_passing_stage_exits_0_and_names_what_it_imported(project, toy_stack):
    done = verify(toy_stack())
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "passed  imports        Imported torch 2.0, trl 0.14.0.",
        "Every stage that ran passed in full.",
    ]


@pytest.mark.parametrize(
    ("torch", "cause"),
    [
        ("import ctypes; abort = ctypes.CDLL(None).abort\nabort()", "signal 6, Aborted (at torch.py:2)"),
        ("import ctypes; ctypes.string_at(0)", "signal 11, Segmentation fault"),
        ("import os; os.kill(os.getpid(), 9)", "ran out of RAM"),
        ("print('bye'); raise SystemExit(0)", "code 0 before it had a result. Its last output: bye"),
        ("import os; os.write(2, b'\\xff no'); os._exit(3)", "code 3 before it had a result"),
        ("input()", "EOFError"),
        (
            "try:\n  import gone\nexcept ImportError as error:\n  raise RuntimeError('wrapper') from error",
            "torch 2.0 does not import: ModuleNotFoundError: No module named 'gone' (at torch.py:2)",
        ),
    ],
)
def test_any_death_is_a_failed_stage_with_its_cause(project, toy_stack, torch, cause):
    done = verify(toy_stack(torch))
    assert done.returncode == 1
    assert done.stdout.startswith("failed  imports")
    assert cause in done.stdout


def test_a_hang_fails_with_the_line_it_hung_on(project, toy_stack):
    done = verify(toy_stack(STARTS_A_CHILD + "time.sleep(600)"), "--timeout", "4")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "failed  imports        No result after 4 s (at torch.py:5).",
        "Not proven: imports, which failed.",
    ]
    assert_nothing_is_left()


def test_a_stage_leaves_no_process_and_no_file(project, toy_stack):
    assert verify(toy_stack(STARTS_A_CHILD + "open('litter', 'w')")).returncode == 0
    assert_nothing_is_left()
    assert [path.name for path in project.iterdir()] == ["verify.py"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_run(project, toy_stack, number):
    with subprocess.Popen(
        [toy_stack(STARTS_A_CHILD + "time.sleep(600)"), "verify.py"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        wait_until(stage_pids)
        process.send_signal(number)
        assert process.stderr.read() == b"[1/12] imports\n"
    assert process.returncode != 0
    assert_nothing_is_left()


@pytest.mark.parametrize("search_path", ["", ".", ":", "{project}"])
def test_modules_in_the_working_directory_are_not_imported(project, toy_stack, monkeypatch, search_path):
    for name in ("torch", "json", "random", "argparse"):
        (project / f"{name}.py").write_text("raise SystemExit('imported from the working directory')")
    python = toy_stack()
    monkeypatch.setenv("PYTHONPATH", search_path.format(project=project))
    assert verify(python).returncode == 0
    assert run_stages(python, Selection(["imports"]), print)["imports"].status == "passed"


def test_a_stage_runs_offline_and_outside_the_users_cluster_job(project, toy_stack, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "8")
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    wanted = {
        "HF_HUB_OFFLINE": "1",
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "DO_NOT_TRACK": "1",
    }
    torch = f"from os import environ as e; assert {wanted}.items() <= e.items() and 'WORLD_SIZE' not in e"
    assert verify(toy_stack(torch)).returncode == 0


def test_a_trl_without_grpo_fails_the_step(project, toy_stack):
    done = verify(toy_stack(trl="0.9.6"), stage="grpo-step")
    assert done.returncode == 1
    assert "TRL 0.9.6 has no GRPO" in done.stdout


def test_a_stack_with_another_trainer_imports_and_its_step_is_called_unproven(project, toy_stack):
    results = run_stages(toy_stack(trl=None), Selection(("imports", "grpo-step")), print)
    assert [result.status for result in results.values()] == ["passed", "skipped"]
    assert "Not proven: a GRPO step" in results["grpo-step"].detail


@pytest.mark.parametrize(("module", "status"), [("json.tool", "passed"), ("math_verify", "failed")])
def test_what_a_repositorys_entry_points_import_is_imported_too(project, toy_stack, module, status):
    [result] = run_stages(toy_stack(trl=None), Selection(("imports",)), print, [module]).values()
    assert (result.status, module in result.detail) == (status, True)


def test_a_verl_stack_has_no_trl_stage_and_its_step_is_called_unproven(project, toy_stack, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    results = run_stages(toy_stack(NO_CUDA, trl="0.9.6", verl="0.9.1"), Selection(), print)
    assert list(results) == ["imports", "cuda", "all-reduce", "verl-config", "verl-step"]
    assert results["imports"].detail == "Imported torch 2.0, verl 0.9.1."
    assert results["verl-step"].status == "skipped"
    assert results["verl-step"].detail.endswith("Not proven: a verl step.")


def test_easyr1_is_not_failed_for_lacking_verls_entry_point(project, toy_stack):
    python = toy_stack(trl=None, verl="0.3.2")
    (entry,) = python.parent.parent.rglob("main_ppo.py")
    entry.rename(entry.with_name("main.py"))
    assert verify(python).stdout.startswith("passed  imports        Imported torch 2.0, verl 0.3.2.")


@pytest.mark.parametrize(
    ("error", "status"),
    [("undefined symbol: _ZN3c104cuda", "failed"), ("libcuda.so.1: cannot open", "skipped")],
)
def test_a_vllm_extension_that_cannot_load_fails_even_with_no_gpu(project, toy_stack, driver, error, status):
    driver(gpus=0)
    python = toy_stack(NO_CUDA, vllm="0.8.5")
    (site,) = python.parent.parent.glob("lib/*/site-packages")
    (site / "vllm").mkdir()
    (site / "vllm/_C.py").write_text(f"raise ImportError({error!r})")
    assert verify(python, stage="vllm-kernels").stdout.startswith(status)


def test_a_stage_asked_for_by_name_is_unproven_if_its_package_is_absent(project, toy_stack):
    done = verify(toy_stack(), stage="lora-step")
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "skipped lora-step      peft is not installed. Not proven: lora-step.",
        "Not proven: lora-step.",
    ]


@pytest.mark.parametrize("stage", ["cuda", "all-reduce", "flash-attn", "verl-step", "lora-step"])
def test_require_gpu_fails_a_skip_and_a_run_on_the_cpu(project, toy_stack, monkeypatch, stage):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = verify(toy_stack(NO_CUDA, flash_attn="2.8.3", verl="0.9.1"), "--require-gpu", stage=stage)
    assert done.returncode == 1
    assert "--require-gpu" in done.stdout


def test_the_first_rank_to_fail_ends_those_that_wait_for_it(project, toy_stack, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch = (
        "import os, time\n"
        "if os.environ.get('RANK') == '0':\n"
        "    exec(%r); time.sleep(600)\n"
        "if os.environ.get('RANK') == '1':\n"
        "    while not os.path.exists(os.environ['PIDS']) or not os.path.getsize(os.environ['PIDS']):\n"
        "        time.sleep(0.02)\n"
        "    os.abort()\n"
    )
    done = verify(toy_stack(torch % STARTS_A_CHILD), stage="all-reduce")
    assert "Rank 1 of 2: Ended by signal 6, Aborted (at torch.py:7)" in done.stdout
    assert_nothing_is_left()


def test_a_long_stage_shows_its_last_output_while_it_runs(project, toy_stack, monkeypatch):
    monkeypatch.setattr(sequence, "HEARTBEAT", 0.05)
    torch = (
        "import os, time\nprint('compiling')\nwhile not os.path.exists(os.environ['PIDS']): time.sleep(0.02)"
    )

    def release_it(line):
        if line.startswith("    running for") and line.endswith("compiling"):
            Path(os.environ["PIDS"]).touch()

    assert run_stages(toy_stack(torch), Selection(["imports"], 60), release_it)["imports"].status == "passed"


def test_no_secret_in_an_error_reaches_the_output(project, toy_stack):
    error = f"https://me:s3cret@index.example/simple?token=s3cret refused hf_{'s3cret' * 6}"
    done = verify(toy_stack(f"raise OSError({error!r})"))
    assert "https://***@index.example/simple?*** refused" in done.stdout
    assert "s3cret" not in done.stdout + done.stderr


def test_a_model_that_cannot_be_had_stops_the_run(project, toy_stack):
    (project / "empty").mkdir()
    done = verify(toy_stack(), "--model", "empty")
    assert done.returncode == 1
    assert "has no config.json" in done.stdout
    assert done.stdout.endswith("Not proven: model, which failed; every other stage.\n")


@pytest.mark.parametrize(("gpus", "status"), [(0, "passed"), (1, "failed")])
def test_a_package_that_needs_a_driver_is_excused_only_without_a_gpu(
    project, toy_stack, driver, gpus, status
):
    driver(gpus=gpus)
    done = verify(toy_stack("raise ImportError('libcuda.so.1: cannot open shared object file')"))
    assert done.stdout.startswith(status)
    assert ("Not proven: torch 2.0" in done.stdout) == (status == "passed")


@pytest.mark.parametrize(
    ("nvml", "visible", "code", "says"),
    [
        ({"status": 9}, None, 0, "No GPU was found. Not proven"),
        ({"gpus": 2}, "", 0, "CUDA_VISIBLE_DEVICES hides every GPU. Not proven"),
        ({"gpus": 2}, None, 1, "the NVIDIA driver shows 2: it has no CUDA support"),
        ({"status": 18}, None, 1, "kernel module and its libraries differ"),
    ],
)
def test_cuda_is_skipped_only_without_a_gpu(
    project, toy_stack, driver, monkeypatch, nvml, visible, code, says
):
    driver(**nvml)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    done = verify(toy_stack(NO_CUDA), stage="cuda")
    assert done.returncode == code
    assert says in done.stdout


def test_a_failure_names_the_package_that_led_to_it(project, toy_stack):
    python = toy_stack("def fail():\n  raise ValueError('no')")
    (trainer,) = python.parent.parent.rglob("grpo_trainer.py")
    trainer.write_text("import torch; torch.fail()")
    assert "ValueError: no (at torch.py:2, from trl/trainer/grpo_trainer.py:1)" in verify(python).stdout


@pytest.mark.parametrize(
    "options", [["--stage", "nope"], ["--timeout", "0"], ["--work", "imports"], ["--model", "./gone"]]
)
def test_bad_usage_exits_2(project, options):
    assert verify(sys.executable, *options).returncode == 2


def test_the_runner_announces_each_stage_and_goes_on_after_a_failure(project, toy_stack):
    said = []
    python = Path(os.path.relpath(toy_stack("raise OSError('broken')")))
    results = run_stages(python, Selection(), said.append)
    assert list(results) == ["imports", "cuda", "all-reduce", "grpo-step"]
    assert all(result.status == "failed" for result in results.values())
    assert all("OSError: broken" in results[name].detail for name in ("imports", "cuda", "all-reduce"))
    assert said[4:6] == ["[3/12] flash-attn", "    does not apply: flash-attn is not installed."]


def test_an_interpreter_that_cannot_start_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        run_stages(tmp_path / "python", Selection(), print)
