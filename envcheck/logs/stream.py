"""A log of any size, cut down to its start, its end and the passages around its errors."""

import gzip
import io
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from webencodings import IncrementalDecoder

from envcheck.errors import InputError
from envcheck.text import NOT_TEXT

CHUNK = 2**20
_WHOLE = 4  # chunks; a log that is no longer is kept whole
_HEAD, _TAIL = 128 * 2**10, 256 * 2**10
_BEFORE, _AFTER = 32 * 2**10, 8 * 2**10  # of a mark; the ranks' tracebacks interleave above it
_PASSAGES = 24  # kept from each end of the middle
_WORDINGS = 4  # kept of each type of error
_LOOKS = 40  # per mark and chunk, which bounds the time that a log full of errors takes

# Signs of an error. Each costs a pass over the whole log, so there are few: any other fatal message comes
# with one of these, or is at the log's end.
_MARKS = (b"Traceback (most recent call last)", b"Error: ", b"(core dumped)")
# Where those are too many to look at, these pick out the errors that were not caught.
_FATAL_MARKS = (
    b"]: Traceback (most recent call last)",
    b", in <module>",
    b"OutOfMemoryError",
    b"Error executing job",
)
_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


class Passage(NamedTuple):
    start: int  # in bytes
    data: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.data)


def read_passages(log: str) -> list[Passage]:
    """Of a file, which may be a pipe or compressed with gzip; `-` is standard input."""
    name = "standard input" if log == "-" else log
    try:
        if log == "-":
            return passages(_chunks(sys.stdin.buffer, name))  # type: ignore[arg-type]
        with Path(log).open("rb") as file:
            return passages(_chunks(file, name))
    except IsADirectoryError as error:
        raise InputError(f"{name} is a folder, not a log") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def text_passages(text: str) -> list[Passage]:
    data = text.encode(errors="replace")
    return passages(data[start : start + CHUNK] for start in range(0, len(data), CHUNK))


def passages(chunks: Iterator[bytes]) -> list[Passage]:
    """In the log's order, none overlapping. Every chunk but the last must be longer than a passage."""
    first = list(islice(chunks, _WHOLE + 1))
    if len(first) <= _WHOLE:
        return [Passage(0, b"".join(first))]
    early = [Passage(0, first[0][:_HEAD])]
    late: deque[Passage] = deque(maxlen=_PASSAGES)
    seen: dict[bytes, set[bytes]] = {}
    offset, covered, previous, end = 0, _HEAD, b"", b""
    for chunk, following in pairwise(chain(first, chunks, [b""])):
        for at in sorted(_new_errors(chunk, following, seen)):
            if offset + at + _AFTER // 2 > covered:
                before = previous[at - _BEFORE :] if at < _BEFORE else b""
                start = max(at - _BEFORE, 0)
                data = before + chunk[start : at + _AFTER] + following[: max(at + _AFTER - len(chunk), 0)]
                passage = Passage(offset + start - len(before), data)
                (early if len(early) <= _PASSAGES else late).append(passage)
                covered = passage.end
        offset += len(chunk)
        if not following:
            end = (previous[-_TAIL:] + chunk)[-_TAIL:]
        previous = chunk
    return _joined(sorted([*early, *late, Passage(offset - len(end), end)]))


def _new_errors(chunk: bytes, following: bytes, seen: dict[bytes, set[bytes]]) -> Iterator[int]:
    """Where there are errors that differ, in more than their numbers, from those seen."""
    for at, mark in _marks(chunk, following):
        onward = (chunk[at : at + 300] + following[:300])[:300]
        kind, wording = _fingerprint(chunk[max(at - 30, 0) : at], onward, mark)
        wordings = seen.get(kind) or (seen.setdefault(kind, set()) if len(seen) < 10_000 else set())
        if wording not in wordings and len(wordings) < _WORDINGS:
            wordings.add(wording)
            yield at


def _marks(chunk: bytes, following: bytes) -> Iterator[tuple[int, bytes]]:
    """The position of each sign of an error that starts in this chunk, with the sign."""
    marks = list(_MARKS)
    for mark in marks:
        edge = max(len(chunk) - len(mark) + 1, 0)
        if (across := (chunk[edge:] + following[: len(mark) - 1]).find(mark)) >= 0:
            yield edge + across, mark
        at = len(chunk)
        for _ in range(_LOOKS):
            at = chunk.rfind(mark, 0, at)  # in CPython, two to three times as fast as find
            if at < 0:
                break
            yield at, mark
        else:
            if len(marks) == len(_MARKS):
                marks += _FATAL_MARKS


def _fingerprint(before: bytes, onward: bytes, mark: bytes) -> tuple[bytes, bytes]:
    """A traceback is known by its outermost frame, and an error by its type and first words."""
    line, _, rest = onward.translate(None, b"0123456789").partition(b"\n")
    if b"Traceback" in mark:
        return rest.partition(b"\n")[0] + mark, b""
    word = before.rpartition(b"\n")[2].rpartition(b" ")[2]
    return word.translate(None, b"0123456789") + mark, line[:32]


def _joined(parts: Iterable[Passage]) -> list[Passage]:
    joined: list[Passage] = []
    for part in parts:
        if joined and part.start <= joined[-1].end:
            last = joined.pop()
            part = Passage(last.start, last.data + part.data[last.end - part.start :])
        joined.append(part)
    return joined


def _chunks(file: io.BufferedReader, name: str) -> Iterator[bytes]:
    """The log's text, as UTF-8."""
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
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
