"""Write a lock folder whole or not at all, and never over a file that is not envcheck's."""

import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from envcheck.errors import InputError
from envcheck.locking import record


def check_writable(folder: Path, names: Iterable[str]) -> record.Record | None:
    """The folder's present record, if it has one. Raises if writing `names` would lose someone's work."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    previous = record.record_in(folder)
    for name in names:
        path = folder / name
        if os.path.lexists(path) and not (previous and is_as_written(path, previous)):
            reason = "was edited after envcheck wrote it" if previous else "was not written by envcheck"
            raise InputError(f"{path} {reason}; move it away, or choose another --out")
    return previous


def is_as_written(path: Path, written: record.Record) -> bool:
    return path.is_file() and record.digest(path.read_bytes()) == written.files.get(path.name)


def write_files(folder: Path, files: Mapping[str, str], stale: Iterable[str] = ()) -> None:
    """The `stale` files go, and others in the folder stay as they are."""
    try:
        _write(folder.absolute(), files, stale)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}; it is as it was") from error


def _write(folder: Path, files: Mapping[str, str], stale: Iterable[str]) -> None:
    # Everything is staged on the same file system, so a full disk shows before anything is replaced.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".envcheck-", dir=nearest) as name:
        staged = Path(name, "new")
        staged.mkdir()
        for file_name, text in files.items():
            with (staged / file_name).open("w", encoding="utf-8", newline="\n") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if text.startswith("#!"):
                mode = (staged / file_name).stat().st_mode
                (staged / file_name).chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
        with _uninterrupted():
            if nearest == folder:
                _replace_each(staged, folder, Path(name), list(files))
                for file_name in stale:
                    with contextlib.suppress(OSError):  # the new lock is whole by now
                        (folder / file_name).unlink()
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(folder)


def _replace_each(staged: Path, folder: Path, backups: Path, names: list[str]) -> None:
    for name in names:
        if (folder / name).exists():
            shutil.copy2(folder / name, backups / name)
    done = []
    try:
        for name in names:
            (staged / name).replace(folder / name)
            done.append(name)
    except OSError:
        for name in done:
            if (backups / name).exists():
                (backups / name).replace(folder / name)
            else:
                (folder / name).unlink()
        raise


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
