"""The arguments that a function or a dataclass accepts."""

import ast

from envcheck.interfaces.python.flow import last_name
from envcheck.interfaces.python.record import Signature

Function = ast.FunctionDef | ast.AsyncFunctionDef

# Decorators that pass arguments through as they come. Any other may add or drop some.
_TRANSPARENT = {
    "abstractmethod",
    "cache",
    "classmethod",
    "contextmanager",
    "deprecate_kwarg",
    "inference_mode",
    "lru_cache",
    "no_grad",
    "override",
    "profiling_decorator",
    "staticmethod",
}


def of_function(node: Function, *, method: bool) -> Signature | None:
    """None if a decorator may change it. A method's signature leaves out `self`."""
    decorators = {last_name(decorator) for decorator in node.decorator_list}
    if not decorators <= _TRANSPARENT:
        return None
    spec = node.args
    positional = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
    required = positional[: len(positional) - len(spec.defaults)]
    if method and "staticmethod" not in decorators:
        positional, required = positional[1:], required[1:]
    keyword_only = [argument.arg for argument in spec.kwonlyargs]
    required += [
        name for name, default in zip(keyword_only, spec.kw_defaults, strict=True) if default is None
    ]
    for decorator in node.decorator_list:
        match decorator:
            case ast.Call(ast.Name("deprecate_kwarg"), [ast.Constant(str(old_name)), *_]):
                keyword_only.append(old_name)
    return Signature(positional, keyword_only, required, bool(spec.vararg), bool(spec.kwarg))


def of_fields(node: ast.ClassDef) -> Signature | None:
    """None unless a dataclass or a msgspec Struct. Bases add fields, so only the keywords are known."""
    if "dataclass" not in map(last_name, node.decorator_list) and "Struct" not in map(last_name, node.bases):
        return None
    targets = [statement.target for statement in node.body if isinstance(statement, ast.AnnAssign)]
    return Signature((), list(map(last_name, targets)), (), more_positional=True, more_keywords=False)
