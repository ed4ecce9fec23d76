"""The lines as the run printed them, whatever a terminal, a paste or Docker has done to them since."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

_COLOUR = re.compile(
    r"(?:\x1b|\\x1b|\\u001b|\^\[|#033|\u241b)\[[\d;?]*[A-Za-z]|\[\d[\d;]*m(?![\w\]])|"
    r"[\0\ufeff\x1b\u200b-\u200d\u2060]"
)
# Browsers, chat programs and terminals paste these for a space.
_ODD_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u205f\u3000]|&nbsp;")
_INDENT = re.compile(r"^[ \t]*(?=\S)", re.MULTILINE)
# A record of Docker's json-file driver, whose end may be cut off.
_RECORD = re.compile(r'\{(?:"\w+": ?"[^"]*", ?)*"log": ?"([^"\\]*(?:\\(?:u[\da-fA-F]{4}|[^u])[^"\\]*)*)')
_LINK = re.compile(r"\[([^\[\]\n]{1,300})\]\((?:vscode|https?:|file:)[^)\s]{0,999}\)")
# Markdown shows a traceback outside a code block as one line, and that is how it gets copied.
_RUN_TOGETHER = re.compile(r'Traceback \(most recent call last\): +(?:\[rank\d+\]: +)?File "')
_LINE_BREAK = re.compile(
    r"""(?<!\]:)(?<![ |])[ ]+(?=\[rank\d+\]:|File "|Traceback \(|During handling|The above exception"""
    r"|[\w.]{1,80}(?:Error|Exception)(?:\(\w+\))?:)"
)
_LINE_START = re.compile(
    r"""\s*(?:File "|Traceback|\[rank\d|\(\w* ?pid=|\{['"]|[\w.]+(?:Error|Exception)\b)"""
)
_DIGITS = re.compile(r"\d")
_TERMINAL_WIDTHS = range(60, 400)
_WRAPPED_LINES = 3  # how many different lines must fill the width to show that it is a terminal's
_LONGEST_JOINED = 20_000


def printed_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with the number of the line of `text` that it starts on."""
    text = _cleaned(text)
    margin = _margin(text)
    for number, whole in _unwrapped(_records(text), _terminal_width(text)):
        for part in whole[margin:].replace("\t", "    ").split("\r"):
            lines = _LINE_BREAK.split(part) if _RUN_TOGETHER.search(part) else [part]
            yield from ((number, said) for line in lines if (said := line.rstrip()))


def _cleaned(text: str) -> str:
    return _LINK.sub(r"\1", _ODD_SPACE.sub(" ", _COLOUR.sub("", text))).replace("\r\n", "\n")


def _margin(text: str) -> int:
    """How far the whole log is indented, as in a Markdown block."""
    margin = len(text)
    for indent in _INDENT.finditer(text):
        if not (margin := min(margin, len(indent[0]))):
            break
    return margin


def _terminal_width(text: str) -> int | None:
    """Text that is copied out of tmux or screen is broken at the window's edge."""
    width = 0
    full: set[str] = set()
    for line in _split(text):
        if len(line) > width:
            width, full = len(line), set()
        if width >= _TERMINAL_WIDTHS.stop or line.startswith('{"'):
            return None
        if len(line) == width and len(full) < _WRAPPED_LINES and not line.endswith("  "):
            full.add(_DIGITS.sub("", line))
    return width if width in _TERMINAL_WIDTHS and len(full) == _WRAPPED_LINES else None


def _unwrapped(lines: Iterable[tuple[int, str]], width: int | None) -> Iterator[tuple[int, str]]:
    start, joined, was_full = 0, "", False
    for number, line in lines:
        if was_full and len(joined) < _LONGEST_JOINED and not _LINE_START.match(line):
            joined += line
        else:
            yield start, joined
            start, joined = number, line
        was_full = len(line) == width and not line.endswith("   ")
    yield start, joined


def _records(text: str) -> Iterator[tuple[int, str]]:
    """The lines, out of Docker's JSON if they are in it. Docker splits a long one over several records."""
    start, begun = 0, ""
    for number, line in enumerate(_split(text), 1):
        said = _recorded(line)
        if said is None:
            if begun:
                yield start, begun
            yield number, line
            begun = ""
            continue
        start = start if begun else number
        *whole, begun = (begun[-_LONGEST_JOINED:] + said).split("\n")
        yield from ((start, each) for each in whole)
    yield start, begun


def _recorded(line: str) -> str | None:
    if record := _RECORD.match(line):
        with suppress(ValueError):
            said = json.loads(f'"{record[1]}"', strict=False)
            return _cleaned(said.encode(errors="replace").decode())  # JSON can hold half a character
    return None


def _split(text: str) -> Iterator[str]:
    """As str.split, but a log of millions of tiny lines is never a list."""
    start = 0
    while (end := text.find("\n", start)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]
