"""From a word as it is written to the arguments that it gives: quotes, parameters and splitting.

https://www.gnu.org/software/bash/manual/html_node/Shell-Expansions.html
"""

import glob
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from envcheck.records.run import Location
from envcheck.shell.arithmetic import calculate
from envcheck.shell.values import (
    ARGUMENTS,
    HOLE,
    MAX_TEXT,
    OPTIONAL,
    Word,
    is_blank,
    is_known,
    is_unset,
)
from envcheck.shell.variables import Variables

_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]")
_PARAMETER = re.compile(
    r"(#?)([A-Za-z_]\w*|\d+|[@*#?$!])(?:\[([^]]*)\])?(:?[-=?+]|##?|%%?|//?|,,|\^\^|:|$)(.*)", re.S
)
_PLAIN = re.compile(r"""[^\\'"$`]+""")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.""")
_CLOSERS = {"(": ")", "{": "}", '"': '"', "`": "`"}
# What opens a nested part, by the closer that is awaited.
_OPENERS_BEFORE = {'"': "`", ")": '"`(', "}": '"`', "`": '"`'}
_MAX_PATTERN_TEXT = 1_000
# How scripts find their own folder.
_DIRNAME = re.compile(r"\$\(\s*dirname (?:-- )?(.*)\)")
_FULL_PATH = re.compile(
    r"\$\(\s*(?:(?:realpath|readlink -f) (.*)"
    r"|(?:cd (?:-- )?(.*?)(?: *[&2]?> */dev/null| 2>&1)* *(?:&&|;) *)?pwd(?: -P)?\s*)\)"
)


@dataclass(frozen=True)
class _Piece:
    text: str
    splits: bool = False  # it came from an unquoted expansion
    element: Word | None = None  # of an array: after the first, each starts a new argument
    first: bool = True


def expand(raw: str, at: Location, variables: Variables) -> list[Word]:
    words: list[Word] = []
    is_open = False
    for piece in _pieces(_without_home(raw), at, variables):
        is_open = is_open and piece.first
        for index, part in enumerate(re.split(r"[ \t\n]+", piece.text) if piece.splits else [piece.text]):
            is_open = is_open and index == 0
            if is_open:
                words[-1] = replace(words[-1], text=words[-1].text + part)
            elif part or not piece.splits:
                words.append(replace(piece.element, text=part) if piece.element else Word(part, at))
                is_open = True
    return words


def expand_text(raw: str, at: Location, variables: Variables, *, document: bool = False) -> str:
    """Without splitting, as for an assignment. In a here-`document`, quotes are plain text."""
    pieces = _pieces(
        raw if document else _without_home(raw), at, variables, quoted=document, document=document
    )
    text = ""
    for piece in pieces:
        doubtful = piece.element and not piece.element.certain
        text += ("" if piece.first else " ") + (HOLE if doubtful else piece.text)
        if len(text) > MAX_TEXT:
            return HOLE
    return text


def expand_pattern(raw: str, at: Location, variables: Variables) -> str:
    """As a glob. Wildcards count only outside quotes."""
    text = expand_text(raw, at, variables)
    return text if re.search(r"[*?[$]", _QUOTED.sub("", raw)) else glob.escape(text)


def matches(text: str, pattern: str) -> bool | None:
    if not (is_known(text) and is_known(pattern)):
        return True if pattern == "*" else None
    return fnmatchcase(text, pattern)


def _without_home(raw: str) -> str:
    return HOLE + raw[1:] if raw == "~" or raw.startswith("~/") else raw


def _pieces(
    raw: str, at: Location, variables: Variables, quoted: bool = False, document: bool = False
) -> Iterator[_Piece]:
    index = 0
    while index < len(raw):
        character, following = raw[index], raw[index + 1 : index + 2]
        end = index + 1
        if plain := _PLAIN.match(raw, index):
            end = plain.end()
            yield _Piece(plain[0])
        elif character == "\\":
            end += 1
            if following != "\n":
                escapes = not quoted or following in ("$`\\" if document else '$`\\"')
                yield _Piece(following if escapes else character + following)
        elif character == "'" and not quoted:
            end = raw.find("'", end) + 1 or len(raw) + 1
            yield _Piece(raw[index + 1 : end - 1])
        elif character == '"' and not document:
            end = _end_of(raw, index)
            inner = raw[index + 1 : end - 1]
            yield from _pieces(inner, at, variables, quoted=True) if inner else [_Piece("")]
        elif character == "`" or raw.startswith("$(", index):
            end = _end_of(raw, index + 1 if character == "$" else index)
            yield _Piece(_substitution(raw[index:end], at, variables))
        elif raw.startswith("${", index):
            end = _end_of(raw, index + 1)
            yield from _parameter(raw[index + 2 : end - 1], at, variables, quoted)
        elif character == "$" and (name := _NAME.match(raw, end)):
            end = name.end()
            yield from _parameter(name[0], at, variables, quoted)
        elif raw.startswith("$'", index) and not quoted:
            closing = re.compile(r"(?:\\.|[^'\\])*'?", re.S).match(raw, index + 2)
            end = closing.end() if closing else len(raw)
            yield _Piece(HOLE if "\\" in raw[index:end] else raw[index + 2 : end - 1])
        else:
            yield _Piece(character)
        index = end


def _end_of(raw: str, start: int) -> int:
    """The index after the quote or bracket that closes the one at `start`."""
    expected = [_CLOSERS[raw[start]]]
    index = start + 1
    while expected and index < len(raw):
        character = raw[index]
        if character == "\\":
            index += 1
        elif character == expected[-1]:
            expected.pop()
        elif character == "'" and '"' not in expected:
            index = max(raw.find("'", index + 1), index)
        elif raw.startswith(("$(", "${"), index):
            index += 1
            expected.append(_CLOSERS[raw[index]])
        elif character in _OPENERS_BEFORE[expected[-1]]:
            expected.append(_CLOSERS[character])
        index += 1
    return index + 1 if expected else index  # as if a missing closer stood at the end


def _substitution(raw: str, at: Location, variables: Variables) -> str:
    if raw.startswith("$((") and raw.endswith("))"):
        return calculate(expand_text(raw[3:-2], at, variables), variables.text)
    if "PWD" not in variables.table or len(raw) > _MAX_PATTERN_TEXT:  # the working directory is not followed
        return HOLE
    if found := _DIRNAME.fullmatch(raw):
        path = posixpath.normpath(expand_text(found[1], at, variables))
        return (posixpath.dirname(path) or ".") if is_known(path) else HOLE
    if found := _FULL_PATH.fullmatch(raw):
        path = posixpath.join(variables.text("PWD"), expand_text(found[1] or found[2] or ".", at, variables))
        return posixpath.normpath(path) if is_known(path) else HOLE
    return HOLE


def _parameter(body: str, at: Location, variables: Variables, quoted: bool) -> Iterator[_Piece]:
    match = _PARAMETER.fullmatch(body)
    if not match:
        yield _Piece(HOLE)
        return
    length, name, subscript, operator, operand = match.groups()
    many = name in ("@", "*") or subscript in ("@", "*")
    words = _elements(name, subscript, at, variables)
    text = " ".join(word.text if word.certain else HOLE for word in words)
    if length:
        known = all(word.certain and not is_blank(word.text) for word in words) if many else is_known(text)
        yield _Piece(str(len(words) if many else len(text)) if known else HOLE)
        return
    if operator.lstrip(":") in ("-", "=", "+"):
        missing = not words or is_unset(text) or (operator[0] == ":" and not text)
        if is_blank(text) and not missing:
            yield _Piece(HOLE)
            return
        if operator.endswith("=") and missing:
            variables.assign(name, expand_text(operand, at, variables), at)
        if missing != operator.endswith("+"):
            yield from _operand(operand, at, variables, quoted)
            return
        if missing:
            words, text = [], ""
    elif name == "@" and operator == ":" and operand.isdecimal() and int(operand[:9]):
        skipped = words[: int(operand[:9]) - 1]
        words = [word for word in skipped if word.text in (HOLE, ARGUMENTS)] + words[len(skipped) :]
    elif operator and not operator.endswith("?"):
        text, many = HOLE if many else _edited(text, operator, operand, at, variables), False
    if many and (not quoted or "*" not in (name, subscript)):
        for index, word in enumerate(words):
            yield _Piece(word.text, splits=not quoted, element=word, first=index == 0)
    else:
        yield _Piece(text, splits=not quoted)


def _operand(raw: str, at: Location, variables: Variables, quoted: bool) -> Iterator[_Piece]:
    if not raw:
        yield _Piece("", splits=not quoted)
    elif quoted or re.search("""['"\\\\]""", raw):
        yield from _pieces(raw, at, variables, quoted)
    else:
        yield _Piece(expand_text(raw, at, variables), splits=True)


def _elements(name: str, subscript: str | None, at: Location, variables: Variables) -> list[Word]:
    if name in ("@", "*", "#") or (name.isdigit() and name != "0"):
        arguments = list(variables.table["@"].words) if "@" in variables.table else [Word(ARGUMENTS, at)]
        if name in ("@", "*"):
            return arguments
        if name == "#":
            counted = all(word.certain and word.text not in (HOLE, ARGUMENTS) for word in arguments)
            return [Word(str(len(arguments)) if counted else HOLE, at)]
        return _element(arguments, int(name[:9]) - 1, at)
    if name == "BASH_SOURCE" and "0" in variables.table:
        return [Word(posixpath.abspath(at.file), at)]
    if name not in variables.table:
        return [Word(HOLE if name == "0" else variables.text(name), at)]
    words = list(variables.table[name].words)
    if subscript in ("@", "*"):
        return words
    index = calculate(expand_text(subscript, at, variables), variables.text) if subscript else "0"
    return _element(words, int(index), at) if index.isdigit() else [Word(HOLE, at)]


def _element(words: list[Word], index: int, at: Location) -> list[Word]:
    """A word that is unknown may stand for any number of elements, and so hides those after it."""
    for word in words[: index + 1]:
        if word.text in (HOLE, ARGUMENTS) or not word.certain:
            return [Word(OPTIONAL if word.text == ARGUMENTS and word.certain else HOLE, at)]
    return words[index : index + 1]


def _edited(text: str, operator: str, operand: str, at: Location, variables: Variables) -> str:
    if not is_known(text) or len(text) > _MAX_PATTERN_TEXT:
        return HOLE
    if operator in (",,", "^^"):
        return text.lower() if operator == ",," else text.upper()
    if operator == ":":
        bounds = [calculate(expand_text(part, at, variables), variables.text) for part in operand.split(":")]
        if len(bounds) > 2 or not all(bound.isdigit() for bound in bounds):
            return HOLE
        return text[int(bounds[0]) :][: int(bounds[1]) if bounds[1:] else None]
    if operator in ("/", "//"):
        old, new = [
            expand_text(part, at, variables) for part in [*re.split(r"(?<!\\)/", operand, maxsplit=1), ""][:2]
        ]
        if not old or not is_known(old) or re.search(r"[*?[]|^[#%]", old):
            return HOLE
        return text.replace(old, new, 1 if operator == "/" else -1) if len(new) < _MAX_PATTERN_TEXT else HOLE
    pattern = expand_text(operand, at, variables)
    if not is_known(pattern):
        return HOLE
    sizes = range(len(text), -1, -1) if len(operator) == 2 else range(len(text) + 1)
    for size in sizes:
        cut = size if operator[0] == "#" else len(text) - size
        removed, kept = (text[:cut], text[cut:]) if operator[0] == "#" else (text[cut:], text[:cut])
        if fnmatchcase(removed, pattern):
            return kept
    return text
