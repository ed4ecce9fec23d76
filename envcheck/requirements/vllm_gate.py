"""The vLLM releases that a repository's code accepts.

verl and its forks pick an adapter by vLLM's version as they are imported, and raise on any other.
"""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from packaging.version import Version

from envcheck.catalog import index
from envcheck.python_syntax import parse_python
from envcheck.records.installs import RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.spec import read_spec
from envcheck.versions import parse_version

_COMPARISONS: Mapping[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda one, several: one in several,
    ast.NotIn: lambda one, several: one not in several,
}


class _UnknownError(Exception):
    """An expression rests on more than vLLM's version."""


def accepted_vllm(text: str, file: str) -> RequirementLine | None:
    """A constraint to the indexed releases at which this module does not raise. None if it takes them all."""
    if "vllm" not in text or not ("raise" in text or "assert" in text):
        return None
    try:
        body = parse_python(text).body
        releases = [one.version for one in index.releases("vllm")]
        refusals = {version: next(_refusals(body, {}, version), None) for version in releases}
    except (SyntaxError, RecursionError):
        return None
    accepted = [version for version in releases if refusals[version] is None]
    line = next(filter(None, refusals.values()), None)
    if line is None or not accepted:
        return None
    between = releases[releases.index(accepted[0]) : releases.index(accepted[-1])]
    bounds = [f">={accepted[0]}", *(f"!={one}" for one in between if one not in accepted)]
    bounds += [f"<={accepted[-1]}"] if accepted[-1] != releases[-1] else []
    found = read_spec("vllm" + ",".join(bounds), Location(file, line), "constraint")
    if len(accepted) <= 6:
        return replace(found, text=f"vllm {' or '.join(accepted)}")
    return found


def _refusals(
    body: Sequence[ast.stmt], names: dict[str, Any], version: str, tested: bool = False
) -> Iterator[int]:
    """The lines at which it stops, given this version. `tested` once a test of the version has led here."""
    for statement in body:
        try:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    known = dict(names)
                    names.pop(name, None)
                    names[name] = _value(value, known, version)
                case ast.Raise() if tested:
                    yield statement.lineno
                case ast.Assert(test) if not _value(test, names, version):
                    yield statement.lineno
                # Without a vLLM that it accepts, verl needs SGLang instead.
                case ast.If(test, then) if tested and ast.unparse(test) == "not is_sglang_available()":
                    yield from _refusals(then, names, version, tested)
                case ast.If(test, then, otherwise):
                    yield from _refusals(
                        then if _value(test, names, version) else otherwise, names, version, True
                    )
        except _UnknownError:
            continue


def _value(node: ast.expr, names: Mapping[str, Any], version: str) -> Any:
    def of(inner: ast.expr) -> Any:
        return _value(inner, names, version)

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Attribute(ast.Name("vllm"), "__version__"):
            return version
        case ast.List(elements) | ast.Tuple(elements) | ast.Set(elements):
            return list(map(of, elements))
        case ast.UnaryOp(ast.Not(), operand):
            return not of(operand)
        case ast.BoolOp(kind, values):
            return (all if isinstance(kind, ast.And) else any)(map(of, values))
        case ast.Call(function, [argument]):
            return _call(ast.unparse(function).rpartition(".")[2], of(argument), version)
        case ast.Compare(left, comparisons, others):
            values = list(map(of, [left, *others]))
            try:
                return all(
                    _COMPARISONS[type(one)](*values[at : at + 2]) for at, one in enumerate(comparisons)
                )
            except TypeError as error:
                raise _UnknownError from error
    raise _UnknownError


def _call(function: str, argument: object, version: str) -> str | Version:
    if argument == "vllm" and function.endswith("version"):
        return version
    if function in ("parse", "Version") and isinstance(argument, str) and (parsed := parse_version(argument)):
        return parsed
    raise _UnknownError
