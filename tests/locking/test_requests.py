"""What a folder was locked for is extended or replaced, and never in silence."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import envcheck
from envcheck.errors import InputError
from envcheck.locking.record import read_record

PROJECT = """
[project]
name = "demo"
version = "1"
dependencies = ["einops"]
optional-dependencies = { train = ["ninja"] }
"""


def finding(report, name):
    return next((one for one in report.findings if one.id == name), None)


def test_add_keeps_the_request_target_and_date_from_any_folder(lock, server, monkeypatch):
    Path("work").mkdir()
    Path("work/pyproject.toml").write_text(PROJECT)
    server.publish("psutil", "2.0", day="2026-01-01")
    lock("./work", project_extras=["train"], gpu="2xA100-80GB", as_of="2025-09-01", out="work/lock")
    before = read_record(Path("work/lock"))
    monkeypatch.chdir("work")
    report = envcheck.lock(add=["psutil"], out="lock")
    assert {"einops": "1.0", "ninja": "1.0", "psutil": "1.0"}.items() <= report.lock.packages.items()
    after = read_record(Path("lock"))
    assert (after.target, after.request.as_of) == (before.target, "2025-09-01")
    assert not finding(report, "lock-replaces-request")


def test_add_takes_the_place_of_an_earlier_spec_for_that_package(lock):
    lock("torch==2.8.0", "einops")
    assert lock(add=["torch==2.10.0"]).lock.packages.items() >= {"torch": "2.10.0", "einops": "1.0"}.items()


def test_add_extends_a_lock_of_format_1_with_its_constraints(lock):
    Path("r.txt").write_text("torch\n-c c.txt\n")
    Path("c.txt").write_text("torch<2.9\n")
    lock("r.txt")
    record = Path("out/envcheck.lock.json")
    stored = json.loads(record.read_text())
    del stored["request"]["given"], stored["steps"], stored["repository"]
    record.write_text(json.dumps(stored | {"format": 1}))
    Path("r.txt").unlink()
    lock(add=["einops"], upgrade=True)
    packages = lock(add=["ninja"], upgrade=True).lock.packages
    assert packages.items() >= {"torch": "2.8.0", "einops": "1.0", "ninja": "1.0"}.items()


def test_with_no_words_the_folders_request_stands_and_other_words_say_what_goes(lock):
    lock("torch==2.8.0")
    assert lock(extras=["einops"]).lock.packages.items() >= {"torch": "2.8.0", "einops": "1.0"}.items()
    replacing = finding(lock("ninja"), "lock-replaces-request")
    assert replacing.detail == "It no longer asks for torch==2.8.0, einops."


@pytest.mark.parametrize(
    ("words", "given", "message"),
    [
        ((), {"add": ["einops"]}, "holds none"),
        (("einops",), {"project_extras": ["train"]}, "name its folder"),
        (("pyproject.toml[trian]",), {}, "trian"),
        (("pyproject.tml",), {}, "pyproject.tml"),
        (("einops",), {"extras": ["requirements.txt"]}, "take only packages"),
        (("einops",), {"build": ["nothing"]}, "does not hold"),
    ],
)
def test_a_slip_never_becomes_a_package(lock, words, given, message):
    Path("pyproject.toml").write_text(PROJECT)
    with pytest.raises(InputError, match=message):
        lock(*words, gpu="none", **given)
    assert not Path("out").exists()


def test_an_extra_may_follow_its_file(lock):
    Path("pyproject.toml").write_text(PROJECT)
    assert lock("pyproject.toml[train]", gpu="none").lock.packages == {"einops": "1.0", "ninja": "1.0"}


def test_the_least_driver_is_named_when_none_was_given(lock):
    assert finding(lock("torch==2.14.0"), "lock-least-driver") is None
    new = finding(lock("torch==2.14.0", driver=None), "lock-least-driver")
    old = finding(lock("torch==2.8.0", driver=None), "lock-least-driver")
    assert (new.severity, old.severity) == ("warning", "note")
    assert "driver 580" in new.title and "driver 525" in old.title


def test_the_pyairports_placeholder_is_left_out_and_its_cost_is_told(lock, server):
    server.publish("outlines", "0.0.46", "pyairports")
    server.publish("pyairports", "0.0.1")
    report = lock("outlines", gpu="none", ignore=[])
    assert "pyairports" not in report.lock.packages
    assert "guided decoding" in finding(report, "lock-placeholder").detail
    assert not any("install pyairports" in one.fix for one in report.findings)


def test_a_placeholder_is_refused_with_what_holds_the_real_one_back(lock, server):
    server.publish("engine", "0.0.0")
    server.publish("engine", "2.0", "absent")
    report = lock("engine", gpu="none")
    assert "absent was not found" in finding(report, "lock-ancient-release").detail
    assert report.fails() and not Path("out").exists()


def test_an_ancient_release_gives_way_to_a_current_one_or_is_reported(lock, server):
    server.publish("einops", "2.0")
    server.publish("swift", "1.0", day="2021-01-01")
    server.publish("swift", "4.0", "einops<2", day="2026-01-01")
    assert lock("einops", "swift", gpu="none").lock.packages == {"einops": "1.0", "swift": "4.0"}
    held = finding(lock("einops==2.0", "swift", gpu="none", out="other"), "lock-ancient-release")
    assert (held.severity, "einops<2" in held.detail) == ("warning", True)


def test_an_old_release_that_another_package_requires_is_no_fallback(lock, server):
    server.publish("einops", "2.0", day="2026-01-01")
    server.publish("trainer", "1.0", "einops<2", day="2026-01-01")
    assert finding(lock("trainer", "einops", gpu="none"), "lock-ancient-release") is None


def test_a_closed_pipe_on_stderr_does_not_lose_the_lock(server):
    reader, writer = os.pipe()
    os.close(reader)
    command = [Path(sys.executable).with_name("envcheck"), "lock", "einops", "--gpu", "none", "--out", "out"]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=writer)
    os.close(writer)
    assert done.returncode == 0 and Path("out/requirements.txt").is_file()
