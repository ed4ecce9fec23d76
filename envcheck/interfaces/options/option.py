"""The record of one option, and how a literal in a source file becomes part of it."""

import ast
import json
from typing import Any, TypedDict

from envcheck.interfaces.files import PackageFiles
from envcheck.python_syntax import parse_python

# Hydra's mark for a value that the user must give. Required fields and flags get it too.
MANDATORY = "???"


class Option(TypedDict, total=False):
    default: Any  # left out when only running the code would tell
    choices: list[Any]  # all that the command line takes
    members: list[Any]  # of the enum that the value must name, however it is given


Table = dict[str, Option]


def parse(files: PackageFiles, name: str) -> ast.Module:
    """An empty module if the file is missing, or written for a newer Python than ours."""
    try:
        return parse_python(files.read(name).decode("utf-8-sig", errors="replace"))
    except (OSError, SyntaxError):
        return ast.Module([], [])


def literals(**nodes: ast.expr | None) -> Option:
    """An option made of those nodes that are plain JSON values."""
    option: Any = {}
    for key, node in nodes.items():
        try:
            if node is not None:
                option[key] = json.loads(json.dumps(ast.literal_eval(node)))
        except (ValueError, TypeError):
            continue
    return option  # type: ignore[no-any-return]
