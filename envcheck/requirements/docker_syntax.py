"""A Dockerfile as instructions, with their flags, continued lines and here-documents."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from envcheck.records.run import Location

_HEAD = re.compile(r"\s*(\w+)((?:(?:\s|\\\n)+--(?:[^\s\\]|\\(?!\n))+)*)(?:\s|\\\n)*")
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+""")
_OPENS_A_DOCUMENT = re.compile(r"""\d*<<(-?)(["']?)([\w.-]+)\2""")


@dataclass(frozen=True)
class HereDocument:
    name: str
    text: str
    location: Location
    quoted: bool  # its name is in quotes, so variables in it are left alone


@dataclass(frozen=True)
class Instruction:
    verb: str
    flags: tuple[str, ...]
    text: str  # what follows the flags, on the lines that it has in the file
    location: Location  # where `text` starts
    documents: tuple[HereDocument, ...]

    @property
    def words(self) -> list[str]:
        """With their quotes, and not expanded."""
        return _words(self.text)

    @property
    def json_words(self) -> list[str]:
        """The words of the exec form, `RUN ["pip", "install"]`. Empty for any other form."""
        try:
            words = json.loads(self.text.replace("\\\n", ""))
        except ValueError:
            return []
        return list(map(str, words)) if isinstance(words, list) else []

    def script(self) -> tuple[str, Location]:
        """What RUN gives to the shell. A here-document with no command is itself the script."""
        if self.documents and len(self.words) == 1:
            return self.documents[0].text, self.documents[0].location
        bodies = "".join(f"{document.text}{document.name}\n" for document in self.documents)
        return f"{self.text}\n{bodies}", self.location


def instructions(text: str, file: str) -> Iterator[Instruction]:
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if _is_skipped(line):
            continue
        whole = _continued(line, lines)
        if head := _HEAD.match(whole):
            verb, rest = head[1].upper(), whole[head.end() :]
            at = Location(file, number + head[0].count("\n"))
            documents = _documents(rest, at, lines) if verb in ("RUN", "COPY", "ADD") else ()
            yield Instruction(verb, tuple(_words(head[2])), rest, at, tuple(documents))


def _continued(first: str, lines: Iterator[tuple[int, str]]) -> str:
    """Unlike bash, Docker continues past comments, blank lines and spaces after the backslash."""
    parts = [first.rstrip()]
    while parts[-1].endswith("\\") and (following := next(lines, None)):
        parts.append(" \\" if _is_skipped(following[1]) else following[1].rstrip())
    return "\n".join(parts).removesuffix("\\")


def _documents(text: str, at: Location, lines: Iterator[tuple[int, str]]) -> Iterator[HereDocument]:
    number = (at.line or 1) + text.count("\n") + 1
    for opener in filter(None, map(_OPENS_A_DOCUMENT.fullmatch, _words(text))):
        strips_tabs, quote, name = opener.groups()
        following = (line.lstrip("\t") if strips_tabs else line for _, line in lines)
        body = list(takewhile(name.__ne__, following))
        yield HereDocument(
            name, "".join(f"{line}\n" for line in body), Location(at.file, number), bool(quote)
        )
        number += len(body) + 1


def _words(text: str) -> list[str]:
    return _WORD.findall(text.replace("\\\n", ""))


def _is_skipped(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")
