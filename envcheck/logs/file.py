"""A log's file or pipe, plain or compressed with gzip, as the passages that are worth reading."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from webencodings import IncrementalDecoder

from envcheck.errors import InputError
from envcheck.logs.stream import CHUNK, Passage, passages
from envcheck.text import NOT_TEXT

_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


class LogFile(NamedTuple):
    passages: list[Passage]
    cut: bool  # it is a gzip file that breaks off, as a killed job leaves it


class _Unpacked:
    """What a gzip file holds, up to where it breaks off."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = gzip.GzipFile(fileobj=file)
        self._started = False
        self.cut = False

    def read(self, size: int) -> bytes:
        data = bytearray()
        try:
            # `read` would drop what it had unpacked when it met the break.
            while not self.cut and len(data) < size and (piece := self._file.read1(size - len(data))):
                data += piece
                self._started = True
        except (EOFError, zlib.error, gzip.BadGzipFile):
            if not self._started:
                raise
            self.cut = True
        return bytes(data)


def read_file(log: str) -> LogFile:
    """`-` is standard input."""
    name = "standard input" if log == "-" else log
    try:
        if log == "-":
            return _read(sys.stdin.buffer, name)  # type: ignore[arg-type]
        with Path(log).open("rb") as file:
            return _read(file, name)
    except IsADirectoryError as error:
        raise InputError(f"{name} is a folder, not a log") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _read(file: io.BufferedReader, name: str) -> LogFile:
    if not file.peek(2).startswith(b"\x1f\x8b"):
        return LogFile(passages(_chunks(file, name)), cut=False)
    unpacked = _Unpacked(file)
    return LogFile(passages(_chunks(unpacked, name)), unpacked.cut)


def _chunks(source: io.BufferedReader | _Unpacked, name: str) -> Iterator[bytes]:
    """The log's text, as UTF-8."""
    decoder = IncrementalDecoder("utf-8")
    chunks = (
        decoder.decode(chunk, final=len(chunk) < CHUNK).encode()
        for chunk in iter(lambda: source.read(CHUNK), b"")
    )
    first = next(chunks, b"")
    if not _is_text(first[:65536]):
        raise InputError(f"{name} {NOT_TEXT}")
    return chain([first], chunks)


def _is_text(sample: bytes) -> bool:
    # A log that was rotated, or whose file system crashed, has long runs of NULs and is still a log.
    sample = re.sub(rb"\0{8,}", b"", sample)
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    return controls <= len(sample) // 50 and sample.count(0) <= len(sample) // 4
