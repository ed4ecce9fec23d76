"""Commands that end before their author meant them to.

tree-sitter forgives some of these where bash does not, so they are found in the lines themselves.
Each is then mended, so that the rest of the script is judged as it was meant, and one mistake gives
one finding.
"""

import re

from tree_sitter import Node

from envcheck.records.run import Location, ScriptMistake
from envcheck.shell.syntax import parse_shell
from envcheck.shell.values import LINE_END

# A line that can only be more arguments: a flag or a dotted Hydra override, but not a case's pattern.
_ARGUMENTS = re.compile(r"""\s*["']?(?:--[A-Za-z][\w.-]*(?:[\s="'\\]|$)|[+~]{0,2}[A-Za-z_]\w*(?:\.\w+)+=)""")
_SCRIPT = re.compile(r"\s+[\w$][\w${}/.-]*\.py(?:\s|$)")
_LAUNCHER_FLAGS = re.compile(r"(?!.*\.py\b)(?:.*\b(?:launch|torchrun|deepspeed)\s|\s*--[a-z])")
_CASE_PATTERN = re.compile(r"""\s*[^\s()]+(?:\s*\|\s*[^\s()]+)*\s*\)""")
_SPACE_AFTER = re.compile(r"(?<!\\)\\([ \t]+(?:#.*)?)$")
_NOT_A_COMMAND = re.compile(r"(?:^|[\s;])(?:then|do|else|fi|done|in|esac|[{}()]|;;|&&?|\|\|?)\s*$")
# `--model <YOUR_MODEL>` in an example or a bug report is a value that we do not know, and no redirection.
# A lone `...` stands for arguments that were left out.
_PLACEHOLDER = re.compile(r"(?<=[ =:])<[A-Za-z][\w./ -]{0,60}(?<! )>(?=[\s/]|$)|(?<=\s)(?:\.{3,9}|…)(?=\s|$)")
# Not a line of Python or of prose, as in a here-document.
_SHELL_LINE = re.compile(r"(?:^|\s)--[a-z]|\w\.\w+=|\w=<|\w:<|\\$")
# Where a line break is text, or separates an array's elements.
_VERBATIM = ("string", "raw_string", "ansi_c_string", "heredoc_body", "array", "comment")


def mend(text: str, file: str) -> tuple[str, list[ScriptMistake]]:
    """The script as it was meant, on the same lines, and its mistakes."""
    mistakes = []
    if carriage := re.search(r"(?:\\|\A#![^\r\n]*)\r+\n", text):
        mistakes.append(ScriptMistake("crlf", Location(file, text.count("\n", 0, carriage.start()) + 1)))
    text = _without_placeholders(LINE_END.sub("\n", text).replace("\xa0", " "))
    lines = text.split("\n")
    root = parse_shell(text.encode())
    for row, line in enumerate(text.split("\n")):
        space = _SPACE_AFTER.search(line)
        if space and not _is_comment(line) and not _is_verbatim(root, row, line[: space.start()]):
            mistakes.append(ScriptMistake("backslash-space", Location(file, row + 1)))
            lines[row] = line[: space.start(1)]
        above = lines[row - 1]
        indent = line[: len(line) - len(line.lstrip())]
        if (
            not row
            or not _is_more_arguments(line, above)
            or _is_verbatim(root, row, indent, starts_word=True)
        ):
            continue
        if _is_comment(above) or not _without_comment(root, row - 1, above).endswith("\\"):
            mistakes += _join(row, lines, root, file)
        elif not indent and above[-2:-1].strip():
            mistakes.append(ScriptMistake("no-space", Location(file, row)))
            lines[row - 1] = above[:-1] + " \\"
    return "\n".join(lines), mistakes


def _without_placeholders(text: str) -> str:
    lines = text.split("\n")
    return "\n".join(
        _PLACEHOLDER.sub("$(:)", line) if above.endswith("\\") or _SHELL_LINE.search(line) else line
        for above, line in zip(["", *lines], lines, strict=False)
    )


def _is_more_arguments(line: str, above: str) -> bool:
    if _SCRIPT.match(line):
        return bool(_LAUNCHER_FLAGS.match(above)) and not _is_comment(above)
    return bool(_ARGUMENTS.match(line)) and not _CASE_PATTERN.match(line)


def _join(row: int, lines: list[str], root: Node, file: str) -> list[ScriptMistake]:
    """Join a line of arguments to the command above it."""
    above = row - 1
    while above >= 0 and (not lines[above].strip() or _is_comment(lines[above])):
        above -= 1
    if above < 0 or _NOT_A_COMMAND.search(lines[above]):
        return []
    code = _without_comment(root, above, lines[above])
    if code != lines[above] and lines[above].endswith("\\"):
        mistake = ScriptMistake("comment", Location(file, above + 1))
    elif not code.endswith("\\"):
        mistake = ScriptMistake("no-backslash", Location(file, above + 1))
    else:
        mistake = ScriptMistake(
            "comment" if _is_comment(lines[above + 1]) else "blank-line", Location(file, above + 2)
        )
    lines[above:row] = [code.removesuffix("\\") + " \\", *[" \\"] * (row - above - 1)]
    return [mistake]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _node_at(root: Node, row: int, before: str) -> Node | None:
    column = len(before.encode())
    return root.descendant_for_point_range((row, column), (row, column + 1))


def _is_verbatim(root: Node, row: int, before: str, *, starts_word: bool = False) -> bool:
    node = _node_at(root, row, before)
    while node:
        if node.type in _VERBATIM and not (
            starts_word and node.type.endswith("string") and node.start_point[0] == row
        ):
            return True
        node = node.parent
    return False


def _without_comment(root: Node, row: int, line: str) -> str:
    for mark in re.finditer(r"\s#", line):
        node = _node_at(root, row, line[: mark.end() - 1])
        if node and node.type == "comment":
            return line[: mark.start()]
    return line
