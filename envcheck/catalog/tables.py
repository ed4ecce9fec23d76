"""The tables under rules/tables: hardware, models, profiles and the like."""

import functools
from pathlib import Path
from typing import Any

from envcheck import bundled, cache, toml


@functools.cache
def table(name: str) -> dict[str, Any]:
    return toml.loads((bundled.TABLES / f"{name}.toml").read_text(encoding="utf-8"))


def tables_in(folder: Path) -> dict[str, dict[str, Any]]:
    """Each TOML file of a folder, by its stem. Parsing them is slow, so the result is kept between runs."""
    tables: dict[str, dict[str, Any]] | None = cache.load("tables", str(folder))
    if tables is None:
        paths = sorted(folder.glob("*.toml"))
        tables = {path.stem: toml.loads(path.read_text("utf-8")) for path in paths}
        cache.store("tables", str(folder), tables, [folder, *paths])
    return tables
