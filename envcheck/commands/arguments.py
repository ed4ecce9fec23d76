"""The kinds of argument that several commands take."""

import os
from collections.abc import Iterable

StrPath = str | os.PathLike[str]


def silent(_: str) -> None:
    """The default for a command's `progress`."""


def listed(values: Iterable[StrPath]) -> list[str]:
    """A caller of the API may pass one where a list is meant."""
    return [os.fspath(one) for one in ([values] if isinstance(values, str | os.PathLike) else values)]
