"""The defaults of vLLM's engine and of its sampling, which a trainer gets wherever it passes no value."""

import ast
import re
from collections.abc import Iterator

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.options.classes import Classes, read_classes
from envcheck.interfaces.options.option import Table, literals

_SOURCES = re.compile(
    r"vllm/(config(/(model|cache|scheduler|load|__init__))?|engine/arg_utils|entrypoints/llm|sampling_params)\.py"
)


def tables(files: PackageFiles) -> Iterator[tuple[str, Table]]:
    classes = read_classes(files, filter(_SOURCES.fullmatch, files.names("vllm")))
    yield "SamplingParams", _table(classes, "SamplingParams")
    # LLM hands the keywords that it does not name on to EngineArgs.
    yield "LLM", _table(classes, "EngineArgs") | _table(classes, "LLM")


def _table(classes: Classes, name: str) -> Table:
    """The public names whose default is a literal, here or in the config class that it is taken from."""
    table: Table = {}
    for key, value in _defaults(classes, name).items():
        if isinstance(value, ast.Attribute) and isinstance(value.value, ast.Name):
            value = _defaults(classes, value.value.id).get(value.attr, value)
        if isinstance(value, ast.Call):  # Field(default=0.9, ...)
            value = next((each.value for each in value.keywords if each.arg == "default"), value)
        if not key.startswith("_") and (option := literals(default=value)):
            table[key] = option
    return table


def _defaults(classes: Classes, name: str) -> dict[str, ast.expr]:
    """Of a class's fields, and of its constructor's parameters."""
    found: dict[str, ast.expr] = {}
    for node in classes[name].body if name in classes else ():
        if isinstance(node, ast.AnnAssign) and node.value:
            found[ast.unparse(node.target)] = node.value
        elif isinstance(node, ast.FunctionDef) and node.name == "__init__":
            given = node.args
            positional = zip(reversed(given.args), reversed(given.defaults), strict=False)
            pairs = (*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True))
            found.update({parameter.arg: value for parameter, value in pairs if value})
    return found
