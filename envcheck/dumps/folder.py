"""A folder with one snapshot or listing for each node, named after it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from envcheck.dumps import read_listing
from envcheck.dumps.snapshot import find_snapshot
from envcheck.errors import InputError
from envcheck.records.facts import Facts, Package
from envcheck.text import read_named_file

MAX_NODES = 20_000


def read_folder(folder: Path) -> dict[str, Facts | str]:
    """Each node's facts, or why its file holds none: a node that died leaves an empty or cut-off file."""
    try:
        files = sorted(path for path in folder.iterdir() if not (path.name.startswith(".") or path.is_dir()))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    if len(files) > MAX_NODES:
        raise InputError(f"{folder} holds more than {MAX_NODES} files")
    names = [path.name.removesuffix(".json") for path in files]
    names = names if len(set(names)) == len(names) else [path.name for path in files]
    nodes: dict[str, Facts | str] = {}
    # A cluster's nodes mostly hold the same packages, and one copy of them keeps the memory flat.
    package_sets: list[Mapping[str, Package]] = []
    for name, path in zip(names, files, strict=True):
        node = _node(path)
        if isinstance(node, Facts):
            packages = next((seen for seen in package_sets if seen == node.packages), None)
            if packages is None:
                package_sets.append(node.packages)
            else:
                node = replace(node, packages=packages)
        nodes[name] = node
    if not any(isinstance(node, Facts) for node in nodes.values()):
        first = f" ({names[0]}: {nodes[names[0]]})" if names else ""
        raise InputError(f"{folder} holds no snapshot{first}")
    return nodes


def _node(path: Path) -> Facts | str:
    try:
        text = read_named_file(path)
        if not text.strip():
            return "its file is empty"
        return find_snapshot(text, "its file") or read_listing(text, "its file")
    except InputError as error:
        return str(error).partition(";")[0]
