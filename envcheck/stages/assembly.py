"""Join the modules of script/, and secrets.py, into the one file that a lock folder holds as verify.py."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from envcheck.on_cpu import copies

_ROOT = Path(__file__).parents[2]
_HEAD = '''"""Prove that this Python environment can run GRPO: python verify.py [--stage NAME] [--require-gpu]

Each stage runs offline, in a process and a temporary folder of its own.
Exit 0: no stage failed. Exit 1: a stage failed. Exit 2: bad usage.
"""

# Written by envcheck. It needs only the standard library of Python 3.8 to start.

from __future__ import annotations

import os
import sys

if __name__ == "__main__":
    # A `datasets/` folder or a `random.py` among the user's files must not stand in for the real one.
    _USER_FOLDERS = (os.path.realpath(os.curdir), os.path.dirname(os.path.realpath(__file__)))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) not in _USER_FOLDERS]
'''
_IN_HEAD = {"__future__", "os", "sys"}
_FOOT = """if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
"""
_NO_MODULES = "REPOSITORY_MODULES: tuple[str, ...] = ()"
_NO_PATCHES = "PATCH_FILES: dict[str, str] = {}"


def standalone_script(repository_modules: Sequence[str] = ()) -> str:
    """The script's text. Its `imports` stage also imports `repository_modules`."""
    script = _joined().replace(_NO_PATCHES, _patches(), 1)
    return script.replace(_NO_MODULES, _NO_MODULES.replace("()", repr(tuple(repository_modules))), 1)


def _patches() -> str:
    """The files of on_cpu/, which the processes that a stage starts must be able to import."""
    lines = [_NO_PATCHES.removesuffix("}")]
    for name, source in copies.sources().items():
        lines += [
            f"    {name!r}: (",
            *(f"        {line!r}" for line in source.splitlines(keepends=True)),
            "    ),",
        ]
    return "\n".join([*lines, "}  # fmt: skip"])


@cache
def _joined() -> str:
    """Each module follows those that it imports, under its docstring as a heading."""
    sections: dict[str, str] = {}
    modules: set[str] = set()
    names: defaultdict[str, set[str]] = defaultdict(set)

    def add(part: str) -> None:
        source = _ROOT.joinpath(*part.split(".")).with_suffix(".py").read_text(encoding="utf-8")
        tree, end = ast.parse(source), 0
        for node in tree.body[1:]:
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif not isinstance(node, ast.ImportFrom):
                break
            elif not (module := str(node.module)).startswith("envcheck."):
                names[module].update(alias.name for alias in node.names)
            elif module not in sections:
                add(module)
            end = node.end_lineno or end
        heading = [f"# {line}".rstrip() for line in ("-" * 108, *str(ast.get_docstring(tree)).splitlines())]
        sections[part] = "\n".join([*heading, *source.splitlines()[end:]])

    add("envcheck.stages.script.command")
    imports = [f"import {module}" for module in sorted(modules - _IN_HEAD)]
    imports += [
        f"from {one} import {', '.join(sorted(names[one]))}" for one in sorted(names.keys() - _IN_HEAD)
    ]
    return "\n\n\n".join(["\n".join([_HEAD, *imports]), *sections.values(), _FOOT])
