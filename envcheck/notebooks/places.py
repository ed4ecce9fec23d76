"""Turn the lines of a notebook's cells, laid end to end, back into a cell and its own line."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import is_dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar

from envcheck.errors import InputError
from envcheck.notebooks.cells import Notebook, read_notebook
from envcheck.records.run import Location
from envcheck.text import read_text

T = TypeVar("T")


def in_cells(record: T, files: Iterable[str | PathLike[str]]) -> T:
    """`record` with each place in those of `files` that are notebooks, in its locations and its texts."""
    for name in dict.fromkeys(str(Path(file)) for file in files if fspath(file).lower().endswith(".ipynb")):
        with suppress(InputError):
            if (notebook := read_notebook(read_text(Path(name)), name)) and notebook.cells:
                record = _moved(record, name, notebook)
    return record


def _moved(value: Any, name: str, notebook: Notebook) -> Any:
    def place(line: int) -> Location:
        cell, own_line = notebook.place_of(line)
        return Location(name, own_line, cell)

    if isinstance(value, Location):
        return place(value.line) if value.file == name and value.line and not value.cell else value
    if isinstance(value, str):
        return re.sub(rf"{re.escape(name)}:([1-9]\d*)", lambda found: str(place(int(found[1]))), value)
    if isinstance(value, tuple):
        return tuple(_moved(each, name, notebook) for each in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{key: _moved(each, name, notebook) for key, each in vars(value).items()})
    return value
