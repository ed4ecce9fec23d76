"""Go over all the rows, or over an even sample if time runs out."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from . import events
from .data_sets import row_name
from .settings import settings

Rows = Iterator[tuple[int, Any]]

_MOST_STREAMED = 20_000


def is_indexed(data: Any) -> bool:
    return hasattr(data, "__len__") and hasattr(data, "__getitem__")


def within_budget(data: Any) -> Rows:
    """Each row with its index. The time that the caller spends on a row counts too."""
    deadline = time.monotonic() + settings().budget_seconds
    rows = _spread(data) if is_indexed(data) else zip(range(_MOST_STREAMED), data)
    for index, row in rows:
        yield index, row
        if time.monotonic() > deadline:
            return


def coverage(seen: int, size: int | None, what: str) -> str:
    if size is None:
        events.stand_in(f"Only the first {seen:,} of the streamed {what} were tried.")
        return f"the first {seen:,} {what}"
    if seen < size:
        events.stand_in(
            f"For want of time, {seen:,} of the {size:,} {what} were tried, spread over them all."
        )
        return f"{seen:,} of {size:,} {what}"
    return f"all {size:,} {what}"


def spread_order(size: int) -> Iterator[int]:
    """Every index once, in an order whose every beginning is spread evenly."""
    bits = max(size - 1, 1).bit_length()
    reversed_indices = (int(f"{count:0{bits}b}"[::-1], 2) for count in range(2**bits))
    return (index for index in reversed_indices if index < size)


def _spread(data: Any) -> Rows:
    for index in spread_order(len(data)):
        try:
            original = data[index]  # the user's own transform or __getitem__ runs here
        except Exception as error:
            events.annotate(error, context=f"It failed on {row_name(data, index)}, counting from 0.")
            raise
        yield index, original
