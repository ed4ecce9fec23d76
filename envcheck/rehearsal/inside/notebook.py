"""Run a notebook's cells in order: `python -m envcheck_rehearsal.notebook FILE`."""

from __future__ import annotations

import ast
import json
import linecache
import os
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from . import events

# A cell's code is compiled under this name, from which envcheck takes the file and the cell.
CELL_NAME = "{file}#cell{number}"
_ESCAPE = re.compile(r"^(\s*)(?:(\w+)\s*=\s*)?([!%])(?=[A-Za-z./{$])(.*)$")


def as_python(source: str) -> str:
    """The cell with IPython's shell escapes and magics as calls. Each line keeps its number."""
    magic, _, body = source.lstrip("\n").partition("\n")
    if magic.startswith("%%"):
        name, _, argument = magic[2:].partition(" ")
        if name in ("capture", "time"):
            return "\n" + as_python(body)
        return f"__magic__({name!r}, {argument!r}, {body!r})"
    if _parses(source):
        return source
    lines = source.split("\n")
    for number, line in enumerate(lines):
        if escape := _ESCAPE.match(line):
            indent, target, sign, text = escape.groups()
            following = number + 1
            while text.endswith("\\") and following < len(lines):
                text, lines[following] = text[:-1] + lines[following], ""
                following += 1
            name, _, argument = ("system", "", text) if sign == "!" else text.partition(" ")
            call = argument if name == "time" else f"__magic__({name!r}, {argument!r})"
            lines[number] = indent + (f"{target} = {call}" if target else call)
    return "\n".join(lines)


def _parses(source: str) -> bool:
    try:
        ast.parse(source)
    except SyntaxError:
        return False
    return True


def _magic(names: dict[str, Any], name: str, argument: str, body: str = "") -> Any:
    def filled(found: re.Match[str]) -> str:
        try:
            return str(eval(found[1] or found[2], names))
        except Exception:  # IPython leaves it for the shell
            return found[0]

    argument = re.sub(r"\{([^{}]+)\}|\$(\w+)", filled, argument).strip()
    if name in ("system", "bash", "sh", "pip", "uv", "conda"):
        command = body or (argument if name == "system" else f"{name} {argument}")
        output = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, text=True, errors="replace")
        print(output.stdout, end="")
        return output.stdout.splitlines()
    if name == "cd":
        os.chdir(Path(argument).expanduser())
    elif name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)[= ]\s*(.*)", argument)):
        os.environ[setting[1]] = setting[2]
    elif name == "writefile":
        Path(argument.split()[-1]).write_text(body)
    else:
        events.stand_in(f"The notebook's %{name} was not run.")
    return None


def main(file: str) -> None:
    module = sys.modules["__main__"] = ModuleType("__main__")
    names = vars(module)
    names.update(display=print, __magic__=lambda *given: _magic(names, *given))
    sys.argv = [file]
    for number, cell in enumerate(json.loads(Path(file).read_bytes())["cells"], 1):
        if cell["cell_type"] == "code":
            source = "".join(cell["source"])
            name = CELL_NAME.format(file=file, number=number)
            linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
            original = as_python(source)
            exec(compile(original, name, "exec", dont_inherit=True), names)


if __name__ == "__main__":
    _own = sys.modules["__main__"]  # keeps these functions' globals alive
    main(sys.argv[1])
