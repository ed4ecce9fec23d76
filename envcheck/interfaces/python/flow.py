"""The statements of one body, followed in order, each under the condition on which it runs."""

import ast
from collections.abc import Mapping, Sequence

from envcheck.interfaces.python import expressions as ex
from envcheck.interfaces.python.evaluation import Frame, is_standard
from envcheck.interfaces.python.expressions import RUNTIME, UNDECIDED
from envcheck.interfaces.python.record import Expression, Step, top
from envcheck.interfaces.python.scope import COVERED

Defining = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_SWALLOWING = {
    "ImportError",
    "ModuleNotFoundError",
    "AttributeError",
    "TypeError",
    "Exception",
    "BaseException",
}
_METADATA = ("importlib:.metadata.", "importlib.metadata:", "importlib:metadata.", "importlib_metadata:")


class Flow(Frame):
    def __init__(self, package: str, outer: Mapping[str, Expression], prefix: str | None = None) -> None:
        """Relative imports start from `package`. What the body defines is named `prefix` + its name."""
        super().__init__(outer)
        self.package, self.prefix = package, prefix
        self.defined: list[tuple[Defining, list[Expression]]] = []  # with the values of a class's bases
        self.stars: list[str] = []
        self.returns: list[tuple[Expression, Expression]] = []

    def run(self, body: Sequence[ast.stmt], guard: Expression = True) -> Expression:
        """Returns the condition on which the end of `body` is reached.

        `raise` is ignored: a run that reaches one fails anyway.
        """
        for statement in body:
            guard = self._statement(statement, guard)
        return guard

    def result(self) -> Expression:
        found = None
        for guard, value in reversed(self.returns):
            found = ex.choice(guard, value, found)
        return found

    def _statement(self, node: ast.stmt, guard: Expression) -> Expression:
        match node:
            case ast.Import() | ast.ImportFrom():
                self._import(node, guard)
            case ast.Assign(targets, source):
                found = self.value(source, guard)
                for target in targets:
                    self.bind(target, found)
            case ast.AnnAssign(target, _, source):
                self.bind(target, self.value(source, guard) if source else UNDECIDED)
            case ast.AugAssign(target, _, source):
                self.bind(target, ex.derived(UNDECIDED, self.value(target, guard), self.value(source, guard)))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node, guard)
            case ast.If(test, body, otherwise):
                return self._branches(self._test(test, guard), body, otherwise, guard)
            case ast.For(target, source, body) | ast.AsyncFor(target, source, body):
                self.value(source, guard)
                self.bind(target, RUNTIME)
                self.run(body, guard)
                self._branches(RUNTIME, node.orelse, [], guard)
            case ast.While(test, body):
                self.run(body, ex.all_of(guard, self.value(test, guard)))
            case ast.With() | ast.AsyncWith():
                return self._with(node, guard)
            case ast.Try():
                return self._try(node, guard)
            case ast.Match(_, cases):
                for case in cases:
                    self._branches(RUNTIME, case.body, [], guard)
            case ast.Return(source):
                self.returns.append((guard, self.value(source, guard)))
                return False
            case ast.Break() | ast.Continue():
                return False
            case ast.Expr(source):
                self.value(source, guard)
        return guard

    def _test(self, node: ast.expr, guard: Expression) -> Expression:
        return False if is_type_checking(node) else self.value(node, guard)

    def _branches(
        self, test: Expression, then: Sequence[ast.stmt], otherwise: Sequence[ast.stmt], guard: Expression
    ) -> Expression:
        before = dict(self.names)
        starts = ex.all_of(guard, test), ex.all_of(guard, ex.negation(test))
        first_end = self.run(then, starts[0])
        first, self.names = self.names, before
        ends = first_end, self.run(otherwise, starts[1])
        self._merge(test, first)
        return guard if ends == starts else ex.any_of(*ends)

    def _merge(self, test: Expression, first: Mapping[str, Expression]) -> None:
        """A name that only one branch binds is taken to be used only where it is bound."""
        for name, value in first.items():
            other = self.names.setdefault(name, value)
            if other is not value:
                self.names[name] = ex.choice(test, value, other)

    def _with(self, node: ast.With | ast.AsyncWith, guard: Expression) -> Expression:
        protected = self.protected
        for item in node.items:
            self.value(item.context_expr, guard)
            if item.optional_vars:
                self.bind(item.optional_vars, RUNTIME)
            if isinstance(item.context_expr, ast.Call) and last_name(item.context_expr.func) == "suppress":
                self.protected = True
        guard = self.run(node.body, guard)
        self.protected = protected
        return guard

    def _try(self, node: ast.Try, guard: Expression) -> Expression:
        handlers = [handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise)]
        caught = {name for handler in handlers for name in _caught(handler)}
        if caught <= {"InvalidVersion"}:
            return self.run([*node.body, *node.orelse, *node.finalbody], guard)
        protected, before = self.protected, dict(self.names)
        succeeds = self._success(node.body)
        starts = ex.all_of(guard, succeeds), ex.all_of(guard, ex.negation(succeeds))
        self.protected = protected or bool(caught & _SWALLOWING)
        first_end = self.run(node.body, starts[0])
        self.protected = protected
        first_end = self.run(node.orelse, first_end)
        first, self.names = self.names, before
        ends = first_end, self.run(handlers[0].body, starts[1])
        for handler in handlers[1:]:
            self._branches(UNDECIDED, handler.body, [], guard)
        self._merge(succeeds, first)
        return self.run(node.finalbody, guard if ends == starts else ex.any_of(*ends))

    def _success(self, body: Sequence[ast.stmt]) -> Expression:
        """The condition on which a `try` body raises nothing."""
        trial = Flow(self.package, {**self.outer, **self.names})
        parts: list[Expression] = []
        for node in body:
            match node:
                case ast.Import() | ast.ImportFrom():
                    parts += [("imports", target) for target, _, _ in imported(node, self.package)]
                case ast.If(test, [ast.Raise()], []):
                    parts.append(ex.negation(trial.value(test, False)))
                case ast.Assign(_, source) | ast.Return(source) | ast.Expr(source):
                    parts.append(_survives(trial.value(source, False)))
                case _:
                    parts.append(UNDECIDED)
            if isinstance(node, ast.Import | ast.ImportFrom | ast.Assign):
                trial.run([node], False)
        return ex.all_of(*parts)

    def _import(self, node: ast.Import | ast.ImportFrom, guard: Expression) -> None:
        for target, name, bound in imported(node, self.package):
            if name != "*":
                self.names[name] = ("ref", bound)
            elif guard is not False:  # one that is only for type checkers may name no module at all
                self.stars.append(target.rstrip(":"))
            package = top(target)
            if not is_standard(package):
                self.take(Step("import", target if package in COVERED else f"{package}:", guard))

    def _define(self, node: Defining, guard: Expression) -> None:
        for decorator in node.decorator_list:
            self.value(decorator, guard)
        bases = [self.value(base, guard) for base in node.bases] if isinstance(node, ast.ClassDef) else []
        self.defined.append((node, bases))
        self.names[node.name] = RUNTIME if self.prefix is None else ("ref", self.prefix + node.name)


def imported(node: ast.Import | ast.ImportFrom, package: str) -> list[tuple[str, str, str]]:
    """For each item: the reference that is imported, the variable, and the reference that it holds."""
    items = []
    if isinstance(node, ast.Import):
        for item in node.names:
            held = item.name if item.asname else top(item.name)  # `import a.b` binds a
            items.append((f"{item.name}:", item.asname or held, f"{held}:"))
        return items
    parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
    module = ".".join(filter(None, [*parents, node.module]))
    for item in node.names:
        target = f"{module}:{item.name.strip('*')}"
        items.append((target, item.asname or item.name, target))
    return items


def is_type_checking(test: ast.expr) -> bool:
    return last_name(test) == "TYPE_CHECKING"


def last_name(node: ast.expr) -> str:
    """`b` of `a.b`, of `b`, and of a call to either."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _caught(handler: ast.ExceptHandler) -> list[str]:
    if handler.type is None:
        return ["BaseException"]
    return list(map(last_name, handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]))


def _survives(value: Expression) -> Expression:
    """Whether working out this value raises nothing."""
    if ex.operator(value) is None:
        return True
    if value[0] == "call" and value[1].endswith("find_spec") and value[2] and "." not in str(value[2][0]):
        return True
    if value[0] == "call" and value[1].startswith(_METADATA) and value[2]:
        return "call", "importlib.util:find_spec", value[2][:1], ()
    return UNDECIDED
