"""accelerate's default config, as `trl env`, `transformers env` and `accelerate env` print it."""

import re
from collections.abc import Sequence
from itertools import takewhile

from envcheck.secrets import is_secret

_HEADING = re.compile(r"- Accelerate (?:default )?config:\s*(.*)")
_ENTRY = re.compile(r"- ([a-z_0-9]+): (.*)")
_NESTED = re.compile(r"'(\w+)': ('[^']*'|\w+)")
# The address of the main machine and the paths of other files stay out.
_HARMLESS = re.compile(r"'?([\w,]{1,40})'?")
_PRIVATE = re.compile(r"_ip$|host|_name$")


def read(lines: Sequence[str]) -> dict[str, object]:
    start = next(((at, found) for at, line in enumerate(lines) if (found := _HEADING.fullmatch(line))), None)
    if start is None:
        return {}
    at, heading = start
    # transformers puts the first entry on the heading's line.
    entries = takewhile(bool, map(_ENTRY.fullmatch, filter(None, [heading[1], *lines[at + 1 :]])))
    config: dict[str, object] = {}
    for key, text in (entry.groups() for entry in entries if entry):
        nested = [(f"{key}.{inner}", value) for inner, value in _NESTED.findall(text)]
        for name, value in nested or [(key, text)]:
            if name.endswith("_file"):  # it holds settings that we cannot see
                return {}
            if (word := _HARMLESS.fullmatch(value)) and not (
                _PRIVATE.search(name) or is_secret(name, word[1])
            ):
                config[name] = _typed(word[1])
    return config if "distributed_type" in config else {}


def _typed(word: str) -> object:
    return int(word) if word.isdecimal() else {"True": True, "False": False, "None": None}.get(word, word)
