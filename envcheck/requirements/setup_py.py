"""setup.py, read and never run. It follows lists, names and sums, and what it cannot follow is unread."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from envcheck.errors import InputError
from envcheck.python_syntax import parse_python
from envcheck.records.installs import InstallPlan, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.pip_file import PipLines
from envcheck.requirements.spec import read_spec


def read_setup(text: str, path: Path) -> list[InstallPlan]:
    try:
        return _Setup(parse_python(text), path).plans()
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno or 1}: this is not valid Python ({error.msg})") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error


class _Setup:
    def __init__(self, module: ast.Module, path: Path) -> None:
        self.module, self.path = module, path
        # What each name, or `name["key"]`, is given at the top level, where no condition applies.
        self.values: dict[str, list[ast.expr]] = defaultdict(list)
        self.keyed: dict[str, list[ast.expr]] = defaultdict(list)
        for statement in _unconditional(module.body):
            self._note(statement)
        # Hugging Face's projects list every pin once, and then refer to each by its name.
        lists = (value for values in self.values.values() for value in values if isinstance(value, ast.List))
        specs = (self._spec(one) for found in lists for one in found.elts if isinstance(one, ast.Constant))
        self.pins = {spec.name: spec for spec in reversed(list(specs)) if not spec.problem}

    def plans(self) -> list[InstallPlan]:
        calls = (node for node in ast.walk(self.module) if isinstance(node, ast.Call))
        call = next((one for one in calls if ast.unparse(one.func).rpartition(".")[2] == "setup"), None)
        if call is None:
            raise InputError(f"{self.path} has no call to setup()")
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        python = given.get("python_requires")
        listed = given.get("install_requires") or given.get(None)  # None is the key of **keywords
        base = [listed] if listed else []
        plans = []
        for more in ([], *([extra] for extra in self._extras(given.get("extras_require")))):
            found = PipLines()
            for node in (*base, *more):
                self._collect(node, found, set())
            requires_python = str(python.value) if isinstance(python, ast.Constant) else None
            plans.append(
                InstallPlan((found.step,), requires_python=requires_python, unread=tuple(found.unread))
            )
        return plans

    def _note(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                self.values[name] = [value]
            case ast.Assign([ast.Subscript(ast.Name(name)) as target], value):
                self.values[ast.unparse(target)] = [value]
                self.keyed[name].append(value)
            case ast.AugAssign(ast.Name(name), ast.Add(), value):
                self.values[name].append(value)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"), [value])):
                self.values[name].append(value)

    def _extras(self, node: ast.expr | None) -> list[ast.expr]:
        named = node.id if isinstance(node, ast.Name) else ""
        tables = (one for one in (node, *self.values[named]) if isinstance(one, ast.Dict))
        return [*(value for one in tables for value in one.values), *self.keyed[named]]

    def _collect(self, node: ast.expr, found: PipLines, followed: set[str]) -> None:
        parts: list[ast.expr] = []
        match node:
            case ast.Constant(str()):
                found.requirements.append(self._spec(node))
            case ast.List(elements) | ast.Tuple(elements):
                parts = elements
            case ast.BinOp(left, ast.Add(), right):
                parts = [left, right]
            case ast.Starred(value):
                parts = [value]
            case ast.Name() | ast.Subscript() if self.values.get(name := ast.unparse(node)):
                parts = [] if name in followed else self.values[name]
                followed.add(name)
            case _:
                self._collect_computed(node, found)
        for part in parts:
            self._collect(part, found, followed)

    def _collect_computed(self, node: ast.expr, found: PipLines) -> None:
        """A look-up of pins by name, or the reading of a requirements file."""
        called = (one for one in self.module.body if isinstance(one, ast.FunctionDef))
        bodies = [one for one in called if isinstance(node, ast.Call) and one.name == ast.unparse(node.func)]
        names = (one.id for one in ast.walk(node) if isinstance(one, ast.Name))
        behind = [value for name in names for value in self.values.get(name, ())]
        words = _strings(node)
        pins = [self.pins.get(read_spec(word, None).name) for word in words]
        files = {word for word in words or _strings(*bodies, *behind) if word.endswith(".txt")}
        if pins and all(pins) and isinstance(node, ast.Call | ast.Subscript):
            found.requirements += filter(None, pins)
        elif len(files) == 1 and (file := self.path.parent / files.pop()).is_file():
            found.include(file, "requirement")
        else:
            found.unread.append(Location(str(self.path), node.lineno))

    def _spec(self, node: ast.Constant) -> RequirementLine:
        return read_spec(str(node.value), Location(str(self.path), node.lineno))


def _unconditional(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.With):
            for item in statement.items:
                if item.optional_vars:
                    yield ast.Assign([item.optional_vars], item.context_expr)
            yield from _unconditional(statement.body)
        elif isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
            yield from _unconditional(statement.body)
        else:
            yield statement


def _strings(*nodes: ast.AST) -> list[str]:
    constants = (one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Constant))
    return [one.value for one in constants if isinstance(one.value, str)]
