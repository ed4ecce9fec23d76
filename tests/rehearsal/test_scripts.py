"""Launch scripts in the real sandbox, with an environment that has no trainer."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import envcheck as api
from envcheck.rehearsal.events import STAGES


@pytest.fixture
def rehearse(envcheck, environment, tmp_path):
    def run(script, *more, name="train.sh", **variables):
        (tmp_path / name).write_bytes(script.encode())
        options = ("--python", environment.root, "--gpu", "4xA100-80GB", "--format", "json")
        done = envcheck("rehearse", name, *options, *more, **variables)
        done.log = Path(done.json["log"]).read_text() if done.out else ""
        return done

    return run


def test_a_script_that_trains_nothing_is_undecided_and_changes_nothing(rehearse, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    done = rehearse("rm -r checkpoints && echo removed\necho new > train.sh\n")
    assert (done.code, done.json["undecided"]) == (3, True)
    assert [(stage["name"], stage["status"]) for stage in done.json["stages"]] == [
        (name, "skipped") for name in STAGES
    ]
    assert "removed" in done.log and not done.json["log"].startswith(f"{tmp_path}/")
    assert (tmp_path / "checkpoints").is_dir() and (tmp_path / "train.sh").read_text().startswith("rm")


def test_credentials_become_placeholders(rehearse, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / ".netrc").write_text("password made-up-1")
    (tmp_path / ".env").write_text("OPENAI_API_KEY=made-up-2\nMODEL=big\n")
    script = '(echo "$WANDB_API_KEY"; cat ~/.netrc .env /proc/*/environ) | tr a-z A-Z | tr -d "=\\0"'
    log = rehearse(script, HOME=home, WANDB_API_KEY="made-up-3").log
    assert "MADE-UP" not in log and "PLACEHOLDER\nOPENAI_API_KEYPLACEHOLDER\nMODELBIG" in log


def test_installers_and_remote_programs_are_recorded_whatever_the_path(rehearse):
    done = rehearse(
        "set -e\nexport PATH=/usr/bin:/bin\npip install trl\nssh node2 reboot\nsleep 600\necho on\n"
    )
    assert {"This was not run: pip install trl", "This was not run: ssh node2 reboot"} <= set(
        done.json["stand_ins"]
    )
    assert "\non\n" in done.log


def test_an_sbatch_file_sees_its_own_allocation(rehearse):
    step = "srun -l --mem 1G bash -c 'echo $SLURM_NNODES $1 $(nvidia-smi -L | wc -l)' _ $1"
    script = f"#SBATCH -N 2 --gres=gpu:a100:2\n{step}"
    assert "\n2 given 2\n" in rehearse(script, "--", "given").log


def test_nvidia_smi_shows_the_named_machine(rehearse):
    log = rehearse("nvidia-smi --query-gpu=index,compute_cap --format=csv,noheader | tail -n 1").log
    assert "\n3, 8.0\n" in log


@pytest.mark.parametrize(
    ("script", "title", "line"),
    [
        ("echo \\\n  --seed 1\n  --beta 0\n", "cut in two", 3),
        ("echo \\ \n  trainer.epochs=1\n", "cut in two", 2),
        ("cd .\r\nls\r\n", "Windows line ends", 1),
        ("set -u\necho $MODEL\n", "variable", 2),
        ("if true; then\n", "syntax error", 2),
        ("export PATH=/bin\n\ntorchrun train.py\n", "not installed", 3),
        ("set -e\ncd absent\n", "not there", 2),
    ],
)
def test_a_line_that_bash_cannot_run_is_the_users_fault(rehearse, script, title, line):
    done = rehearse(script)
    finding = done.json["findings"][0]
    assert done.code == 1 and title in finding["title"]
    assert finding["location"] == {"file": "train.sh", "line": line}


def test_a_python_failure_is_seen_behind_a_pipe_and_another_pythonpath(rehearse, tmp_path):
    (tmp_path / "train.py").write_text("import sys\nsys.excepthook = print\nimport rewards_v2\n")
    done = rehearse("env -i $(which python) train.py | cat || true")
    finding = done.json["findings"][0]
    assert done.code == 1 and "rewards_v2" in finding["excerpt"]
    assert (finding["location"], finding["evidence"]) == ({"file": "train.py", "line": 3}, "run")


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("pip install trl\npython -c 'import trl'", "installs packages"),
        ("python -c 'raise RuntimeError(\"Unsloth only works on NVIDIA GPUs\")'", "cannot run on a CPU"),
        ("python -c 'import socket; socket.create_connection((\"localhost\", 9))'", "needs a network"),
        ("python -c '1 / 0'", "control run fails here too"),
        ("python -c 'import os; os.abort()'", "exit code 134"),
    ],
)
def test_a_failure_that_may_be_ours_is_undecided(rehearse, script, why):
    done = rehearse(script)
    assert done.code == 3 and why in done.finding("rehearsal-undecided")["detail"]


def test_a_notebook_names_the_cell(rehearse):
    cells = ["%%capture\n!pip list\n%env NAME=trl", "import os\n\n!echo {os.environ['NAME']}!\nimport absent"]
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    done = rehearse(json.dumps(notebook), name="train.ipynb")
    assert done.code == 1 and "\ntrl!\n" in done.log
    assert done.json["findings"][0]["location"] == {"file": "train.ipynb", "cell": 2, "line": 4}


def test_a_process_that_loads_torch_without_the_hooks_is_stopped(rehearse, tmp_path):
    (tmp_path / "libtorch_python.so").write_text("stands for torch")
    load = (
        "import mmap; f = open('libtorch_python.so', 'r+b'); m = mmap.mmap(f.fileno(), 0)\nwhile True: pass"
    )
    done = rehearse(f'python -S -c "{load}"')
    assert done.code == 3 and "without envcheck's hooks" in done.finding("rehearsal-undecided")["detail"]


def test_a_timeout_is_undecided(rehearse):
    done = rehearse("while true; do :; done", "--timeout", "1")
    assert done.code == 3 and "after 1 seconds" in done.finding("rehearsal-undecided")["detail"]


def test_a_command_is_given_after_two_dashes(envcheck, environment):
    done = envcheck("rehearse", "--python", environment.root, "--", "A=1", "python", "-c", "import absent")
    assert done.code == 1 and "absent" in done.out


def test_without_a_sandbox_the_script_writes_and_the_environment_is_left_clean(
    rehearse, environment, tmp_path
):
    done = rehearse("touch made; PYTHONPATH= python -c 'import absent'", "--no-sandbox")
    assert done.code == 1 and (tmp_path / "made").exists() and not list(environment.site.glob("*.pth"))


def test_ctrl_c_leaves_no_process(environment, tmp_path):
    marker = f"rehearsed-{tmp_path.name}"
    (tmp_path / "train.sh").write_text(f"(exec -a {marker} /bin/sleep 100) &\nwait\n")

    def is_alive():
        listed = subprocess.run("cat /proc/[0-9]*/cmdline", shell=True, capture_output=True).stdout
        return f"{marker}\0".encode() in listed

    command = [sys.executable, "-m", "envcheck", "rehearse", "train.sh", "--python", environment.root]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not is_alive():
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and not is_alive()


@pytest.mark.parametrize(
    ("name", "content", "keywords", "message"),
    [
        ("absent.sh", None, {}, "cannot read"),
        ("grpo.yaml", b"beta: 0", {}, "not a script"),
        ("train.sh", "ls".encode("utf-16"), {}, "Save it as UTF-8"),
        ("train.ipynb", b"{}", {}, "not a Jupyter notebook"),
        ("train.sh", b"ls", {"timeout": 0}, "above 0"),
        ("train.sh", b"ls", {"command": ["ls"]}, "either a file"),
    ],
)
def test_bad_input_is_refused(tmp_path, name, content, keywords, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        api.rehearse(tmp_path / name, **keywords)
