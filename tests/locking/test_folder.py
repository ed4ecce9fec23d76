import errno
import os
from pathlib import Path

import pytest

from envcheck.errors import InputError
from envcheck.locking.folder import write_files

NEW = {"a": "new a", "b": "new b", "c": "new c"}


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def fail_on_call(monkeypatch, owner, name, number, error):
    real, calls = getattr(owner, name), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


def test_other_files_in_the_folder_stay(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write_files(tmp_path, NEW)
    assert contents(tmp_path) == NEW | {"notes": "mine"}


@pytest.mark.parametrize(
    ("error", "raised"),
    [(OSError(errno.ENOSPC, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_ctrl_c_leaves_no_folder(tmp_path, monkeypatch, error, raised):
    fail_on_call(monkeypatch, os, "fsync", 2, error)
    with pytest.raises(raised):
        write_files(tmp_path / "deep/lock", NEW)
    assert contents(tmp_path) == {}


def test_a_failure_between_files_restores_the_previous_lock(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("old a")
    fail_on_call(monkeypatch, Path, "replace", 3, OSError(errno.EIO, "I/O error"))
    with pytest.raises(InputError, match="it is as it was"):
        write_files(tmp_path, NEW)
    assert contents(tmp_path) == {"a": "old a"}
