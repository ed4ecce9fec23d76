"""The TOML files under rules/ that are not rules: hardware, models, frameworks and the like.

Parsing TOML is slow, so what is parsed is kept between runs.
"""

import functools
from pathlib import Path
from typing import Any

from envcheck import bundled, cache


@functools.cache
def table(name: str) -> dict[str, Any]:
    """One file of rules/tables."""
    path = bundled.TABLES / f"{name}.toml"
    parsed: dict[str, Any] | None = cache.load("tables", str(path))
    if parsed is None:
        parsed = _parse(path)
        cache.store("tables", str(path), parsed, [path])
    return parsed


def tables_in(folder: Path) -> dict[str, dict[str, Any]]:
    """Each file of a folder, by its stem."""
    tables: dict[str, dict[str, Any]] | None = cache.load("tables", str(folder))
    if tables is None:
        paths = sorted(folder.glob("*.toml"))
        tables = {path.stem: _parse(path) for path in paths}
        cache.store("tables", str(folder), tables, [folder, *paths])
    return tables


def _parse(path: Path) -> dict[str, Any]:
    from envcheck import toml  # a warm run never needs it

    return toml.loads(path.read_text("utf-8"))
