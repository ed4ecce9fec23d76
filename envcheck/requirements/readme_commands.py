"""The shell commands of a README, by the section that they stand in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_COMMAND = re.compile(
    r"(\w+=\S* +)*(sudo +)?(pip[\d.]* |python[\d.]* (-m (pip|venv|uv) |setup\.py )|uv (pip|sync|add|venv)\b"
    r"|(poetry|pdm) install|(conda|(micro)?mamba) |git (clone|checkout|-C) |(cd|export|source) "
    r"|((ba)?sh +|\./)\S*(setup|install|env|build|require|dep)\S*\.sh\b)",
    re.IGNORECASE,
)
_PROMPT = re.compile(r"^\s*(>\s*)*([-*+]\s+|\d+[.)]\s+)?(\([\w.-]+\)\s*)?(\$\s+|[!%])?")
_HEADING = re.compile(r"(#{1,6})\s*(\S.*)|\s*<h([1-6])[^>]*>(.*)")
_UNDERLINE = re.compile(r"([=~^-])\1{3,}\s*")
# What introduces commands that stand in place of others, or that are for another kind of machine.
_INSTEAD = re.compile(
    r"\W*(or\b|alternative|otherwise|(option|method) ?[2-9b-d]\b"
    r"|(for|on|if you (are on|use|are using)) (amd|rocm|npu|ascend|mac|windows|cpu|tpu))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ReadmeCommand:
    text: str
    line: int
    headings: tuple[tuple[int, str], ...]  # from the outermost in, each with its line
    in_prose: bool = False  # between backticks in a sentence
    instead: bool = False  # offered in place of another


def commands_in(text: str) -> Iterator[ReadmeCommand]:
    """Of Markdown or reStructuredText. A command counts wherever it starts a line, in a fence or not."""
    lines = re.sub(r"<!--.*?(-->|\Z)", lambda one: "\n" * one[0].count("\n"), text, flags=re.S).split("\n")
    headings: dict[int, tuple[int, str]] = {}
    fenced = instead = False
    skipped_to = 0
    for number, line in enumerate(lines, 1):
        bare = _PROMPT.sub("", line).rstrip()
        if number <= skipped_to:
            continue
        if bare.startswith(("```", "~~~")) and bare.count("```") < 2 and not _UNDERLINE.fullmatch(bare):
            instead, fenced = instead and not fenced, not fenced
        elif not fenced and (heading := _heading(line, lines[number : number + 1])):
            headings = {depth: one for depth, one in headings.items() if depth < heading[0]}
            headings[heading[0]] = number, heading[1]
            instead = False
        elif _COMMAND.match(bare) and (fenced or not bare.endswith(":")):
            whole, skipped_to = [bare], number
            while whole[-1].endswith("\\") and skipped_to < len(lines):
                whole.append(lines[skipped_to].rstrip())
                skipped_to += 1
            yield ReadmeCommand("\n".join(whole), number, tuple(headings.values()), instead=instead)
        elif fenced:
            instead = bool(_INSTEAD.match(bare)) if bare.startswith("#") else instead
        elif bare:
            instead = bool(_INSTEAD.match(bare))
            for code in re.findall(r"`+ *([^`]+)`", line):
                if _COMMAND.match(code):
                    yield ReadmeCommand(code, number, tuple(headings.values()), True, instead)


def _heading(line: str, following: list[str]) -> tuple[int, str] | None:
    if found := _HEADING.fullmatch(line):
        return (len(found[1]), found[2]) if found[1] else (int(found[3]), found[4])
    underline = _UNDERLINE.fullmatch(following[0]) if following and line[:1].isalnum() else None
    return ("=-~^".index(underline[1]) + 1, line) if underline else None
