"""Walks a script's statements in order, into its own functions and modules, and down each open branch."""

import ast
from collections import ChainMap
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.launch.python import operators
from envcheck.launch.python.calls import Calls
from envcheck.launch.python.expressions import ENVIRON
from envcheck.launch.python.objects import Class, Function, Record, Scope, Symbol, either, truth
from envcheck.launch.python.parsers import Invocation
from envcheck.launch.python.unfollowed import is_library
from envcheck.python_syntax import parse_python
from envcheck.records.run import Location, Setting
from envcheck.shell.values import HOLE

# Past this many steps, calls are no longer entered and loops are no longer unrolled.
MAX_STEPS = 100_000
_MAX_DEPTH = 12
_MAX_MODULES = 30


class Interpreter(Calls):
    def __init__(self, files: Files, invocation: Invocation) -> None:
        super().__init__(files, invocation)
        self.modules: dict[Document, Scope] = {}
        self.trees: list[ast.Module] = []  # of those modules
        self.imported: set[str] = set()  # the dotted names of what comes from elsewhere
        self.classes: list[Class] = []
        self.entered: set[ast.AST] = set()
        self._stack: list[ast.AST] = []

    def run(self, document: Document, name: str = "__main__") -> Scope:
        if document not in self.modules:
            scope = self.modules[document] = Scope(str(document.path), {"__name__": name, "__file__": HOLE})
            tree = parse_python(document.text)
            self.trees.append(tree)
            self.block(tree.body, scope)
        return self.modules[document]

    def enter(self, function: Function, call: Record) -> Any:
        node = function.node
        if node in self._stack or len(self._stack) > _MAX_DEPTH or self.steps > MAX_STEPS:
            return HOLE
        self.entered.add(node)
        scope = Scope(function.scope.file, self._parameters(function, call), function.scope)
        self._stack.append(node)
        if self.block(node.body, scope):
            scope.returns.append(None)
        self._stack.pop()
        return reduce(either, scope.returns) if scope.returns else HOLE

    def _parameters(self, function: Function, call: Record) -> dict[str, Any]:
        declared = function.node.args
        ordered = [parameter.arg for parameter in (*declared.posonlyargs, *declared.args)]
        defaults: dict[str, ast.expr | None] = dict(zip(ordered[::-1], declared.defaults[::-1], strict=False))
        defaults |= {
            each.arg: node for each, node in zip(declared.kwonlyargs, declared.kw_defaults, strict=True)
        }
        names = dict(zip(ordered, (*function.bound, *call.arguments), strict=False))
        for name in (*ordered, *(parameter.arg for parameter in declared.kwonlyargs)):
            if name not in names:
                default = defaults.get(name)
                names[name] = call.get(name, self.value(default, function.scope) if default else HOLE)
        if declared.kwarg:
            rest = {name: item for name, item in call.fields.items() if name not in names}
            names[declared.kwarg.arg] = Record(call.at, fields=rest, whole=call.whole)
        if declared.vararg:
            names[declared.vararg.arg] = HOLE
        return names

    def block(self, statements: Sequence[ast.stmt], scope: Scope) -> bool:
        """Whether the statements after this block can be reached."""
        return all(self._statement(statement, scope) for statement in statements)

    def _statement(self, node: ast.stmt, scope: Scope) -> bool:
        self.steps += 1
        match node:
            case ast.Expr(value=value):
                self.value(value, scope)
            case ast.Assign(targets=targets, value=value):
                result = self.value(value, scope)
                for target in targets:
                    self._assign(target, result, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self.value(value, scope), scope)
            case ast.AugAssign(target=target, op=operation, value=value):
                result = operators.binary(operation, self.value(target, scope), self.value(value, scope))
                self._assign(target, result, scope)
            case ast.Delete(targets=[ast.Subscript(value=container, slice=key)]):
                if table := self._record_of(container, scope):
                    self.remove(table, self.value(key, scope))
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                scope.names[node.name] = Function(node, scope)
            case ast.ClassDef():
                scope.names[node.name] = self._class(node, scope)
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                self._rebound(names, scope)
            case ast.Return(value=value):
                scope.returns.append(self.value(value, scope) if value else None)
                return False
            case ast.Raise() | ast.Break() | ast.Continue():
                return False
            case ast.If(test=test, body=body, orelse=other):
                holds = truth(self.value(test, scope))
                return (
                    self._branches([body, other], scope)
                    if holds is None
                    else self.block(body if holds else other, scope)
                )
            case ast.With(items=items, body=body):
                for item in items:
                    entered = self.value(item.context_expr, scope)
                    if item.optional_vars:
                        self._assign(
                            item.optional_vars, entered if isinstance(entered, Document) else HOLE, scope
                        )
                return self.block(body, scope)
            case ast.Try():
                return self._try(node, scope)
            case ast.For() | ast.While():
                self._loop(node, scope)
            case ast.Match(cases=cases):
                return self._branches([*(case.body for case in cases), []], scope)
        return True

    def _branches(self, bodies: Sequence[Sequence[ast.stmt]], scope: Scope) -> bool:
        before = scope.names
        outcomes = []
        with self.in_doubt():
            for body in bodies:
                outcome = scope.names = ChainMap({}, before)
                if self.block(body, scope):
                    outcomes.append(outcome)
        scope.names = before
        for name in dict.fromkeys(name for outcome in outcomes for name in outcome.maps[0]):
            values = [outcome[name] for outcome in outcomes if name in outcome]
            before[name] = reduce(either, values)
        return bool(outcomes)

    def _try(self, node: ast.Try, scope: Scope) -> bool:
        """A handler that assigns is a fallback, as from one attention back end to another."""
        body = [*node.body, *node.orelse]
        fallbacks = [
            each.body
            for each in node.handlers
            if any(isinstance(s, ast.Assign | ast.Return) for s in each.body)
        ]
        if fallbacks and not any(isinstance(statement, ast.Import | ast.ImportFrom) for statement in body):
            reached = self._branches([body, *fallbacks], scope)
        else:
            reached = self.block(body, scope)
            flags = [s.targets[0] for fallback in fallbacks for s in fallback if isinstance(s, ast.Assign)]
            for flag in flags:
                if isinstance(self.value(flag, scope), bool):  # HAS_VLLM = True, else False
                    self._assign(flag, HOLE, scope)
        return self.block(node.finalbody, scope) and reached

    def _loop(self, node: ast.For | ast.While, scope: Scope) -> None:
        if isinstance(node, ast.For):
            items = self.value(node.iter, scope)
            jumps = (isinstance(inner, ast.Break | ast.Continue) for inner in ast.walk(node))
            if isinstance(items, list) and len(items) <= 16 and self.steps < MAX_STEPS and not any(jumps):
                for each in list(items):
                    self._assign(node.target, each, scope)
                    self.block(node.body, scope)
                return
            self._assign(node.target, HOLE, scope)
        # A pass that ends in `break` still leaves its assignments behind.
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store) and inner.id in scope.names:
                scope.names[inner.id] = HOLE
        self._branches([node.body, []], scope)

    def _rebound(self, names: Sequence[str], scope: Scope) -> None:
        outer = scope.parent
        while outer:
            for name in names:
                if name in outer.names:
                    scope.names.setdefault(name, outer.names[name])
                    outer.names[name] = HOLE
            outer = outer.parent

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        at = Location(scope.file, target.lineno)
        if isinstance(target, ast.Attribute | ast.Subscript) and ast.unparse(target).startswith("sys.argv"):
            self.change_arguments(at)
        match target:
            case ast.Name(id=name):
                scope.names[name] = value
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                starred = False
                for index, each in enumerate(targets):
                    starred = starred or isinstance(each, ast.Starred)
                    self._assign(each, HOLE if starred else operators.item(value, index), scope)
            case ast.Starred(value=inner):
                self._assign(inner, HOLE, scope)
            case ast.Attribute(value=owner, attr=name):
                if record := self._record_of(owner, scope):
                    self.store(record, name, value, at)
            case ast.Subscript(value=owner, slice=key):
                if record := self._record_of(owner, scope):
                    self.store(record, self.value(key, scope), value, at)

    def _record_of(self, node: ast.expr, scope: Scope) -> Record | None:
        value = self.value(node, scope)
        return self.environ if value == ENVIRON else value if isinstance(value, Record) else None

    def _class(self, node: ast.ClassDef, scope: Scope) -> Class:
        made = Class(node.name, {}, None)
        for base in reversed([self.value(each, scope) for each in node.bases]):
            if isinstance(base, Class):
                made.members |= base.members
                made.base = base.base or made.base
            elif isinstance(base, Symbol) and base.name not in ("object", "ABC"):
                made.base = base
        for statement in node.body:
            match statement:
                case ast.FunctionDef(name=name):
                    value = HOLE if statement.decorator_list else Function(statement, scope)
                case (
                    ast.AnnAssign(target=ast.Name(id=name), value=default)
                    | ast.Assign(targets=[ast.Name(id=name)], value=default)
                ):
                    value = self.value(default, scope) if default else HOLE
                case _:
                    continue
            made.members[name] = Setting(name, value, Location(scope.file, statement.lineno), via="attribute")
        self.classes.append(made)
        return made

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                scope.names[alias.asname or name] = self._module(name, 0, scope)
                continue
            module = self._module(node.module or "", node.level, scope)
            if isinstance(module, Symbol):
                self.imported.add(f"{module.path}.{alias.name}")
                scope.names[alias.asname or alias.name] = self.attribute(module, alias.name)
            elif alias.name == "*":
                scope.names.update({name: value for name, value in module.names.items() if name[0] != "_"})
            else:
                missing = Symbol(f"{node.module}.{alias.name}")
                scope.names[alias.asname or alias.name] = module.names.get(alias.name, missing)

    def _module(self, name: str, level: int, scope: Scope) -> Scope | Symbol:
        if level or not (is_library(name)):
            stem = Path(*[".."] * (level - 1), *name.split("."))
            roots = ("",) if level else ("", "src/")
            for file in (f"{root}{stem}{end}" for root in roots for end in (".py", "/__init__.py")):
                found = self.files.find_exactly(file, scope.file)
                if (
                    found
                    and found.kind == "python"
                    and (found in self.modules or len(self.modules) < _MAX_MODULES)
                ):
                    return self.run(found, name)
        self.imported.add("." * level + name)
        return Symbol("." * level + name)
