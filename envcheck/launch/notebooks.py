"""A Jupyter notebook as one Python script and one shell script, on the line numbers of its file."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from envcheck.errors import InputError
from envcheck.python_syntax import parse_python

_SHELL_CELL = re.compile(r"%%(?:bash|sh|shell)\b")
_WRITE_FILE = re.compile(r"%%writefile\s+(\S+)")
_MAGIC = re.compile(r"(\s*)([!%])(?=[\w{%./])(.*)")
_ENV = re.compile(r"env\s+(\w+)\s*[= ]\s*(.*)")
_END_OF_FILE = "END_OF_NOTEBOOK_CELL"


@dataclass(frozen=True)
class Notebook:
    python: str
    shell: str


def read_notebook(text: str, name: str) -> Notebook | None:
    if not (text.lstrip().startswith("{") and '"cells"' in text):
        return None
    try:
        cells = json.loads(text).get("cells")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a valid notebook: {error}") from error
    if not isinstance(cells, list):
        return None
    file_lines: dict[str, list[int]] = {}
    for row, line in enumerate(text.split("\n")):
        file_lines.setdefault(line.strip().rstrip(","), []).append(row)
    python: list[str] = []
    shell: list[str] = []
    for source in filter(None, map(_code, cells)):
        gap = [""] * (_first_line(source, file_lines, len(python)) - len(python))
        python_lines, shell_lines = _split([line.rstrip("\r\n") for line in source])
        python += gap + python_lines
        shell += gap + shell_lines
    return Notebook("\n".join(python) + "\n", "\n".join(shell) + "\n")


def _code(cell: Any) -> list[str]:
    if not isinstance(cell, dict) or cell.get("cell_type") != "code":
        return []
    source = cell.get("source")
    pieces = source if isinstance(source, list) else [source]
    return re.findall(r".*\n|.+", "".join(piece for piece in pieces if isinstance(piece, str)))


def _first_line(source: list[str], file_lines: Mapping[str, list[int]], start: int) -> int:
    """Jupyter saves each line of a cell on a line of its own. In other layouts, cells just follow on."""
    forms = (json.dumps(source[0]), json.dumps(source[0], ensure_ascii=False))
    rows = file_lines.get(forms[0]) or file_lines.get(forms[1], [])
    later = bisect_left(rows, start)
    return rows[later] if later < len(rows) else start


def _split(lines: list[str]) -> tuple[list[str], list[str]]:
    """A cell's Python and its shell, each with one line more than the cell."""
    nothing = [""] * (len(lines) + 1)
    if _SHELL_CELL.match(lines[0]):
        return nothing, ["", *lines[1:], ""]
    if written := _WRITE_FILE.match(lines[0]):
        return nothing, [f"cat > {written[1]} <<'{_END_OF_FILE}'", *lines[1:], _END_OF_FILE]
    python, shell = zip(*_separate_magics(lines), ("", ""), strict=True)
    try:
        parse_python("\n".join(python))
    except SyntaxError:
        return nothing, list(shell)  # Jupyter, too, would go on to the next cell
    return list(python), list(shell)


def _separate_magics(lines: list[str]) -> Iterator[tuple[str, str]]:
    continued = False
    for line in lines:
        magic = _MAGIC.match(line)
        if continued:
            yield "", _interpolated(line)
        elif not magic:
            yield line, ""
        elif variable := _ENV.match(magic[3]):
            name, value = variable.groups()
            yield f"{magic[1]}import os; os.environ[{name!r}] = {value!r}", f"export {name}={value}"
        else:
            yield f"{magic[1]}pass", _interpolated(magic[3]) if magic[2] == "!" else ""
        continued = bool(continued or magic) and line.rstrip().endswith("\\")


def _interpolated(command: str) -> str:
    """IPython fills {name} and $name from Python; a command substitution is just as unknown."""
    return re.sub(r"\$?\{[\w.\[\]]+\}|\$\w+", "$(:)", command)
