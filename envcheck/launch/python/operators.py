"""Python's operators and pure built-ins, on values that may be unknown."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from envcheck.launch.python.objects import ANY_ITEMS, Record, Symbol, is_constant, is_dict, truth
from envcheck.shell.values import HOLE, MAX_TEXT, is_blank

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: base**power if abs(power) < 64 else HOLE,
}
_ORDER: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PURE: dict[str, Callable[..., Any]] = {"int": int, "float": float, "str": str, "min": min, "max": max}
_STRING_METHODS = ("lower", "upper", "strip", "split", "startswith", "endswith")


def binary(operation: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(operation, ast.BitOr) and is_dict(left):
        merged = replace(left, fields=dict(left.fields))
        merged.update(right)
        return merged
    if isinstance(operation, ast.Add) and type(left) is type(right) and isinstance(left, str | list):
        return left + right if len(left) + len(right) < MAX_TEXT else HOLE
    if all(isinstance(side, int | float) and abs(side) < 1e30 for side in (left, right)):
        return _attempt(_ARITHMETIC.get(type(operation)), left, right)
    return HOLE


def compare(operation: ast.cmpop, left: Any, right: Any) -> bool | None:
    if isinstance(operation, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
        holds = _equal(left, right)
    elif isinstance(operation, ast.In | ast.NotIn):
        holds = _contains(right, left)
    else:
        return truth(_attempt(_ORDER[type(operation)], left, right))
    return None if holds is None else holds != isinstance(operation, ast.NotEq | ast.IsNot | ast.NotIn)


def call_builtin(name: str, arguments: list[Any]) -> Any:
    match name, arguments:
        case "len", [list(items)] if ANY_ITEMS not in items:
            return len(items)
        case "bool", [value]:
            return HOLE if truth(value) is None else truth(value)
        case (("list" | "tuple"), [list(items)]):
            return list(items)
    return _attempt(_PURE.get(name), *arguments)


def call_string_method(text: str, name: str, arguments: list[Any]) -> Any:
    return _attempt(getattr(str, name), text, *arguments) if name in _STRING_METHODS else HOLE


def item(container: Any, key: Any) -> Any:
    if isinstance(container, Record) and isinstance(key, str) and is_constant(key):
        return container.get(key, HOLE)
    if isinstance(container, list) and isinstance(key, int) and ANY_ITEMS not in container:
        return container[key] if -len(container) <= key < len(container) else HOLE
    return HOLE


def _equal(left: Any, right: Any) -> bool | None:
    if is_constant(left) and is_constant(right):
        return bool(left == right)
    if all(isinstance(side, Symbol) and side.root == "torch" for side in (left, right)):
        return bool(left == right)
    if left is None or right is None:
        return None if any(is_blank(side) or truth(side) is None for side in (left, right)) else False
    return None


def _contains(container: Any, member: Any) -> bool | None:
    if isinstance(container, list):
        answers = [_equal(member, each) for each in container]
        return True if True in answers else None if None in answers else False
    if is_dict(container) and isinstance(member, str) and is_constant(member):
        if member in container.fields:
            return container.fields[member].certain or None
        return False if container.whole else None
    return truth(_attempt(operator.contains, container, member))


def _attempt(function: Callable[..., Any] | None, *arguments: Any) -> Any:
    if function is None or not all(map(is_constant, arguments)):
        return HOLE
    try:
        result = function(*arguments)
    except (TypeError, ValueError, ArithmeticError):
        return HOLE
    return HOLE if isinstance(result, complex) else result
