"""What a user's Python calls, by the dotted names that its imports give."""

import ast
from collections.abc import Iterator, Mapping
from functools import cache

from envcheck.python_syntax import parse_python

_BRANCHES = (ast.If, ast.IfExp, ast.Try, ast.Match, ast.BoolOp)


@cache
def calls_in(source: str) -> Mapping[str, tuple[int, bool]] | None:
    """The line of each name's call, and whether it stands under no condition. None for broken syntax."""
    try:
        tree = parse_python(source)
    except SyntaxError:
        return None
    imported = dict(_imports(tree))
    found: dict[str, tuple[int, bool]] = {}
    pending: list[tuple[ast.AST, bool]] = [(tree, True)]
    while pending:
        node, certain = pending.pop()
        name = _dotted(node.func, imported) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Call) and name and (certain or name not in found):
            found[name] = node.lineno, certain
        inside = certain and (not isinstance(node, _BRANCHES) or _is_main_guard(node))
        pending += [(child, inside) for child in ast.iter_child_nodes(node)]
    return found


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (package, package)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module}.{alias.name}"


def _dotted(node: ast.expr, imported: Mapping[str, str]) -> str | None:
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name) and node.id in imported:
        return ".".join([imported[node.id], *reversed(attributes)])
    return None


def _is_main_guard(node: ast.AST) -> bool:
    test = node.test if isinstance(node, ast.If) else None
    return isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and test.left.id == "__name__"
