"""The form of completion that a reward function looks for, from its own patterns and strings."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ..own_files import is_own_file

_parser: Any = re._parser if sys.version_info >= (3, 11) else __import__("sre_parse")  # type: ignore[attr-defined]
_MOST_FORMS = 24
_SAMPLES = "a1 A\n_.-:"


def forms_of(function: Any) -> list[str]:
    """Each has "{}" where the answer goes."""
    patterns, words = [], []
    for value in _constants(function, set()):
        text = value.pattern if isinstance(value, re.Pattern) else value
        if not isinstance(text, str) or len(text) > 300:
            continue
        if isinstance(value, re.Pattern) or re.search(r"\.[*+]|\\[dswS]|\[.+\][*+]", text):
            patterns.append(text)
        elif 1 < len(text.strip()) <= 30:
            words.append(text)
    forms = [form for pattern in patterns for form in matching(pattern)]
    tags = dict.fromkeys(tag for text in (*words, *forms) for tag in re.findall(r"</?([A-Za-z_]+)>", text))
    if tags:
        forms.append("\n".join(f"<{tag}>\n{{}}\n</{tag}>" for tag in tags))
    if words:
        forms += [" ".join(words) + " {}", *(f"{word}{{}}" for word in words if not word.isidentifier())]
    return list(dict.fromkeys(forms))[:_MOST_FORMS]


def matching(pattern: str) -> list[str]:
    """A text that the pattern matches, and the same with the answer's place in each run of characters."""
    try:
        parsed = _parser.parse(pattern)
        return list(dict.fromkeys(_text(parsed, filler) for filler in ("{}", None)))
    except (re.error, RecursionError, StopIteration):
        return []


def _text(parsed: Any, filler: str | None) -> str:
    pieces = []
    for operation, argument in parsed:
        name = str(operation)
        if name == "LITERAL":
            pieces.append(chr(argument))
        elif name in ("ANY", "IN", "NOT_LITERAL"):
            pieces.append(_character(name, argument))
        elif name == "SUBPATTERN":
            pieces.append(_text(argument[3], filler))
        elif name == "BRANCH":
            pieces.append(_text(argument[1][0], filler))
        elif name.endswith("_REPEAT"):
            least, most, inner = argument
            once = _text(inner, filler)
            is_free_text = most > 100 and len(once) == 1 and once.isalnum()
            pieces.append(filler if filler and is_free_text else once * max(least, int(is_free_text)))
    return "".join(pieces)


def _character(name: str, argument: Any) -> str:
    if name != "IN":
        return "b" if argument == ord("a") else "a"
    members = [(str(operation), value) for operation, value in argument]
    own = [
        chr(value if kind == "LITERAL" else value[0])
        for kind, value in members
        if kind in ("LITERAL", "RANGE")
    ]
    negated = members[0][0] == "NEGATE"
    return next(
        sample
        for sample in (*_SAMPLES, *own)
        if any(_holds(*member, sample) for member in members) != negated
    )


def _holds(kind: str, value: Any, character: str) -> bool:
    if kind == "CATEGORY":
        tests = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
        return bool(re.match(tests[str(value).rpartition("_")[2]], character)) != ("NOT" in str(value))
    if kind == "RANGE":
        return bool(value[0] <= ord(character) <= value[1])
    return kind == "LITERAL" and value == ord(character)


def _constants(function: Any, seen: set[int]) -> Iterator[Any]:
    """The constants of the function, of those of the user's that it calls, and the globals that they read."""
    function = inspect.unwrap(getattr(function, "func", function))
    if not inspect.isroutine(function):
        yield from getattr(function, "__dict__", {}).values()
        function = type(function).__call__
    code = getattr(function, "__code__", None)
    if code is None or id(code) in seen:
        return
    seen.add(id(code))
    codes = [code]
    for inner in codes:
        codes += [value for value in inner.co_consts if isinstance(value, CodeType)]
        yield from (value for value in inner.co_consts if value != function.__doc__)
    named = [function.__globals__.get(name) for inner in codes for name in inner.co_names]
    for value in (
        *named,
        *inspect.getclosurevars(function).nonlocals.values(),
        *(function.__defaults__ or ()),
    ):
        if inspect.isfunction(value) and is_own_file(value.__code__.co_filename):
            yield from _constants(value, seen)
        elif isinstance(value, (list, tuple)):
            yield from value[:20]
        else:
            yield value
