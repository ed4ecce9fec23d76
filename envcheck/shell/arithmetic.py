"""Bash's integer arithmetic, where it reads the same as Python's."""

import ast
import operator
from collections.abc import Callable

from envcheck.python_syntax import parse_python
from envcheck.shell.values import HOLE


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda left, right: left - right * _divide(left, right),
    ast.Pow: lambda left, right: int(left ** range(64)[right]),
    ast.LShift: lambda left, right: left << range(64)[right],
    ast.RShift: operator.rshift,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def calculate(expression: str, variable: Callable[[str], str]) -> str:
    """The result in decimal, or HOLE."""
    if "--" in expression or "++" in expression:
        return HOLE
    try:
        match parse_python(f"({expression})").body:
            case [ast.Expr(value=tree)]:
                return str(_value(tree, variable))
    except (SyntaxError, LookupError, ValueError, ArithmeticError, RecursionError):
        return HOLE
    return HOLE


def _value(node: ast.expr, variable: Callable[[str], str]) -> int:
    match node:
        case ast.Constant(value=int(result)) if not isinstance(result, bool):
            pass
        case ast.Name(id=name):
            result = int(variable(name), 0)  # base 0 refuses 010, which bash reads as octal
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() | ast.Name() as operand):
            result = -_value(operand, variable)
        case ast.BinOp(left=left, op=operation, right=right):
            result = _OPERATORS[type(operation)](_value(left, variable), _value(right, variable))
        case ast.Compare(left=left, ops=[comparison], comparators=[right]):
            result = int(_OPERATORS[type(comparison)](_value(left, variable), _value(right, variable)))
        case _:
            raise ValueError(node)
    if abs(result) >= 2**63:
        raise OverflowError(result)
    return result
