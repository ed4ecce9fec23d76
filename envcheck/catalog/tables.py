"""The tables under rules/tables: hardware, models, profiles and the like."""

from functools import cache
from typing import Any

from envcheck import bundled, toml


@cache
def table(name: str) -> dict[str, Any]:
    return toml.loads((bundled.TABLES / f"{name}.toml").read_text(encoding="utf-8"))
