"""Work out an expression's symbolic value, and note the reads and calls that it makes on the way."""

import ast
import sys
from collections.abc import Iterable, Mapping

from envcheck.interfaces.python import expressions as ex
from envcheck.interfaces.python.expressions import RUNTIME, UNDECIDED
from envcheck.interfaces.python.record import Arguments, Expression, Step, top
from envcheck.interfaces.python.scope import COVERED, SCRIPTS, is_feature

_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "==",
    ast.IsNot: "!=",
}
_INTROSPECTION = ("hasattr", "getattr", "dir", "vars", "callable", "issubclass")
_RELATIVE = ("self", "super")
_IN_SOME_PYTHONS = ("annotationlib", "cgi", "compression", "distutils", "imghdr", "imp", "pipes", "tomllib")


class Frame:
    """The variables and steps of one body. Steps under a guard of False are not kept."""

    def __init__(self, outer: Mapping[str, Expression]) -> None:
        self.outer = outer
        self.names: dict[str, Expression] = {}
        self.steps: dict[Step, None] = {}
        self.assigned_to_self: set[str] = set()
        self.protected = False  # inside a `try` that would swallow the failure

    def take(self, step: Step) -> None:
        if not self.protected and ex.can_hold(step.guard):
            self.steps[step] = None

    def bind(self, target: ast.expr, value: Expression) -> None:
        match target:
            case ast.Name(name):
                self.names[name] = ex.bounded(value)
            case ast.Tuple(parts) | ast.List(parts):
                for position, part in enumerate(parts):
                    self.bind(part, ex.derived(("item", value, position), value))
            case ast.Starred(rest):
                self.bind(rest, RUNTIME)
            case ast.Attribute(ast.Name("self"), attribute):
                self.assigned_to_self.add(attribute)

    def value(self, node: ast.AST | None, guard: Expression) -> Expression:
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return constant if isinstance(constant, str | int | None) else UNDECIDED
            case ast.Name() | ast.Attribute():
                found = self._named(node, guard)
                if (target := ex.reference(found)) and isinstance(node, ast.Attribute):
                    self._use(Step("read", target, guard))
                return _as_operand(found)
            case ast.Call():
                return self._call(node, guard)
            case ast.BoolOp(word, operands):
                return self._short_circuit(isinstance(word, ast.And), operands, guard)
            case ast.UnaryOp(ast.Not(), operand):
                return ex.negation(self.value(operand, guard))
            case ast.IfExp(test, then, otherwise):
                holds = self.value(test, guard)
                first = self.value(then, ex.all_of(guard, holds))
                return ex.choice(holds, first, self.value(otherwise, ex.all_of(guard, ex.negation(holds))))
            case ast.Compare(
                ast.Name("model_type") | ast.Attribute(_, "model_type"), [ast.Eq() | ast.In()], [types]
            ) if listed := strings(types):
                return "model", *listed
            case ast.Compare(left, signs, rights):
                operands = [self.value(operand, guard) for operand in (left, *rights)]
                return ex.all_of(*map(_comparison, signs, operands, operands[1:]))
            case ast.Tuple(items):
                parts = [self.value(item, guard) for item in items]
                return RUNTIME if RUNTIME in parts else ("tuple", *parts)
            case ast.Subscript(whole, ast.Constant(int(position))):
                container = self.value(whole, guard)
                return ex.derived(("item", container, position), container)
            case ast.NamedExpr(target, source):
                found = self.value(source, guard)
                self.bind(target, found)
                return found
            case ast.Lambda() | ast.GeneratorExp() | ast.ListComp() | ast.SetComp() | ast.DictComp():
                return RUNTIME
        return self._unread(ast.iter_child_nodes(node), guard)

    def _unread(self, nodes: Iterable[ast.AST], guard: Expression) -> Expression:
        """The value of something that is not modelled, whose parts are still run."""
        parts = [self.value(node, guard) for node in nodes if isinstance(node, ast.expr)]
        return RUNTIME if all(ex.operator(part) in (None, *ex.OF_THE_RUN) for part in parts) else UNDECIDED

    def _named(self, node: ast.expr, guard: Expression) -> Expression:
        match node:
            case ast.Name("args") if self.names.get("self") == ("ref", "self:"):
                return "ref", "self:.args"  # as every Hugging Face trainer has it
            case ast.Name(name):
                return self.names[name] if name in self.names else self.outer.get(name, UNDECIDED)
            case ast.Attribute(ast.Call(ast.Name("super"), []), attribute):
                return "ref", f"super:.{attribute}"
            case ast.Attribute(owner, attribute):
                found = self._named(owner, guard)
                if target := ex.reference(found):
                    return "ref", f"{target}.{attribute}"
                return ex.derived(("attr", found, attribute), found)
        return self.value(node, guard)

    def _call(self, node: ast.Call, guard: Expression) -> Expression:
        function = self._named(node.func, guard)
        values = tuple(self.value(argument, guard) for argument in node.args)
        pairs = tuple((keyword.arg, self.value(keyword.value, guard)) for keyword in node.keywords)
        operands = (*values, *(value for _, value in pairs))
        target = ex.reference(function)
        if target is None:
            builtin = node.func.id if isinstance(node.func, ast.Name) and function == UNDECIDED else None
            if builtin in ("bool", "str") and values:
                return values[0]
            if builtin in _INTROSPECTION:
                return UNDECIDED
            return ex.derived(UNDECIDED, *(values[:1] if builtin else [function]))
        plain = sum(not isinstance(argument, ast.Starred) for argument in node.args)
        keywords = tuple(name for name, _ in pairs if name)
        whole = plain == len(values) and len(keywords) == len(pairs)
        self._use(Step("call", target, guard, Arguments(plain, keywords, whole)))
        if top(target) in _RELATIVE:
            return RUNTIME
        if top(target) == "inspect" or not whole:
            return UNDECIDED
        return ex.derived(("call", target, values, pairs), *operands)

    def _short_circuit(self, needs_all: bool, operands: list[ast.expr], guard: Expression) -> Expression:
        parts = []
        for operand in operands:
            parts.append(self.value(operand, guard))
            guard = ex.all_of(guard, parts[-1] if needs_all else ex.negation(parts[-1]))
        return ex.all_of(*parts) if needs_all else ex.any_of(*parts)

    def _use(self, step: Step) -> None:
        if top(step.target) in (*COVERED, *_RELATIVE, SCRIPTS):
            self.take(step)


def strings(node: ast.AST | None) -> list[str]:
    found = ast.walk(node) if node else ()
    return [each.value for each in found if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def is_standard(module: str) -> bool:
    """Whether any Python that a stack may run on has it, which need not be the one that runs this."""
    return module in sys.stdlib_module_names or module in _IN_SOME_PYTHONS


def _as_operand(found: Expression) -> Expression:
    """An attribute of the object in use has a value only at run time."""
    target = ex.reference(found)
    if target is None or top(target) not in _RELATIVE:
        return found
    variable = target.rpartition(".")[2]
    return ("feature", variable) if is_feature(variable) else RUNTIME


def _comparison(sign: ast.cmpop, left: Expression, right: Expression) -> Expression:
    word = _COMPARISONS.get(type(sign))
    if ex.operator(left) == "feature" and right is None and word in ("==", "!="):
        return left if word == "!=" else ex.negation(left)
    return ex.derived(("compare", word, left, right) if word else UNDECIDED, left, right)
