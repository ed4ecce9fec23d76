"""What sets one row apart from others, whatever its words."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

_MEDIA_FILE = re.compile(r"[^\n]{1,500}\.(?:png|jpe?g|webp|gif|bmp|mp4|mkv|avi|mov|webm|wav|mp3|flac)", re.I)
_DEPTH = 4


def traits(row: Any) -> set[str]:
    """Clauses such as "answer is None"."""
    if not isinstance(row, Mapping):
        return {f"the row is a {type(row).__name__}"}
    found = {trait for name, value in row.items() for trait in _traits(str(name), value, _DEPTH)}
    return found | {f"the columns are {', '.join(sorted(map(str, row)))}"}


def _traits(path: str, value: Any, depth: int) -> Iterator[str]:
    if value is None:
        yield f"{path} is None"
    elif isinstance(value, str):
        yield f"{path} is {_kind_of_text(path, value)}"
    elif isinstance(value, Mapping) and depth:
        for name, part in value.items():
            yield from _traits(f"{path}.{name}", part, depth - 1)
    elif isinstance(value, (list, tuple)) and depth:
        yield f"{path} has {('no items', 'one item', 'several items')[min(len(value), 2)]}"
        if value and isinstance(value[-1], Mapping) and "role" in value[-1]:
            yield f"{path} ends with a message from {value[-1]['role']}"
        for part in value[:20]:
            yield from _traits(f"{path}[]", part, depth - 1)
    elif hasattr(value, "getbands"):
        yield f"{path} is an image in mode {value.mode}"
        if min(value.size) < 28 or max(value.size) > 200 * min(value.size):  # Qwen's processors refuse these
            yield f"{path} is a very small or thin image"
    else:
        yield f"{path} is of type {type(value).__name__}"


def _kind_of_text(path: str, text: str) -> str:
    if path.endswith((".role", ".type")):
        return repr(text[:20])
    if _MEDIA_FILE.fullmatch(text):
        return "a file" if os.path.exists(text) else "a file that is missing"  # noqa: PTH110 - never raises
    if placeholders := len(re.findall(r"<(?:image|video|audio)>|<\|(?:image|video)_pad\|>", text)):
        return f"text with {placeholders} media placeholders"
    return "text" if text.strip() else "empty"
