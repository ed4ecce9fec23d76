import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envcheck.logs.failures import read_log
from envcheck.logs.lines import read_lines
from envcheck.logs.stream import CHUNK, passages, text_passages

FULL = "OSError: [Errno 28] No space left on device\n"


def filler(line, size):
    return (line * (size // len(line) + 1))[:size]


@settings(max_examples=25)
@given(
    st.integers(1, 5),
    st.one_of(st.integers(-50, 50), st.integers(-CHUNK // 2, CHUNK // 2)),
    st.integers(0, 999),
)
def test_an_error_is_kept_wherever_it_lies_and_passages_are_true_slices(chunk, shift, extra):
    noise = filler("step 1 went well\n", 6 * CHUNK + extra)
    log = noise[: chunk * CHUNK + shift] + FULL + noise[chunk * CHUNK + shift :]
    kept = text_passages(log)
    assert any(FULL.encode() in passage.data for passage in kept)
    assert all(log[passage.start : passage.end].encode() == passage.data for passage in kept)
    assert (kept[0].start, kept[-1].end) == (0, len(log))
    assert sum(len(passage.data) for passage in kept) < CHUNK


@pytest.mark.parametrize("line", [b"x", b"ValueError: bad answer %d\n"], ids=["one line", "full of errors"])
def test_memory_does_not_grow_with_the_log(line):
    chunks = (filler(line.replace(b"%d", b"%d" % number), CHUNK) for number in range(60))
    tracemalloc.start()
    try:
        passages(chunks)
        assert tracemalloc.get_traced_memory()[1] < 12 * CHUNK
    finally:
        tracemalloc.stop()


def test_the_fatal_error_is_found_among_thousands_that_were_caught(traceback, explained):
    words = ["".join(chr(97 + int(digit)) for digit in str(number)) for number in range(14_000)]
    caught = "".join(
        traceback(f"ValueError: {word}", "rewards.py:f") + f"{{'loss': '{word}'}}\n" for word in words
    )
    assert len(caught) > 2 * CHUNK
    assert (
        explained(caught + traceback(FULL) + caught + "{'loss': 1}\n{'loss': 2}\n{'loss': 3}\n")[0].id
        == "disk-full"
    )


def test_a_known_error_that_lies_across_two_chunks_is_not_kept_again():
    chunk = b"or: bad answer\n" + filler(b"fine\n", CHUNK // 4) + b"\nValueErr"
    assert len(passages(iter([chunk] * 30))) == 3  # the start, its first telling, the end


PIECES = [
    "Traceback (most recent call last):",
    '  File "a.py", line 1, in f',
    "ValueError: x",
    "[rank0]: ",
    "\n",
    "\n",
]
PIECES += [
    "During handling of the above exception",
    "Killed",
    "\r",
    "\x1b[0m",
    "1/2 [00:01<00:01]",
    "1: ",
    " ",
]


@given(st.lists(st.one_of(st.sampled_from(PIECES), st.text(max_size=5)), max_size=40))
def test_any_jumble_of_a_logs_parts_is_read(pieces):
    text = "".join(pieces)
    log = read_log(read_lines(text_passages(text)))
    errors = [error for failure in log.failures for error in failure.errors]
    assert all(1 <= error.number <= text.count("\n") + 1 for error in errors)
