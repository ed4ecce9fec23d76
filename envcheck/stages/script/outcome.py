"""How a stage ends, and an error put in one line."""

from __future__ import annotations

import re
import signal
import traceback
from typing import Literal, NamedTuple, Sequence

from envcheck.secrets import redact_output


class Result(NamedTuple):
    status: Literal["passed", "failed", "skipped", "absent"]
    detail: str
    log: str = ""  # the end of what a failed stage printed


class Failed(Exception):
    """The stage saw something wrong. The message says what."""


class Skipped(Exception):
    """The stage cannot run here, which leaves a gap in the proof."""

    def __init__(self, reason: str, unproven: str) -> None:
        super().__init__(f"{reason}. Not proven: {unproven}.")


class Absent(Exception):
    """The stage is for a package that the stack does not hold, so there is nothing to prove."""


def root_cause(error: BaseException) -> str:
    """Lazy modules wrap the error that matters in one or two that only say "could not import"."""
    while error.__cause__ is not None:
        error = error.__cause__
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    return f"{type(error).__name__}: {shorten(str(error))}{place(frames[::-1])}"


def cause_of_death(code: int | None, timeout: float, stack: str, output: str) -> str:
    if code is None:
        cause = f"No result after {timeout:g} s"
    elif code == -signal.SIGKILL:
        cause = "Killed by SIGKILL, which usually means that the machine or container ran out of RAM"
    elif code < 0:
        cause = f"Ended by signal {-code}, {signal.strsignal(-code)}"
    else:
        cause = f"Exited with code {code} before it had a result"
    cause += place(re.findall(r'File "(.*)", line (\d+)', stack))
    return f"{cause}. Its last output: {last_line(output)}" if output.strip() else f"{cause}."


def place(frames: Sequence[tuple[str, object]]) -> str:
    """The innermost line of an installed package, and the line of another package that led to it."""
    lines: dict[str, str] = {}
    for file, number in frames:
        _, in_package, path = file.rpartition("-packages/")
        if in_package:
            lines.setdefault(path.partition("/")[0], f"{path}:{number}")
    return f" (at {', from '.join(list(lines.values())[:2])})" if lines else ""


def last_line(output: str) -> str:
    return shorten("".join(output.strip().splitlines()[-1:]))


def shorten(message: str) -> str:
    line = without_secrets(" ".join(message.split())).rstrip(".")
    return line if len(line) <= 500 else line[:500] + "..."


def without_secrets(text: str) -> str:
    """The terminal's colour codes go first, since one may stand between a name and its value."""
    return redact_output(re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text))
