"""setup.py, read and never run. It follows lists, names and sums, and what it cannot follow is unread."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.python_syntax import parse_python, unreadable
from envcheck.records.installs import RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.markers import all_of
from envcheck.requirements.pip_file import PipLines
from envcheck.requirements.project import Listed, Project
from envcheck.requirements.project_version import plain_version, version_in
from envcheck.requirements.setup_cfg import SETUPTOOLS
from envcheck.requirements.spec import read_spec
from envcheck.versions import canonical


def read_setup(text: str, path: Path) -> Project:
    try:
        return _Setup(parse_python(text), path).project()
    except SyntaxError as error:
        raise InputError(unreadable(path, error)) from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error


class _Setup:
    def __init__(self, module: ast.Module, path: Path) -> None:
        self.module, self.path = module, path
        self.functions = {one.name: one for one in module.body if isinstance(one, ast.FunctionDef)}
        self.call = _setup_call(module)
        # What each name, or `name["key"]`, is given where no condition applies.
        self.values: dict[str, list[ast.expr]] = defaultdict(list)
        self.keyed: dict[str, dict[str, ast.expr]] = defaultdict(dict)
        self.changed_if: dict[str, int] = {}  # the names that a condition or a loop changes, with the line
        calling = [one for one in self.functions.values() if self.call in list(ast.walk(one))]
        for body in (module.body, *(one.body for one in calling)):
            for statement in _unconditional(body):
                self._note(statement)
        # Hugging Face's projects list every pin once, and then refer to each by its name.
        lists = (value for values in self.values.values() for value in values if isinstance(value, ast.List))
        specs = (self._spec(one) for found in lists for one in found.elts if isinstance(one, ast.Constant))
        self.pins = {spec.name: spec for spec in reversed(list(specs)) if not spec.problem}

    def project(self) -> Project:
        if self.call is None:
            raise InputError(f"{self.path} has no call to setup()")
        given = self._entries(self.call)
        listed = given.get("install_requires") or given.get(None)
        dependencies = Listed(files=(str(self.path),)) + self._listed(listed)
        extras: dict[str, Listed] = {}
        for key, value in self._entries(given.get("extras_require")).items():
            # In the older form "name:marker", an empty name adds to the dependencies.
            name, _, marker = (key or "").partition(":")
            found = self._listed(value)
            marked = (replace(one, marker=all_of(one.marker, marker)) for one in found.requirements)
            found = replace(found, requirements=tuple(marked))
            if name:
                extras[canonical(name)] = extras.get(canonical(name), Listed()) + found
            elif marker:
                dependencies += found
        setup_requires = self._listed(given.get("setup_requires")).requirements
        scripts = " ".join(_strings(*self._behind(given.get("entry_points"))))
        return Project(
            self.path,
            canonical(self._text(given.get("name")) or "") or None,
            self._version(given.get("version")),
            dependencies,
            extras,
            requires_python=self._text(given.get("python_requires")),
            build_requires=(*SETUPTOOLS, *self._imported(), *(one.text for one in setup_requires)),
            scripts=tuple(re.findall(r"=\s*([\w.]+):", scripts)),
        )

    def _note(self, statement: ast.stmt) -> None:
        match statement:
            case (
                ast.Assign([ast.Name() | ast.Subscript() as target], value)
                | ast.Assign([ast.Tuple([target, *_])], ast.Call() as value)
                | ast.AnnAssign(target, _, ast.expr() as value)
            ):
                self._assign(target, value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, value in zip(targets, values, strict=False):
                    self._assign(target, value)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "update")) as call):
                self.keyed[name] |= {key: value for key, value in self._arguments(call).items() if key}
            case ast.If() | ast.For() | ast.Try():
                for inner in ast.walk(statement):
                    if isinstance(inner, ast.stmt) and (added := _addition(inner)):
                        self.changed_if[added[0]] = inner.lineno
            case _ if added := _addition(statement):
                self.values[added[0]].append(added[1])

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        name = ast.unparse(target)
        builds_on_itself = any(isinstance(one, ast.Name) and one.id == name for one in ast.walk(value))
        self.values[name] = [*(self.values[name] if builds_on_itself else ()), value]
        match target:
            case ast.Subscript(ast.Name(table), ast.Constant(str() as key)):
                self.keyed[table][key] = target

    def _entries(self, node: ast.expr | None) -> dict[str | None, ast.expr]:
        """Of a dict, or the keywords of a call. None is the key of what could not be followed."""
        found: dict[str | None, ast.expr] = {}
        match node:
            case None:
                pass
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    found |= self._entries(value) if key is None else {self._text(key): value}
            case ast.Call(function) if node is self.call or ast.unparse(function) == "dict":
                found = self._arguments(node)
            case ast.Call(ast.Name(name)) if returned := self._returned(name):
                for statement in self.functions[name].body:
                    self._note(statement)
                found = self._entries(returned)
            case ast.Name(name) if self.values.get(name):
                found = self._entries(self.values[name][0])
                found.update(self.keyed[name].items())
            case _:
                found = {None: node}
        return found

    def _arguments(self, call: ast.Call) -> dict[str | None, ast.expr]:
        found = self._entries(call.args[0]) if call.args else {}
        for keyword in call.keywords:
            found |= {keyword.arg: keyword.value} if keyword.arg else self._entries(keyword.value)
        return found

    def _returned(self, function: str) -> ast.expr | None:
        last = self.functions[function].body[-1] if function in self.functions else None
        return last.value if isinstance(last, ast.Return) else None

    def _text(self, node: ast.expr | None) -> str | None:
        match node:
            case ast.Constant(str() as text):
                return text
            case ast.Name(name) if self.values.get(name):
                return self._text(self.values[name][0])
            case ast.Call(ast.Name(name), []):
                return self._text(self._returned(name))
            case ast.IfExp(_, _, usual):  # as in `"x-nightly" if is_nightly else "x"`
                return self._text(usual)
        return None

    def _behind(self, node: ast.AST | None) -> list[ast.AST]:
        """The node, and the values and functions that it rests on."""
        found = [node] if node else []
        for one in found:  # the loop also visits what is added here
            for name in (inner.id for inner in ast.walk(one) if isinstance(inner, ast.Name)):
                more = [*self.values.get(name, ()), *filter(None, [self.functions.get(name)])]
                found += (each for each in more if each not in found)
        return found

    def _files(self, *nodes: ast.AST) -> list[Path]:
        """The files that these name, in one string or in parts that are joined."""
        paths = (one for node in nodes for one in ast.walk(node) if isinstance(one, ast.Call | ast.BinOp))
        joined = ["/".join(words[start:]) for words in map(_strings, paths) for start in range(len(words))]
        names = dict.fromkeys([*joined, *_strings(*nodes)])
        return [self.path.parent / name for name in names if os.path.isfile(self.path.parent / name)]  # noqa: PTH113

    def _version(self, node: ast.expr | None) -> str | None:
        files = self._files(*self._behind(node))
        return plain_version(self._text(node)) or version_in(one for one in files if one != self.path)

    def _imported(self) -> list[str]:
        """What it imports that an isolated build would lack, though its authors had it."""
        imports = (one for one in self.module.body if isinstance(one, ast.Import | ast.ImportFrom))
        modules = {ast.unparse(one).split()[1].partition(".")[0] for one in imports}
        return sorted(modules & {"wheel", "packaging"})

    def _listed(self, node: ast.expr | None) -> Listed:
        found = PipLines()
        if node:
            self._collect(node, found, set())
        return Listed(
            tuple(dict.fromkeys(found.requirements)),
            tuple(found.index_options),
            tuple(found.unread),
            tuple(found.files),
        )

    def _collect(self, node: ast.expr, found: PipLines, followed: set[str]) -> None:
        parts: list[ast.expr] = []
        match node:
            case ast.Constant(str()):
                found.requirements.append(self._spec(node))
            case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements):
                parts = elements
            case ast.BinOp(left, ast.Add(), right):
                parts = [left, right]
            case ast.Starred(value) | ast.Call(ast.Name("list" | "set" | "sorted" | "tuple"), [value]):
                parts = [value]
            case ast.Name() | ast.Subscript() if self.values.get(name := ast.unparse(node)):
                parts = [] if name in followed else self.values[name]
                followed.add(name)
                if name in self.changed_if and parts:
                    found.unread.append(Location(str(self.path), self.changed_if[name]))
            case ast.Subscript(table, ast.Constant(key)) if key in self._entries(table):
                parts = [self._entries(table)[key]]
            case ast.Call(ast.Name(name), []) if isinstance(returned := self._returned(name), ast.List):
                parts = [returned]
            case _:
                self._collect_computed(node, found)
        for part in parts:
            self._collect(part, found, followed)

    def _collect_computed(self, node: ast.expr, found: PipLines) -> None:
        """A look-up of pins by name, or the reading of a requirements file."""
        pins = [self.pins.get(read_spec(word, None).name) for word in _strings(node)]
        if pins and all(pins) and isinstance(node, ast.Call | ast.Subscript):
            found.requirements += filter(None, pins)
            return
        # A file named in the call outranks the default of the function that reads it.
        for nodes in ([node], self._behind(node)):
            files = [one for one in self._files(*nodes) if one.suffix in (".txt", ".in")]
            if files and len({one.name for one in files}) == 1:
                found.include(files[0], "requirement")
                return
            if any(word.endswith(".txt") for word in _strings(*nodes)):
                break
        found.unread.append(Location(str(self.path), node.lineno))

    def _spec(self, node: ast.Constant) -> RequirementLine:
        return read_spec(str(node.value), Location(str(self.path), node.lineno))


def _setup_call(module: ast.Module) -> ast.Call | None:
    calls = (node for node in ast.walk(module) if isinstance(node, ast.Call))
    return next((one for one in calls if ast.unparse(one.func).rpartition(".")[2] == "setup"), None)


def _addition(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    """The name of the list that a statement adds to, and what it adds."""
    match statement:
        case ast.AugAssign(target, ast.Add(), value) | ast.Expr(
            ast.Call(ast.Attribute(target, "append" | "extend"), [value])
        ):
            return ast.unparse(target), value
    return None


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
    in_order = sorted(constants, key=lambda one: (one.lineno, one.col_offset))
    return [one.value for one in in_order if isinstance(one.value, str)]
