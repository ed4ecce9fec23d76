"""A notebook's code cells, laid end to end so that the readers of scripts can count lines."""

import json
import re
from dataclasses import dataclass
from typing import Any

from envcheck.errors import InputError
from envcheck.python_syntax import TOO_LONG, is_too_long
from envcheck.text import refuse_if_long


@dataclass(frozen=True)
class Cell:
    number: int  # among all the cells, from 1
    lines: list[str]
    start: int  # how many lines come before it. Each cell is followed by one spare line.


@dataclass(frozen=True)
class Notebook:
    cells: list[Cell]
    service: str  # "Kaggle" if it was saved there, else "Colab"

    def place_of(self, line: int) -> tuple[int, int]:
        """The cell and its own line, for a line of the cells laid end to end."""
        cell = max((one for one in self.cells if one.start < line), key=lambda one: one.start)
        return cell.number, min(line - cell.start, len(cell.lines))


def read_notebook(text: str, name: str) -> Notebook | None:
    """None if the text is something else."""
    if not (text.lstrip().startswith("{") and '"cells"' in text):
        return None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a valid notebook: {error}") from error
    if not isinstance(content.get("cells"), list):
        return None
    cells, start = [], 0
    for number, lines in enumerate(map(_code, content["cells"]), 1):
        if lines:
            cells.append(Cell(number, lines, start))
            start += len(lines) + 1
    code = "\n".join(line for cell in cells for line in (*cell.lines, ""))
    refuse_if_long(code, f"the code in {name}", "a launch file")
    if is_too_long(code):
        raise InputError(f"{name} cannot be read as Python: {TOO_LONG}")
    metadata = content.get("metadata")
    return Notebook(cells, "Kaggle" if isinstance(metadata, dict) and "kaggle" in metadata else "Colab")


def _code(cell: Any) -> list[str]:
    if not isinstance(cell, dict) or cell.get("cell_type") != "code":
        return []
    source = cell.get("source")
    pieces = source if isinstance(source, list) else [source]
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    return [line.rstrip("\r\n") for line in re.findall(r".*\n|.+", text)]
