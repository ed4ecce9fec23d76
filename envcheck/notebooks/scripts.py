"""A notebook as one Python script and one shell script, line for line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from envcheck.notebooks.cells import Notebook
from envcheck.notebooks.conditions import Surroundings, guarded
from envcheck.python_syntax import parse_python

_SHELL_CELL = re.compile(r"%%(?:bash|sh|shell)\b")
_WRITE_FILE = re.compile(r"%%writefile\s+(\S+)")
_MAGIC = re.compile(r"(\s*)([!%])(?=[\w{%./])(.*)")
_SHELL_MAGIC = re.compile(r"(pip|uv|conda|mamba|cd)\s")
_ENV = re.compile(r"env\s+(\w+)\s*[= ]\s*(.*)")
_END_OF_FILE = "END_OF_NOTEBOOK_CELL"


@dataclass(frozen=True)
class Scripts:
    python: str
    shell: str


def as_scripts(notebook: Notebook, gpu: str | None = None) -> Scripts:
    """`gpu` is the name that nvidia-smi would show, if that is known."""
    surroundings = Surroundings(notebook.service, gpu)
    python: list[str] = []
    shell: list[str] = []
    for cell in notebook.cells:
        python_lines, shell_lines = _split(cell.lines, surroundings)
        python += python_lines
        shell += shell_lines
    return Scripts("\n".join(python) + "\n", "\n".join(shell) + "\n")


def _split(lines: list[str], surroundings: Surroundings) -> tuple[list[str], list[str]]:
    """A cell's Python and its shell, each with one line more than the cell."""
    nothing = [""] * (len(lines) + 1)
    if _SHELL_CELL.match(lines[0]):
        return nothing, ["", *lines[1:], ""]
    if written := _WRITE_FILE.match(lines[0]):
        return nothing, [f"cat > {written[1]} <<'{_END_OF_FILE}'", *lines[1:], _END_OF_FILE]
    python, shell = map(list, zip(*_separate_magics(lines), ("", ""), strict=True))
    try:
        tree = parse_python("\n".join(python))
    except SyntaxError:  # Jupyter would run none of it, and go on to the next cell
        return nothing, nothing
    return python, guarded(tree, shell, surroundings)


def _separate_magics(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each line as Python and as shell. A shell line leaves a `pass` in its place."""
    continued = False
    for line in lines:
        magic = _MAGIC.match(line)
        if continued:
            yield "", line
        elif not magic:
            yield line, ""
        elif variable := _ENV.match(magic[3]):
            name, value = variable.groups()
            yield f"{magic[1]}import os; os.environ[{name!r}] = {value!r}", f"export {name}={value}"
        else:
            is_shell = magic[2] == "!" or _SHELL_MAGIC.match(magic[3])
            yield f"{magic[1]}pass", magic[3] if is_shell else ""
        continued = bool(continued or magic) and line.rstrip().endswith("\\")
