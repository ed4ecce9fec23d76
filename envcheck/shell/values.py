"""Text with holes in it, where only running a script would tell what belongs."""

import re
from dataclasses import dataclass
from typing import Any

from envcheck.records.run import GAP, Location, Setting, Via
from envcheck.secrets import holds_secret, is_secret, redact

# Private-use characters mark a hole, so that it travels through concatenation, word splitting and
# `eval` like any other text. Between them is the name of the unset variable that left it, if one did.
_OPEN, _CLOSE = "\ue000", "\ue001"
HOLE = _OPEN + _CLOSE
HOLES = re.compile(rf"{_OPEN}([^{_CLOSE}]*){_CLOSE}")

# Doubling a string in a loop must not fill the memory.
MAX_TEXT = 200_000

# The look-behind keeps a long run of carriage returns from being scanned once for each.
LINE_END = re.compile(r"(?<!\r)\r+\n|\r")

_INTEGER = re.compile(r"[+-]?\d{1,30}(?:_\d+){0,9}")
_FLOAT = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")


@dataclass(frozen=True)
class Word:
    """One argument of a command, after expansion."""

    text: str
    location: Location
    certain: bool = True  # False: added on a branch that may not be taken
    redirection: str = ""  # the >=1.0 of an unquoted name>=1.0, which the program never sees


def hole_for(name: str) -> str:
    """What an unset variable expands to."""
    return _OPEN + name + _CLOSE


# What the script's caller may supply, and need not: any number of arguments, or one value.
ARGUMENTS = hole_for("@")
OPTIONAL = hole_for("?")


def is_known(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    if isinstance(value, list):
        return all(map(is_known, value))
    return not (isinstance(value, str) and _OPEN in value)


def is_blank(value: Any) -> bool:
    """Whether a value is nothing but holes, and so could be anything, or nothing."""
    return isinstance(value, str) and not is_known(value) and not HOLES.sub("", value)


def is_unset(text: str) -> bool:
    """Whether text is empty if the script is run as it stands."""
    return is_blank(text) and HOLE not in text


def shown(text: str) -> str:
    """Text as a report quotes it: on one short line, with its holes marked."""
    line = " ".join(HOLES.sub(GAP, redact(text[:10_000])).split())
    return line if len(line) <= 100 else line[:99] + GAP


def number(text: str) -> int | float | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if len(text) < 100 and _FLOAT.fullmatch(text) else None


def setting(
    name: str, value: Any, at: Location | None, via: Via | None = None, certain: bool = True
) -> Setting:
    """A value with holes is unknown, but keeps its shape: {"": None} is at least not None."""
    value = _without_secrets(name, value)
    return Setting(name, _shape(value), at, known=certain and is_known(value), via=via, certain=certain)


def _without_secrets(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(str(key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(name, item) for item in value]
    # An unset variable's name is no secret, and is needed to say that it is unset.
    written = HOLES.sub("", value) if isinstance(value, str) else ""
    return HOLE if is_secret(name, written) or holds_secret(written) else value


def _shape(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shape(item) for item in value]
    if is_blank(value):
        return None
    return HOLES.sub(GAP, value) if isinstance(value, str) else value
