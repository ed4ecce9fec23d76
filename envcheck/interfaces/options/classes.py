"""The fields of dataclasses such as GRPOConfig, read from their source."""

import ast
from collections.abc import Iterable, Iterator, Mapping

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.options.option import MANDATORY, Option, Table, literals, parse

Classes = Mapping[str, ast.ClassDef]


def read_classes(files: PackageFiles, names: Iterable[str]) -> Classes:
    return {
        node.name: node
        for name in names
        for node in parse(files, name).body
        if isinstance(node, ast.ClassDef)
    }


def fields(classes: Classes, name: str) -> Table | None:
    """Own and inherited fields, less those of transformers' TrainingArguments, which is versioned apart.

    None if the class or another of its bases is out of sight, since any name may then be a field.
    """
    if name not in classes:
        return None
    others = {key: value for key, value in classes.items() if key != name}
    table: Table = {}
    for base in map(ast.unparse, reversed(classes[name].bases)):
        inherited = fields(others, base)
        if inherited is None and not base.endswith(("TrainingArguments", "Mapping")):
            return None
        table |= inherited or {}
    return table | dict(_own_fields(classes, classes[name]))


def _own_fields(classes: Classes, definition: ast.ClassDef) -> Iterator[tuple[str, Option]]:
    for node in definition.body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, _declared(node.value) | _typed(classes, node.annotation)


def _declared(value: ast.expr | None) -> Option:
    if value is None:
        return {"default": MANDATORY}
    if not (isinstance(value, ast.Call) and ast.unparse(value.func).endswith("field")):
        return literals(default=value)
    keywords = {keyword.arg: keyword.value for keyword in value.keywords}
    if not keywords.keys() & {"default", "default_factory", "init"}:
        return {"default": MANDATORY}
    return literals(default=keywords.get("default"), choices=_item(keywords.get("metadata"), "choices"))


def _item(table: ast.expr | None, key: str) -> ast.expr | None:
    pairs = zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else ()
    return next(
        (value for name, value in pairs if isinstance(name, ast.Constant) and name.value == key), None
    )


def _typed(classes: Classes, annotation: ast.expr) -> Option:
    """The values that `Literal["a", "b"]` or `SchedulerType | str` allows."""
    for node in ast.walk(annotation):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value).lower() == "list":
            return {}
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "Literal":
            return literals(choices=node.slice) if isinstance(node.slice, ast.Tuple) else {}
        if isinstance(node, ast.Name) and (enum := classes.get(node.id)) and _is_enum(enum):
            values = [line.value for line in enum.body if isinstance(line, ast.Assign)]
            return literals(members=ast.List(values))
    return {}


def _is_enum(definition: ast.ClassDef) -> bool:
    return any(ast.unparse(base).endswith("Enum") for base in definition.bases)
