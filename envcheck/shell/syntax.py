"""Bash's syntax tree, from tree-sitter, and the places where it differs from bash's own."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from envcheck.records.run import Location

_TRICKY = re.compile(
    rb"""\$\{(?:[^{}\n"']|"[^{}\n"]*"|'[^{}\n']*')*\}|\$(?=\w)|(?<=\s)`#[^`\n"']*`|(?<!\\)\\ """
)
_MAX_NESTED_PARAMETERS = 4
# A range of versions, where bash sees a redirection.
_RANGE = re.compile(rb"(?:[ \t]*[<>]=[ \t]*|[<>](?=\d))[^\s;&|)\\]+")


@dataclass(frozen=True)
class ScriptTree:
    file: str
    text: bytes
    first_line: int = 1  # in the file; more than 1 for the text that `eval` runs

    def text_of(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte].decode(errors="replace")

    def at(self, node: Node) -> Location:
        return Location(self.file, node.start_point[0] + self.first_line)

    def words(self, nodes: Iterable[Node]) -> Iterator[tuple[str, Location]]:
        """Each word as it is written. Bash joins what only a backslash and a newline separate."""
        spans: list[tuple[Node, Node]] = []
        for node in nodes:
            if spans and not self._between(spans[-1][1], node):
                spans[-1] = (spans[-1][0], node)
            else:
                spans.append((node, node))
        for first, last in spans:
            yield self.text[first.start_byte : last.end_byte].decode(errors="replace"), self.at(first)

    def range_after(self, node: Node) -> str:
        """The `>=1.0` that follows `name` in an unquoted `name>=1.0`."""
        found = _RANGE.match(self.text, node.end_byte)
        return found[0].decode(errors="replace").strip() if found else ""

    def commands(self, parts: Iterable[Node]) -> list[list[Node]]:
        """A command's parts by line: tree-sitter takes a line of assignments for the next one's prefix."""
        lines: list[list[Node]] = []
        for part in parts:
            if not lines or b"\n" in self._between(lines[-1][-1], part):
                lines.append([])
            lines[-1].append(part)
        return lines

    def _between(self, left: Node, right: Node) -> bytes:
        return self.text[left.end_byte : right.start_byte].replace(b"\\\n", b"")


def parse_shell(text: bytes) -> Node:
    """tree-sitter trips on a=$b/$c/$d, so parameters, `# notes` and escaped spaces are blanked out."""
    for _ in range(_MAX_NESTED_PARAMETERS):
        text = _TRICKY.sub(lambda match: b"_" * len(match[0]), text)
    return _parser().parse(text).root_node


def first_error(node: Node) -> Node:
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node


def leaves_of_test(node: Node) -> Iterator[Node]:
    """A test's words and operators. tree-sitter's precedence is C's, so its grouping is of no use."""
    for child in node.children:
        if child.type.endswith("_expression"):
            yield from leaves_of_test(child)
        else:
            yield child


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))
