"""The locks under lockfiles/, and `lock --offline`."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import envcheck
from envcheck import bundled
from envcheck.errors import InputError
from envcheck.locking import record
from envcheck.locking.pins import read_pins
from tools.lockfiles import LOCKS


@pytest.mark.parametrize("name", LOCKS)
def test_a_shipped_lock_is_as_written_names_no_machine_and_is_clean_for_its_target(name):
    folder = bundled.LOCKFILES / name
    written = record.read_record(folder)
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.name != record.NAME}
    assert {file: record.digest(data) for file, data in files.items()} == written.files

    text = files["requirements.txt"].decode()
    assert all(pin.hashes and "+" not in pin.version for pin in read_pins(text).values())
    assert not re.search(r"://|(?<![\w.)])/\w+/", text + (folder / record.NAME).read_text())

    target = written.target
    report = envcheck.doctor(
        dump=folder / "requirements.txt",
        gpu=LOCKS[name][1],
        driver=target.driver,
        python_version=target.python,
        glibc=target.glibc,
        arch=target.arch,
    )
    assert [finding.id for finding in report.findings if finding.severity == "error"] == []


def test_offline_gives_a_lock_to_another_target_that_it_suits_with_what_was_verified(server):
    report = envcheck.lock(
        "trl", out="out", offline=True, gpu="T4", driver="550.54.14", glibc="2.31", arch="x86_64"
    )
    shipped = bundled.LOCKFILES / "trl-v100-535"
    assert not report.fails()
    assert read_pins(Path("out/requirements.txt").read_text()) == read_pins(
        (shipped / "requirements.txt").read_text()
    )
    written = record.read_record(Path("out"))
    assert (written.target.gpus, written.verified) == ("1xT4", record.read_record(shipped).verified)


def test_offline_refuses_a_folder_whose_pylock_it_cannot_renew(server):
    given = {"out": "out", "offline": True, "gpu": "none", "arch": "x86_64"}
    envcheck.lock("trl", **given)
    written, pylock = record.read_record(Path("out")), Path("out/pylock.toml")
    pylock.write_text("")
    files = {**written.files, pylock.name: record.digest(b"")}
    Path("out", record.NAME).write_text(record.record_text(replace(written, files=files)))
    with pytest.raises(InputError, match="--offline cannot renew"):
        envcheck.lock("trl", **given)
    pylock.unlink()
    assert not envcheck.lock("trl", **given).fails()


@pytest.mark.parametrize(
    ("given", "reason"),
    [({"python_version": "3.10"}, "for Python 3.12"), ({"extras": ["deepspeed"]}, "None holds all")],
)
def test_offline_says_why_none_suits(server, given, reason):
    report = envcheck.lock("trl", out="out", offline=True, gpu="none", arch="x86_64", **given)
    assert reason in report.findings[0].detail
    assert report.fails() and not Path("out").exists()
