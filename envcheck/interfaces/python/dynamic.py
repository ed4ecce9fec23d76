"""Names that a module offers without binding them: lazy tables, `__getattr__` and `globals()`."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from envcheck.interfaces.python.evaluation import strings
from envcheck.interfaces.python.flow import imported, is_type_checking

# Each pattern starts with plain text, which `re` finds fifty times as fast as an alternative.
# Anything may be found in a module that does one of these.
_WRITES_ITSELF = (
    re.compile(r"""globals\(\)(\.update|\.setdefault|\[[^\]\n"']+\] *= |[,)])"""),
    re.compile(r"""locals\(\)(\.update|\[.*\] *= )"""),
    re.compile(r"exec\((?<![\w.]exec\()"),
    re.compile(r"sys\.modules\[__name__\](?!(\.__class__)? = _Lazy\w*Module)"),
)
_LISTED_LOOP = re.compile(r"for (\w+) in (\[[^\]]*\]):\s+(?:try:\s+)?globals\(\)\[\1\] =")
_REGISTERS = re.compile(r"sys\.(meta_path|modules(\[(?!__name__\]).*\] = |\.setdefault|\.update))")
_GLOBAL = re.compile(r"global (?<=  global )([\w, ]+)")
_QUOTED = re.compile(r"""["'](\w+)["']""")


def lazy_names(tree: ast.Module, source: str, package: str) -> dict[str, str | None]:
    """For each lazy name, the reference that it loads; None where that depends on optional packages."""
    table = dict(_import_structure(tree.body, package, always=True))
    if table or "__getattr__" not in source:
        return table
    # Such modules repeat their lazy names as plain imports, for type checkers.
    return {
        name: bound
        for block in tree.body
        if isinstance(block, ast.If) and is_type_checking(block.test)
        for node in block.body
        if isinstance(node, ast.ImportFrom)
        for _, name, bound in imported(node, package)
    }


def unbound_names(source: str) -> set[str] | None:
    """What else the module may offer or rebind as it runs; None if that could be any name."""
    names = {name.strip() for line in _GLOBAL.findall(source) for name in line.split(",")}
    if "globals()[" in source:
        names.update(name for _, listed in _LISTED_LOOP.findall(source) for name in _QUOTED.findall(listed))
        source = _LISTED_LOOP.sub("", source)
    writes = (match for pattern in _WRITES_ITSELF for match in pattern.finditer(source))
    return names if all(_in_comment_line(source, match.start()) for match in writes) else None


def _in_comment_line(source: str, position: int) -> bool:
    return source[source.rfind("\n", 0, position) + 1 : position].lstrip().startswith("#")


def served_names(tree: ast.Module, source: str) -> set[str] | None:
    """What the module's `__getattr__` may answer; None if it takes its names from elsewhere."""
    function = _module_getattr(tree)
    if function is None:
        if re.search(r"\n__getattr__, [\w, ]+ = _attach\(", source):  # huggingface_hub's table
            return set(_QUOTED.findall(source))
        return None if re.search(r"\n__getattr__\b.* = ", source) else set()
    tables = {node.id for statement in tree.body for node in _assigned(statement) if _is_literal(statement)}
    tables |= {
        node.id for statement in tree.body for node in _assigned(statement) if _inverts(statement, tables)
    }
    return set(_QUOTED.findall(source)) if _only_listed(function.body, tables) else None


def registered_modules(source: str) -> list[str]:
    """The submodules that it may serve without a file: any that it names in a string."""
    if not _REGISTERS.search(source):
        return []
    return sorted(set(re.findall(r"""["'.]([a-z_0-9]+)["']""", source)))


def _import_structure(
    body: Sequence[ast.stmt], package: str, always: bool
) -> Iterator[tuple[str, str | None]]:
    """Hugging Face's table of submodule -> names, with what later statements add to it."""
    for statement in body:
        if isinstance(statement, ast.Try | ast.If):
            first = statement.body[0]
            with_torch = isinstance(first, ast.If) and ast.unparse(first.test) == "not is_torch_available()"
            at_run_time = isinstance(statement, ast.If) and is_type_checking(statement.test)
            yield from _import_structure(statement.orelse, package, always and (with_torch or at_run_time))
            yield from _import_structure(
                statement.body if isinstance(statement, ast.If) else (), package, False
            )
        for key, names in _entries(statement):
            for module in strings(key):
                yield from (
                    (name, f"{package}.{module}:{name}" if always else None) for name in strings(names)
                )


def _entries(statement: ast.stmt) -> Iterable[tuple[ast.expr | None, ast.expr | None]]:
    match statement:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value) | ast.AugAssign(target, _, value):
            pass
        case ast.Expr(ast.Call(ast.Attribute(target, "extend" | "append"), [value])):
            pass
        case _:
            return ()
    match target, value:
        case ast.Name("_import_structure"), ast.Dict(keys, values):
            return zip(keys, values, strict=True)
        case ast.Subscript(ast.Name("_import_structure"), key), _:
            return [(key, value)]
    return ()


def _module_getattr(tree: ast.Module) -> ast.FunctionDef | None:
    nested = (
        node for block in tree.body if isinstance(block, ast.If) for node in (*block.body, *block.orelse)
    )
    functions = (node for node in (*tree.body, *nested) if isinstance(node, ast.FunctionDef))
    return next((node for node in functions if node.name == "__getattr__"), None)


def _assigned(statement: ast.stmt) -> list[ast.Name]:
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    return [target for target in targets if isinstance(target, ast.Name)]


def _is_literal(statement: ast.stmt) -> bool:
    return isinstance(getattr(statement, "value", None), ast.Dict | ast.Set | ast.List | ast.Tuple)


def _inverts(statement: ast.stmt, tables: set[str]) -> bool:
    """As in `{name: module for module, names in TABLE.items() for name in names}`."""
    match getattr(statement, "value", None):
        case ast.DictComp(
            ast.Name(), _, [ast.comprehension(_, ast.Call(ast.Attribute(ast.Name(table)))), *_]
        ):
            return table in tables
    return False


def _is_test_of_the_name(test: ast.expr, tables: set[str]) -> bool:
    match test:
        case ast.Compare(_, [ast.Eq() | ast.In()], [ast.Constant() | ast.Tuple() | ast.List() | ast.Set()]):
            return True
        case ast.Compare(_, [ast.Eq() | ast.In()], [ast.Name(table)]):
            return table in tables
        case ast.BoolOp(ast.And(), parts):
            return any(_is_test_of_the_name(part, tables) for part in parts)
        case ast.NamedExpr(_, ast.Call(ast.Attribute(ast.Name(table), "get"), [_])):
            return table in tables
    return False


def _only_listed(body: Sequence[ast.stmt], tables: set[str]) -> bool:
    """Whether each `return` is under a test of the name against strings in this file."""
    for statement in body:
        match statement:
            case ast.If(test, _, otherwise) if _is_test_of_the_name(test, tables):
                if not _only_listed(otherwise, tables):
                    return False
            case _ if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                return False
    return True
