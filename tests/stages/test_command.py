"""`envcheck verify` as users run it, with stand-ins for the stack and for the container engine."""

import json
import platform
import sys

import pytest

from envcheck.locking import record
from envcheck.stages.assembly import standalone_script

NUMPY_ERROR = "pyarrow requires NumPy 2.0 or newer, found 1.26.4"
# It logs its calls, shows the secret it was given, and "runs the image" with the toy stack's Python.
ENGINE = """#!{interpreter}
import json, os, pathlib, sys
arguments = sys.argv[1:]
secrets = [pathlib.Path(one.split("src=")[1]).read_text() for one in arguments if one.startswith("--secret")]
with open({calls!r}, "a") as calls:
    print(json.dumps([os.path.basename(sys.argv[0]), *arguments, *secrets]), file=calls)
if arguments[0] == {refuses!r}:
    sys.exit("refused https://me:s3cret@index.example/simple")
if arguments[0] == "run":
    options = arguments[arguments.index("/opt/envcheck/verify.py") + 1 :]
    os.execv({python!r}, [{python!r}, {script!r}, *options])
"""


@pytest.fixture
def engines(tmp_path, toy_stack, monkeypatch):
    """Put only these engines on PATH, each refusing one command, beside a lock folder. Gives their calls."""
    folder, calls = tmp_path / "lock", tmp_path / "calls"
    folder.mkdir()
    files = {"requirements.txt": "trl==0.14.0\n", "Dockerfile": "", "verify.py": standalone_script()}
    for name, text in files.items():
        (folder / name).write_text(text)
    stored = {
        "format": record.FORMAT,
        "envcheck": "1.0",
        "request": {"requirements": ["trl"], "constraints": [], "as_of": None, "ignored_rules": []},
        "target": {
            "gpus": "no GPU",
            "driver": None,
            "python": "3.12",
            "glibc": "2.35",
            "arch": platform.machine(),
        },
        "choices": {},
        "files": {name: record.digest(text.encode()) for name, text in files.items()},
    }
    (folder / record.NAME).write_text(json.dumps(stored))

    def install(**refusals):
        (tmp_path / "bin").mkdir()
        paths = {"calls": str(calls), "python": str(toy_stack()), "script": str(folder / "verify.py")}
        for name, refuses in refusals.items():
            (tmp_path / "bin" / name).write_text(
                ENGINE.format(interpreter=sys.executable, refuses=refuses, **paths)
            )
            (tmp_path / "bin" / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.delenv("PIP_CERT", raising=False)
        return lambda: [json.loads(line) for line in calls.read_text().splitlines()]

    return install


def statuses(done):
    return {stage["name"]: stage["status"] for stage in done.json["stages"]}


def test_a_failure_is_explained_once_and_progress_stays_off_stdout(envcheck, toy_stack):
    python = toy_stack(f"raise ImportError({NUMPY_ERROR!r})", pyarrow="27.0.0", numpy="1.26.4")
    done = envcheck("verify", "--python", python, "--stage=imports", "--stage=cuda", "--format=json")
    assert (done.code, statuses(done)) == (1, {"imports": "failed", "cuda": "failed"})
    [finding] = done.json["findings"]
    assert "pyarrow" in finding["fix"]
    assert "[2/2] cuda" in done.err


def test_the_last_line_says_what_was_not_proven(envcheck, toy_stack):
    python = toy_stack("__version__ = '2.0'")
    done = envcheck("verify", "--python", python, "--stage=cuda", "--stage=imports", CUDA_VISIBLE_DEVICES="")
    assert done.code == 0
    assert done.out.splitlines()[-1] == "Not proven: torch 2.0 on your GPU and driver."


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--stage", "grpo"], "did you mean grpo-step?"),
        (["--model", "./gone"], "--model takes a folder that exists"),
        (["--model", ""], "--model takes a folder that exists"),
        (["--timeout", "nan"], "--timeout takes seconds"),
        (["--image"], "takes the folder"),
        ([".", "--image"], "is not a lock folder"),
    ],
)
def test_bad_input_exits_2(envcheck, arguments, says):
    done = envcheck("verify", *arguments)
    assert done.code == 2
    assert says in done.err


def test_an_image_is_built_and_run_by_the_engine_that_answers_and_recorded(envcheck, engines, tmp_path):
    calls = engines(docker="info", podman=None)
    index = "https://me:s3cret@index.example/simple"
    done = envcheck(
        "verify", "lock", "--image", "--format=json", PIP_INDEX_URL=index, CUDA_VISIBLE_DEVICES=""
    )
    assert list(statuses(done)) == ["build", "imports", "cuda", "all-reduce", "grpo-step"]
    assert [call[:2] for call in calls()] == [
        ["docker", "info"],
        *(["podman", one] for one in ("info", "build", "run")),
    ]
    *arguments, secret = calls()[2]
    assert f"index-url = {index}" in secret
    assert "s3cret" not in " ".join(arguments) + done.out + done.err
    [kept] = record.read_record(tmp_path / "lock").verified
    assert kept.machine.endswith("in its image under podman")


def test_a_run_of_some_stages_passes_in_the_image_and_is_not_recorded(envcheck, engines, tmp_path):
    engines(docker=None)
    done = envcheck("verify", "lock", "--image", "--stage=imports", "--format=json")
    assert (done.code, statuses(done)) == (0, {"build": "passed", "imports": "passed"})
    assert not record.read_record(tmp_path / "lock").verified


@pytest.mark.parametrize(("refuses", "stage"), [("build", "build"), ("run", "container")])
def test_an_engine_that_refuses_is_a_failed_stage_with_its_words(envcheck, engines, refuses, stage):
    engines(docker=refuses)
    done = envcheck("verify", "lock", "--image", "--format=json")
    assert (done.code, statuses(done)[stage]) == (1, "failed")
    assert "refused https://***@index.example/simple" in done.out
    assert "s3cret" not in done.out + done.err


@pytest.mark.parametrize(("present", "says"), [({}, "neither is on PATH"), ({"docker": "info"}, "refused")])
def test_no_working_engine_is_bad_usage(envcheck, engines, present, says):
    engines(**present)
    done = envcheck("verify", "lock", "--image")
    assert done.code == 2
    assert says in done.err
