import gzip

import pytest

from envcheck import explain
from envcheck.errors import InputError

FULL = "OSError: [Errno 28] No space left on device"
IMPORT = "ImportError: cannot import name 'AutoModelForCausalLMWithValueHead' from 'trl'"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_piped_log_gives_its_cause_and_exit_1(envcheck, traceback):
    done = envcheck("explain", "-", "--format", "json", stdin=traceback(FULL))
    assert (done.code, done.json["findings"][0]["id"]) == (1, "disk-full")


def test_an_unknown_error_is_shown_with_its_line_and_exit_0(envcheck, traceback, tmp_path):
    (tmp_path / "run.log").write_text(traceback("KeyError: 'answer'"))
    done = envcheck("explain", "run.log")
    assert done.code == 0
    assert "at run.log:5" in done.out
    assert "| KeyError: 'answer'" in done.out


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: gzip.compress(text.encode()),
        lambda text: b"\0" * 999 + text.encode(),
    ],
    ids=["crlf", "bom", "utf-16", "utf-16-be", "gzip", "rotated"],
)
def test_however_a_log_was_saved_the_report_is_the_same(save, traceback, tmp_path):
    log = tmp_path / "run.log"
    log.write_text(traceback(FULL))
    plain = explain(log)
    log.write_bytes(save(traceback(FULL)))
    assert explain(log) == plain


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (None, "No such file"),
        (bytes(range(256)) * 9, "binary file"),
        ("Error: no\n".encode("utf-16-le"), "save it as UTF-8"),
        ("Error: no\n".encode("utf-32"), "save it as UTF-8"),
        (gzip.compress(b"log" * 99, mtime=0)[:10], "cannot read"),
    ],
)
def test_what_is_no_log_is_refused(data, said, tmp_path):
    if data:
        (tmp_path / "run.log").write_bytes(data)
    with pytest.raises(InputError, match=said):
        explain("run.log")


def test_stdin_cannot_be_both_the_log_and_the_listing():
    with pytest.raises(InputError, match="not both"):
        explain("-", dump="-")


def test_the_active_environment_counts_only_if_the_log_came_from_it(
    environment, traceback, tmp_path, monkeypatch
):
    environment.add("trl", "0.29.0")
    monkeypatch.setenv("VIRTUAL_ENV", str(environment.root))
    log = traceback(IMPORT, "verl/models/patch.py:apply")
    (tmp_path / "there.log").write_text(log)
    (tmp_path / "here.log").write_text(
        log.replace("/venv/lib/python3.11/site-packages", str(environment.site))
    )
    assert "0.29.0" in explain("here.log").findings[0].title
    elsewhere = explain("there.log")
    assert "0.29.0" not in elsewhere.findings[0].title
    assert elsewhere.unchecked[-1].how == "pass --python or --from"
    assert "0.29.0" in explain("there.log", python=environment.root).findings[0].title


def test_launch_files_turn_general_advice_into_the_runs_own_numbers(tmp_path):
    (tmp_path / "env.txt").write_text("trl==0.15.2\ntransformers==4.49.0\naccelerate==1.4.0\n")
    (tmp_path / "train.py").write_text(
        "from trl import GRPOConfig\nGRPOConfig('o', per_device_train_batch_size=1)"
    )
    (tmp_path / "train.sh").write_text("accelerate launch --num_processes 7 train.py")
    (tmp_path / "run.log").write_text(
        "ValueError: The global train batch size (7 x 1) must be evenly divisible by the number "
        "of generations per prompt"
    )
    bare, told = (explain("run.log", *files, dump="env.txt").findings[0] for files in ([], ["train.sh"]))
    assert bare.id == told.id == "num-generations"
    assert "7" not in bare.title + bare.fix
    assert "batch of 7" in told.title


def test_an_ignored_rule_is_not_a_cause(tmp_path):
    (tmp_path / "run.log").write_text(FULL)
    assert explain("run.log", ignore=["disk-full"]).findings[0].id == "unknown-error"
