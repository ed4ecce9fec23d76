"""verl's config, which is Hydra's, or a tree of dataclasses in EasyR1."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any


def setting(config: Any, *paths: str) -> Any:
    """The value at the first of these dotted paths that has one."""
    for path in paths:
        value = config
        for name in path.split("."):
            value = getattr(value, name, None)
        if value is not None:
            return value
    return None


def leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, Any, str, Any]]:
    """Each setting's dotted path, the table that holds it, its name and its value."""
    is_hydra = not dataclasses.is_dataclass(config)
    for name, value in list(config.items_ex(resolve=False) if is_hydra else vars(config).items()):
        if dataclasses.is_dataclass(value) or hasattr(value, "items_ex"):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", config, name, value


def engine_name(config: Any) -> str:
    return str(setting(config, "actor_rollout_ref.rollout.name", "worker.rollout.name"))
