"""Which of a cell's shell lines run, and what IPython fills into them from Python."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_UNKNOWN: Any = object()
_ANYTHING = "$(:)"  # as unknown to the reader of shell as the Python value is to us
_FILLED = re.compile(r"(?<!\$)\{([\w.\[\]]+)\}|\$\{?(\w+)\}?")
_SERVICES = {"Colab": re.compile(r"COLAB_|google\.colab"), "Kaggle": re.compile(r"KAGGLE_|/kaggle")}


@dataclass
class Surroundings:
    service: str
    gpu: str | None
    names: dict[str, Any] = field(default_factory=dict)  # the variables that earlier cells have set


def guarded(tree: ast.Module, shell: Sequence[str], surroundings: Surroundings) -> list[str]:
    """The shell lines, without those that do not run. One that only may run is put under a condition."""
    kept = [""] * len(shell)
    _Walk(shell, kept, surroundings).run(tree.body, certain=True)
    return kept


@dataclass
class _Walk:
    shell: Sequence[str]
    kept: list[str]
    surroundings: Surroundings

    def run(self, body: Sequence[ast.stmt], *, certain: bool) -> None:
        for statement in body:
            match statement:
                case ast.If(test, then, otherwise):
                    answer = self._value(test)
                    for branch in (
                        (then, otherwise) if answer is _UNKNOWN else (then if answer else otherwise,)
                    ):
                        self.run(branch, certain=certain and answer is not _UNKNOWN)
                case ast.Try(tried, handlers, otherwise, last):
                    self._try(
                        tried, [each for handler in handlers for each in handler.body], otherwise, certain
                    )
                    self.run(last, certain=certain)
                case ast.With(_, inside):
                    self.run(inside, certain=certain)
                case ast.For(_, _, inside) | ast.While(_, inside) | ast.FunctionDef(_, _, inside):
                    self.run(inside, certain=False)
                case ast.Assign([target], source):
                    self._bind(target, self._value(source) if certain else _UNKNOWN)
                case _:
                    self._keep(statement.lineno - 1, certain)

    def _try(
        self, tried: list[ast.stmt], handled: list[ast.stmt], otherwise: list[ast.stmt], certain: bool
    ) -> None:
        """A test of the service is answered. Otherwise the body runs, and a handler fills its gaps."""
        imports = [each for each in tried if isinstance(each, ast.Import | ast.ImportFrom)]
        if any(self._about_the_service(each) is False for each in imports):
            self.run(handled, certain=certain)
            return
        self.run([*tried, *otherwise], certain=certain)
        names = self.surroundings.names
        known = {name: value for name, value in names.items() if value is not _UNKNOWN}
        if not any(self._about_the_service(each) for each in imports):
            self.run(handled, certain=False)
        # `numpy=={installed}`, or else plain `numpy`: both ask for the package.
        for each in handled if certain else ():
            if isinstance(each, ast.Assign) and isinstance(value := self._value(each.value), str):
                self._bind(each.targets[0], value)
        names.update(known)

    def _keep(self, row: int, certain: bool) -> None:
        last = row
        while self.shell[last].rstrip().endswith("\\") and last + 1 < len(self.shell):
            last += 1
        self.kept[row : last + 1] = (_FILLED.sub(self._filled, line) for line in self.shell[row : last + 1])
        if self.kept[row] and not certain:
            self.kept[row] = f"{_ANYTHING} && {self.kept[row]}"

    def _filled(self, match: re.Match[str]) -> str:
        value = self.surroundings.names.get(match[1] or match[2], _UNKNOWN)
        return str(value) if isinstance(value, str | int | float) and "\n" not in str(value) else _ANYTHING

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.surroundings.names[target.id] = value
        elif isinstance(target, ast.Tuple):
            fits = isinstance(value, tuple) and len(value) == len(target.elts)
            for place, each in enumerate(target.elts):
                self._bind(each, value[place] if fits else _UNKNOWN)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.surroundings.names.get(name, _UNKNOWN)
            case ast.Tuple(items):
                return tuple(map(self._value, items))
            case ast.IfExp(test, then, otherwise):
                answer = self._value(test)
                return answer if answer is _UNKNOWN else self._value(then if answer else otherwise)
            case ast.UnaryOp(ast.Not(), operand):
                answer = self._value(operand)
                return answer if answer is _UNKNOWN else not answer
            case ast.BoolOp(operator, operands):
                answers = list(map(self._value, operands))
                deciding = isinstance(operator, ast.Or)
                if any(each is not _UNKNOWN and bool(each) == deciding for each in answers):
                    return deciding
                return _UNKNOWN if _UNKNOWN in answers else not deciding
            case ast.JoinedStr(parts):
                texts = [
                    self._value(each.value if isinstance(each, ast.FormattedValue) else each)
                    for each in parts
                ]
                return _UNKNOWN if _UNKNOWN in texts else "".join(map(str, texts))
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
                answer = self._is_among(left, right)
                return answer if answer is _UNKNOWN else answer == isinstance(operator, ast.In)
            case ast.Call(function) if re.search(r"environ|getenv|exists|find_spec", ast.unparse(function)):
                return self._about_the_service(node)
        return _UNKNOWN

    def _is_among(self, left: ast.expr, right: ast.expr) -> Any:
        gpu, sought = self.surroundings.gpu, self._value(left)
        if gpu and isinstance(sought, str) and re.search(r"nvidia-smi|get_device_name", ast.unparse(right)):
            return sought.split()[-1:] == [] or sought.split()[-1].lower() in gpu.lower()
        return self._about_the_service(left)

    def _about_the_service(self, node: ast.AST) -> Any:
        """Whether the notebook is on the service whose marks the code looks for."""
        text = ast.unparse(node)
        named = next((name for name, marks in _SERVICES.items() if marks.search(text)), None)
        # Kaggle's images are built on Colab's, and keep its variables.
        return _UNKNOWN if named is None else named in (self.surroundings.service, "Colab")
