import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import envcheck as api

LISTING = "transformers==4.48.2\ntrl==0.14.0\nvllm==0.6.6.post1\n"
SCRIPT = "from trl import GRPOConfig\n\nargs = GRPOConfig('out', use_vllm=True)\n"


@pytest.fixture
def doctor(envcheck, tmp_path):
    (tmp_path / "env.txt").write_text(LISTING)
    (tmp_path / "train.py").write_text(SCRIPT)
    return lambda *words: envcheck("doctor", "--from", "env.txt", *words)


def test_the_text_report_gives_the_place_the_fix_and_the_source(doctor):
    done = doctor("train.py")
    assert done.code == 1
    assert done.out.startswith("""\
error    vLLM 0.6.6.post1 cannot generate on a spare GPU  [vllm-device-mismatch]
         at train.py:3
         With use_vllm, TRL 0.14.0 starts vLLM on a GPU of its own. Before 0.7, vLLM leaves some
         tensors on cuda:0, and the run dies while it starts, with tensors on two devices.
         fix: pip install "vllm==0.7.1"
         https://github.com/huggingface/trl/issues/2745

Read train.py as TRL 0.14.0's GRPO""")


def test_the_json_report_has_the_keys_of_the_contract(doctor):
    report = doctor("train.py", "--format", "json").json
    assert (list(report), report["schema"]) == (["schema", "findings", "unchecked", "reading", "plans"], 1)
    [finding] = report["findings"]
    assert list(finding) == ["id", "severity", "title", "detail", "fix", "evidence", "sources", "location"]
    assert finding["location"] == {"file": "train.py", "line": 3}
    assert list(report["unchecked"][0]) == ["id", "needs", "how"]


def test_a_warning_fails_only_under_strict_and_a_rule_can_be_ignored(doctor):
    assert (doctor().code, doctor("--strict").code) == (0, 1)
    assert doctor("train.py", "--ignore", "vllm-device-mismatch").code == 0


def test_a_trl_env_that_hides_vllm_says_how_to_find_out(envcheck):
    listing = "- Python version: 3.11.9\n- Transformers version: 4.48.2\n- TRL version: 0.14.0\n"
    report = envcheck("doctor", "--from", "-", "--format", "json", stdin=listing).json
    assert {"id": "vllm-device-mismatch", "needs": "the vllm version", "how": "pip show vllm"} in report[
        "unchecked"
    ]
    assert "pip show vllm" in envcheck("doctor", "--from", "-", "--verbose", stdin=listing).out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--gpu", "8xH1000"), "H100"),
        (("--driver", "latest"), "535.104.05"),
        (("--python-version", "311"), "3.11"),
        (("--arch", "sparc"), "x86_64 or aarch64"),
        (("--ignore", "vllm-device-mismach"), "did you mean vllm-device-mismatch"),
        (("--python", "python"), "only one"),
        (("--format", "yaml"), "yaml"),
        (("gone.py",), "gone.py"),
    ],
)
def test_bad_usage_is_exit_2_with_the_cause(doctor, words, message):
    done = doctor(*words)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_terminal_escapes_in_a_name_stay_text(envcheck, environment):
    environment.add("evil", "1\x1b[2J", "gone")
    done = envcheck("doctor", "--python", environment.root)
    assert r"evil 1\x1b[2J requires gone" in done.out
    assert "\x1b" not in done.out


def test_rules_are_listed_and_shown(envcheck):
    assert "vllm-device-mismatch" in [
        rule["id"] for rule in envcheck("rules", "list", "--format", "json").json["rules"]
    ]
    assert "pyarrow 26 and later" in envcheck("rules", "list").out
    assert "install vllm>=0.7.1" in envcheck("rules", "show", "vllm-device-mismatch").out
    assert envcheck("rules", "show", "nothing").code == 2


def test_the_api_gives_the_same_report_and_raises_value_error(tmp_path):
    (tmp_path / "env.txt").write_text(LISTING)
    report = api.doctor(dump=tmp_path / "env.txt")
    assert ([finding.id for finding in report.findings], report.fails()) == (["vllm-device-mismatch"], False)
    with pytest.raises(ValueError, match="cannot read"):
        api.doctor(dump=tmp_path / "gone")


def test_an_environment_with_no_stack_is_named_as_such(envcheck, environment):
    def doctor():
        return envcheck("doctor", "--python", environment.root, "--format", "json")

    assert str(environment.python) in doctor().finding("no-training-stack")["detail"]
    environment.add("torch", "2.8.0")
    assert "no-training-stack" not in doctor().out


def test_32_runs_at_once_share_an_empty_cache(envcheck, environment):
    environment.add("torch", "2.8.0")
    with ThreadPoolExecutor(32) as pool:
        runs = list(pool.map(lambda _: envcheck("doctor", "--python", environment.root), range(32)))
    afterwards = envcheck("doctor", "--python", environment.root)
    assert "checks passed" in afterwards.out
    assert all(run == afterwards for run in runs)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(tmp_path, no_color, coloured):
    (tmp_path / "env.txt").write_text(LISTING)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "envcheck", "doctor", "--from", tmp_path / "env.txt"]
    subprocess.run(command, stdout=theirs, env=os.environ | {"NO_COLOR": no_color, "TERM": "xterm"})
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"vllm-device-mismatch" in shown
    assert (b"\x1b[" in shown) == coloured
