"""A rehearsal's whole output, kept outside the project and with its secrets hidden."""

import codecs
import os
import re
import tempfile
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from envcheck import cache
from envcheck.secrets import redact_output

_KEPT_LOGS = 20
_MOST_BYTES = 2**26
_LONGEST_LINE = 2**16
_TAIL_LINES = 400
_SHELL_MESSAGE = re.compile(r"command not found|: line \d+: |can't open file|: No module named|^env: ")


class Log:
    def __init__(self) -> None:
        self.path = _new_path()
        self.tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self.shell_messages: list[str] = []  # what bash or Python said of a command that it could not run
        self._file = self.path.open("w", encoding="utf-8", buffering=1)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._written = 0

    def begin(self, heading: str) -> None:
        self.flush()
        self._line(f"==== {heading}")
        self.tail.clear()
        self.shell_messages = []

    def add(self, data: bytes) -> None:
        *lines, self._unfinished = re.split(r"\r*\n|\r", self._unfinished + self._decoder.decode(data))
        for line in lines:
            self._line(line)
        if len(self._unfinished) > _LONGEST_LINE:
            self.flush()

    def flush(self) -> None:
        if self._unfinished:
            self._line(self._unfinished)
        self._unfinished = ""

    def close(self) -> None:
        self.flush()
        if self._written > _MOST_BYTES:
            self._file.write("==== The output was too long to keep. These were its last lines.\n")
            self._file.writelines(redact_output(line) + "\n" for line in self.tail)
        self._file.close()

    def _line(self, line: str) -> None:
        self.tail.append(line)
        if len(self.shell_messages) < _TAIL_LINES and _SHELL_MESSAGE.search(line):
            self.shell_messages.append(line)
        if self._written <= _MOST_BYTES:
            self._written += self._file.write(redact_output(line) + "\n")


def _new_path() -> Path:
    folder = cache.folder() / "rehearsals"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(folder.glob("*.log"))[: -_KEPT_LOGS + 1]:
            old.unlink()
    writable = folder if os.access(folder, os.W_OK) else None
    descriptor, path = tempfile.mkstemp(".log", time.strftime("%Y%m%d-%H%M%S-"), writable)
    os.close(descriptor)
    return Path(path)
