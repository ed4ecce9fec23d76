"""A Hydra config composed from its defaults lists, without Hydra, which takes seconds to start.

https://hydra.cc/docs/advanced/defaults_list/
"""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.options.option import Table

# YAML 1.1 reads 1e-6 as a string; OmegaConf reads a number.
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+")
_GLOBAL = re.compile(rb"^#\s*@package _global_", re.MULTILINE)


def compose(
    files: PackageFiles, folder: str, name: str, choices: Mapping[str, str] | None = None
) -> Table | None:
    """Every leaf by its dotted key, with `${...}` left as it is. None if the files do not compose."""
    try:
        leaves = list(_leaves(files, folder, name, "", dict(choices or {})))
    except (OSError, yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return None
    tree: dict[str, Any] = {}
    for key, value in leaves:
        *parents, last = key.split(".")
        node = tree
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                node[parent] = {}
            node = node[parent]
        if not (value == {} and isinstance(node.get(last), dict)):
            node[last] = value
    # Hydra leaves a date as text, where PyYAML does not.
    return {key: {"default": json.loads(json.dumps(value, default=str))} for key, value in _flatten(tree, "")}


def _leaves(
    files: PackageFiles, folder: str, name: str, package: str, choices: dict[str, str]
) -> Iterator[tuple[str, Any]]:
    """In the order of merging: a later value replaces an earlier one."""
    source = files.read(posixpath.normpath(f"{folder}/{name}.yaml"))
    content = yaml.load(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    if _GLOBAL.search(source):
        package = ""
    defaults = [
        item if isinstance(item, str) else next(iter(item.items())) for item in content.pop("defaults", [])
    ]
    for item in defaults:
        if isinstance(item, tuple) and item[0].startswith("override "):
            choices.setdefault(item[0].split()[1], item[1])
    for item in defaults if "_self_" in defaults else [*defaults, "_self_"]:
        if item == "_self_":
            yield from _flatten(content, package)
        elif isinstance(item, str):
            path, _, target = item.partition("@")
            yield from _leaves(files, folder, path, _join(package, target), choices)
        elif not item[0].startswith("override ") and item[1] is not None:
            group, _, target = item[0].partition("@")
            chosen = item[1] if target else choices.setdefault(group, item[1])
            chosen = re.sub(r"\$\{(\w+)\}", lambda found: choices[found[1]], chosen)
            yield from _leaves(files, f"{folder}/{group}", chosen, _join(package, target or group), choices)


def _flatten(content: Mapping[str, Any], package: str) -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, _join(package, key))
        else:
            number = isinstance(value, str) and _EXPONENT.fullmatch(value)
            yield _join(package, key), float(value) if number else value


def _join(package: str, key: str) -> str:
    return f"{package}.{key}".strip(".")
