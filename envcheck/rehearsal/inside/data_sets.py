"""The user's own preprocessing runs on every row, and a failure names its row."""

from __future__ import annotations

import os
import time
import traceback
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

from . import events
from .hub import note_upload
from .settings import scratch, settings

_TESTED = "datasets 3.3 to 5.2"
_ALWAYS_WHOLE = 5000  # rows
_TRIAL_ROWS = 200
_MOST_BYTES = 2**30  # that a map may write, since the sandbox keeps its files in memory


@after_import("datasets.load", tested=_TESTED)
def _load_without_the_hub(module: Any) -> None:
    @instead_of(module, "load_dataset")
    def load(original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        if fetched := settings().fetched.get(f"dataset/{path}"):
            path = fetched
            kwargs.pop("revision", None)
        with events.during("data"):
            try:
                return original(path, *args, **kwargs)
            except ConnectionError:
                events.send("wanted", name=f"dataset/{path}", revision=kwargs.get("revision"))
                raise


@after_import("datasets.arrow_dataset", tested=_TESTED)
def _map_every_row(module: Any) -> None:
    instead_of(module.Dataset, "push_to_hub")(note_upload)

    @instead_of(module.Dataset, "map", "filter")
    def process(original: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("num_proc", None)  # a worker's failure would lose its row
        with events.during("data"):
            if len(data) > _ALWAYS_WHOLE and not _is_inner_call(args, kwargs):
                data = _affordable(data, lambda rows: _naming_rows(original, rows, args, kwargs))
            return _naming_rows(original, data, args, kwargs)


@after_import("datasets.dataset_dict", tested=_TESTED)
def _record_pushes(module: Any) -> None:
    instead_of(module.DatasetDict, "push_to_hub")(note_upload)


def row_name(data: Any, index: int) -> str:
    """Its number from before any shuffle, split or filter since the last map."""
    order = getattr(data, "_indices", None)
    return f"row {index if order is None else order.column(0)[index].as_py()}"


def _is_inner_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether this is the map by which datasets filters or flattens, which must keep every row."""
    return "new_fingerprint" in kwargs or not (args or kwargs.get("function"))


def _naming_rows(original: Any, data: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return original(data, *args, **kwargs)
    except Exception as error:
        rows = None
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_name.startswith("apply_function"):
                rows = frame.f_locals.get("indices")
            elif frame.f_code.co_name == "get_indices_from_mask_function" and "i" in frame.f_locals:
                rows = rows[frame.f_locals["i"]] if isinstance(rows, list) else None
        if isinstance(rows, int):
            events.annotate(error, context=f"It failed on {row_name(data, rows)}, counting from 0.")
        elif rows:
            first = _first_failing(lambda part: original(data.select(part), *args, **kwargs), rows)
            events.annotate(error, context=f"It failed on {row_name(data, first)}, counting from 0.")
        raise


def _first_failing(process: Any, rows: list[int]) -> int:
    """Halve a batch that failed until one row is left."""
    while len(rows) > 1:
        half = len(rows) // 2
        try:
            process(rows[:half])
            rows = rows[half:]
        except Exception:
            rows = rows[:half]
    return rows[0]


def _affordable(data: Any, process: Any) -> Any:
    """The data, or an even sample of it if the whole would take too long or too much room."""
    started = time.monotonic()
    process(data.select(range(1)))  # what is paid once, such as hashing the function
    once = time.monotonic() - started
    trial = process(data.select(range(0, len(data), len(data) // _TRIAL_ROWS)))
    row_seconds = max(time.monotonic() - started - 2 * once, 1e-6) / _TRIAL_ROWS
    row_bytes = trial.data.nbytes / max(trial.data.num_rows, 1)
    count = int(min(settings().budget_seconds / row_seconds, _MOST_BYTES / max(row_bytes, 1)))
    count = _agreed(max(count, _TRIAL_ROWS), data)
    if count >= len(data):
        return data
    events.stand_in(
        f"{count:,} of the data set's {len(data):,} rows were preprocessed, spread evenly over it, since all "
        "would take too long.",
        topic="sampled rows",
    )
    return data.select([index * len(data) // count for index in range(count)])


def _agreed(count: int, data: Any) -> int:
    """The count of whichever rank decided first, so that they all keep the same rows."""

    link = scratch() / f"rows-{data._fingerprint}"
    try:
        link.symlink_to(str(count))
    except FileExistsError:
        return int(os.readlink(link))  # noqa: PTH115 - a number, not a path
    return count
