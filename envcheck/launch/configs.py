"""A YAML or JSON file as dotted keys, each with its line."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

from envcheck.errors import InputError
from envcheck.records.run import Location, Setting
from envcheck.shell.values import HOLE, is_known, number, setting

if TYPE_CHECKING:
    import yaml

# Counted as aliases are expanded, which is what a YAML bomb inflates.
MAX_NODES = 50_000


def read_config(text: str, name: str) -> dict[str, Setting]:
    from envcheck.yaml_syntax import parse_yaml  # PyYAML is slow to import

    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON allows tabs and YAML does not
    root = parse_yaml(text, name, expected="YAML or JSON")
    if root is None or not _is(root, "mapping"):
        raise InputError(f"{name} holds no keys")
    try:
        return {leaf.name: leaf for leaf in _leaves(root, "", name, count())}
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply") from error


def flatten(table: Setting) -> dict[str, Setting]:
    """The dotted keys of a config that was given as a dict."""
    keys: dict[str, Setting] = {}
    for key, value in table.value.items():
        item = replace(table, name=str(key), value=value, known=table.known or value is not None)
        if isinstance(value, dict) and value:
            keys |= {
                f"{key}.{name}": replace(leaf, name=f"{key}.{name}") for name, leaf in flatten(item).items()
            }
        else:
            keys[str(key)] = item
    return keys


def top_level(keys: Mapping[str, Setting]) -> dict[str, Setting]:
    """The reverse of `flatten`, for a recipe, whose nested keys are the value of one option."""
    options: dict[str, Setting] = {}
    for key, leaf in keys.items():
        name, dot, rest = key.partition(".")
        if dot:
            earlier = options.get(name)
            table = (
                earlier if earlier and earlier is not keys.get(name) else replace(leaf, name=name, value={})
            )
            table.value[rest] = leaf.value
            leaf = replace(table, known=table.known and leaf.known)
        options[name] = leaf
    return options


def _leaves(node: "yaml.Node", prefix: str, file: str, seen: Iterator[int]) -> Iterator[Setting]:
    # Merged keys come first, so that the mapping's own replace them.
    for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
        _count(seen, file)
        if key.value == "<<":
            for merged in reversed(value.value) if _is(value, "sequence") else [value]:
                if _is(merged, "mapping"):
                    yield from _leaves(merged, prefix, file, seen)
        elif not _is(key, "scalar"):
            continue
        elif _is(value, "mapping") and value.value:
            yield from _leaves(value, f"{prefix}{key.value}.", file, seen)
        else:
            at = Location(file, key.start_mark.line + 1)
            yield setting(prefix + key.value, _value(value, file, seen), at, "file")


def _value(node: "yaml.Node", file: str, seen: Iterator[int]) -> Any:
    _count(seen, file)
    if _is(node, "sequence"):
        return [_value(item, file, seen) for item in node.value]
    if _is(node, "mapping"):
        return {key.value: _value(item, file, seen) for key, item in node.value if _is(key, "scalar")}
    if node.tag.endswith(":null"):
        return None
    if node.tag.endswith(":bool"):
        return node.value.lower() in ("true", "yes", "on")
    if "${" in node.value or not is_known(node.value):
        return HOLE  # OmegaConf's interpolation
    # Not by tag: PyYAML calls 1e-6 a string, which JSON and argparse do not.
    parsed = None if getattr(node, "style", None) else number(node.value)
    return node.value if parsed is None else parsed


def _is(node: "yaml.Node", kind: str) -> bool:
    return getattr(node, "id", None) == kind


def _count(seen: Iterator[int], file: str) -> None:
    if next(seen) > MAX_NODES:
        raise InputError(f"{file} expands to more than {MAX_NODES:,} values")
