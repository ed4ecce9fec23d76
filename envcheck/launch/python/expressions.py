"""The value of an expression."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from envcheck.launch.python import operators
from envcheck.launch.python.objects import (
    Class,
    Function,
    Record,
    Scope,
    Symbol,
    either,
    is_constant,
    is_dict,
    truth,
)
from envcheck.launch.python.parsers import Invocation
from envcheck.records.run import Location
from envcheck.shell.values import HOLE, MAX_TEXT

ENVIRON = Symbol("os.environ")


class Expressions(ABC):
    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.certain = True  # False on a branch that may not be taken
        self.steps = 0
        self.environ = Record(Location(""), whole=False)  # what the script itself sets

    @abstractmethod
    def call(self, node: ast.Call, scope: Scope) -> Any: ...

    @contextmanager
    def in_doubt(self) -> Iterator[None]:
        before, self.certain = self.certain, False
        try:
            yield
        finally:
            self.certain = before

    def value(self, node: ast.expr, scope: Scope) -> Any:
        self.steps += 1
        match node:
            case ast.Constant(value=constant):
                return constant if is_constant(constant) else HOLE
            case ast.Name(id=name):
                return look_up(name, scope)
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self.value(owner, scope), name)
            case ast.Call():
                return self.call(node, scope)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                values = [self.value(each, scope) for each in items]
                return HOLE if any(isinstance(each, ast.Starred) for each in items) else values
            case ast.Dict():
                return self._dict(node, scope)
            case ast.Subscript(value=container, slice=index):
                owner, key = self.value(container, scope), self.value(index, scope)
                return self.variable(key, HOLE) if owner == ENVIRON else operators.item(owner, key)
            case ast.JoinedStr(values=parts):
                text = "".join(self._formatted(part, scope) for part in parts)
                return text if len(text) < MAX_TEXT else HOLE
            case ast.BinOp(left=left, op=operation, right=right):
                return operators.binary(operation, self.value(left, scope), self.value(right, scope))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return operators.binary(ast.Sub(), 0, self.value(operand, scope))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                holds = truth(self.value(operand, scope))
                return HOLE if holds is None else not holds
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                holds = operators.compare(comparison, self.value(left, scope), self.value(right, scope))
                return HOLE if holds is None else holds
            case ast.BoolOp():
                return self._boolean(node, scope)
            case ast.IfExp(test=test, body=body, orelse=other):
                holds = truth(self.value(test, scope))
                if holds is not None:
                    return self.value(body if holds else other, scope)
                with self.in_doubt():
                    return either(self.value(body, scope), self.value(other, scope))
            case ast.NamedExpr(target=ast.Name(id=name), value=inner):
                scope.names[name] = self.value(inner, scope)
                return scope.names[name]
        return HOLE

    def attribute(self, owner: Any, name: str) -> Any:
        match owner:
            case Symbol(path=path):
                return Symbol(f"{path}.{name}") if len(path) < 200 else HOLE
            case Scope(names=names):
                return names.get(name, HOLE)
            case Class(members=members) if name in members:
                return members[name].value
            case Class(base=Symbol() as base):
                return self.attribute(base, name)
            case Record() if name == "__dict__":
                return attributes_of(owner)
            case Record(fields=fields) if name in fields:
                return owner.get(name)
            case Record(own_class=Class(members=members)) if name in members:
                member = members[name].value
                if isinstance(member, Function):
                    return replace(member, bound=(owner,))
                return member if owner.whole else HOLE
            case Record(made_by=Symbol() as made_by, whole=True):
                return self.invocation.default(made_by, name)
        return HOLE

    def variable(self, name: Any, default: Any) -> Any:
        if not isinstance(name, str):
            return HOLE
        if name in self.environ.fields:
            return self.environ.get(name)
        if given := self.invocation.variables.get(name):
            return HOLE if not given.known else default if given.value is None else given.value
        # Launchers set RANK, WORLD_SIZE and their kin, so the fallback for those says nothing.
        return HOLE if default is None or "RANK" in name or "WORLD" in name else default

    def _dict(self, node: ast.Dict, scope: Scope) -> Record:
        table = Record(Location(scope.file, node.lineno))
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            value = self.value(value_node, scope)
            if key_node is None:
                table.update(value)
            elif is_constant(key := self.value(key_node, scope)):
                table.put(str(key), value, Location(scope.file, key_node.lineno), "keyword")
            else:
                table.forget()
        return table

    def _formatted(self, part: ast.expr, scope: Scope) -> str:
        if isinstance(part, ast.FormattedValue):
            if part.format_spec or part.conversion != -1:
                return HOLE
            part = part.value
        value = self.value(part, scope)
        return str(value) if isinstance(value, str) or is_constant(value) else HOLE

    def _boolean(self, node: ast.BoolOp, scope: Scope) -> Any:
        decisive = isinstance(node.op, ast.Or)
        doubted = False
        for operand in node.values:
            value = self.value(operand, scope)
            if truth(value) is decisive:
                # After an unknown operand only the truth of the result is known, not the result.
                return value if not doubted or isinstance(value, bool) else HOLE
            doubted = doubted or truth(value) is None
        return HOLE if doubted else value


def look_up(name: str, scope: Scope | None) -> Any:
    """A name that nothing defines is a built-in, or comes from `import *` or a cell that we lack."""
    while scope:
        if name in scope.names:
            return scope.names[name]
        scope = scope.parent
    return Symbol(name)


def attributes_of(value: Any) -> Any:
    """What vars() gives: not a copy, but the object's own attributes."""
    table = as_dict(value)
    return replace(table, owner=value) if isinstance(table, Record) else table


def as_dict(value: Any) -> Any:
    if is_dict(value):
        return replace(value, fields=dict(value.fields), owner=None)
    if not isinstance(value, Record):
        return HOLE
    members = value.own_class.members if value.own_class and value.whole else {}
    fields = {name: item for name, item in members.items() if not isinstance(item.value, Function)}
    return Record(value.at, fields=fields | value.fields, whole=value.whole and value.made_by is None)
