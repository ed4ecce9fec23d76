"""A log of any size, cut down to its start, its end and the passages around its errors."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

CHUNK = 2**20
_WHOLE = 4  # chunks; a log that is no longer is kept whole
_HEAD, _TAIL = 128 * 2**10, 256 * 2**10
_BEFORE, _AFTER = 32 * 2**10, 8 * 2**10  # of a mark; the ranks' tracebacks interleave above it
_PASSAGES = 24  # kept from each end of the middle
_WORDINGS = 4  # kept of each type of error
_LOOKS = 40  # per mark and chunk, which bounds the time that a log full of errors takes

# Signs of an error. Each costs a pass over the whole log, so there are few. None holds a space, which a
# paste may have turned into another character.
_MARKS = (b"Traceback", b"rror:", b"dumped)", b"Killed")
# Where those are too many to look at, these pick out the errors that were not caught.
_FATAL_MARKS = (
    b"]: Traceback",
    b"module>",
    b"module\\u003e",
    b"OutOfMemoryError",
    b"overrides:",
    b"slurmstepd",
)
# A process can die with none of those, so these are looked for wherever training does not go on.
_DEATH_MARKS = (
    *(b"killed", b"-kill", b"exitcode", b"exits", b"Segmentation", b"Floating", b"Illegal", b"Bus", b"SIG"),
    *(b"Caught", b"Watchdog", b"Assertion", b"what():", b"ERROR:"),
)
_TRAINING = re.compile(rb"""loss\\?['"]|step:\d|%\||iteration +\d""")


class Passage(NamedTuple):
    start: int  # in bytes
    data: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.data)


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
    goes_on = _TRAINING.search(following[-_AFTER:])
    marks = list(_MARKS if goes_on else _MARKS + _DEATH_MARKS)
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
            if mark in _MARKS and _FATAL_MARKS[0] not in marks:
                marks += _FATAL_MARKS


def _fingerprint(before: bytes, onward: bytes, mark: bytes) -> tuple[bytes, bytes]:
    """A traceback is known by its outermost frame, and an error by its type and first words."""
    line, _, rest = onward.translate(None, b"0123456789").partition(b"\n")
    if b"Traceback" in mark:
        return rest.partition(b"\n")[0] + mark, b""
    words = before.rpartition(b"\n")[2].translate(None, b"0123456789").split(b" ")
    # The type is a word such as ValueError, or the program in "slurmstepd: error:".
    return b"".join(words[-2:] if words[-1] == b"e" else words[-1:]) + mark, line[:32]


def _joined(parts: Iterable[Passage]) -> list[Passage]:
    joined: list[Passage] = []
    for part in parts:
        if joined and part.start <= joined[-1].end:
            last = joined.pop()
            part = Passage(last.start, last.data + part.data[last.end - part.start :])
        joined.append(part)
    return joined
