"""A user's file as text: UTF-8, or UTF-16 with a byte order mark as PowerShell writes it."""

import os
import re
import stat
import sys
from pathlib import Path

import webencodings

from envcheck.errors import InputError

MAX_BYTES = 32 * 2**20
MAX_CHARACTERS = (
    2_000_000  # of what people write or paste. Notebooks, lock files and snapshots may be longer.
)

# UTF-16 without a byte order mark and UTF-32 both show as NULs.
NOT_TEXT = "is a binary file, or text in an encoding that is not read. If it is text, save it as UTF-8"


def read_text(path: Path, *, keep_line_ends: bool = False, limit: int = MAX_BYTES) -> str:
    """Read a file or a pipe, such as `<(pip list)`. Line ends become LF unless they are kept."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise InputError(f"{path} is a folder, not a file")
        # A shell's <(...) has a writer already. A named pipe may never get one.
        if stat.S_ISFIFO(mode) and not path.is_relative_to("/dev") and not path.is_relative_to("/proc"):
            raise InputError(f"{path} is a named pipe; pass a file, or <(cat {path.name})")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    return decode(data, str(path), keep_line_ends=keep_line_ends, limit=limit)


def read_named_file(path: Path) -> str:
    """A file that another file names. Nobody is about to write to it, so a pipe there would hang."""
    if os.path.exists(path) and not (path.is_file() or path.is_dir()):  # noqa: PTH110 - never raises
        raise InputError(f"{path} is a pipe or a device, not a file")
    return read_text(path)


def refuse_if_long(text: str, name: object, kind: str) -> None:
    """Such a file is data that was named by mistake, and would take many seconds to parse."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{name} is too long for {kind}: over {MAX_CHARACTERS:,} characters")


def read_stdin() -> str:
    return decode(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")


def decode(data: bytes, name: str, *, keep_line_ends: bool = False, limit: int = MAX_BYTES) -> str:
    if len(data) > limit:
        raise InputError(f"{name} is larger than {limit / 2**20:.2g} MiB")
    text, _ = webencodings.decode(data, "utf-8")
    if "\0" in text:
        raise InputError(f"{name} {NOT_TEXT}")
    return text if keep_line_ends else re.sub(r"\r+\n|\r", "\n", text)
