"""The report for a bug tracker or a chat."""

import re
from collections.abc import Iterator

from envcheck.records.findings import Finding, Report
from envcheck.records.plan import FixPlan
from envcheck.report.as_text import parts, summary
from envcheck.report.layout import TextStyle, printable
from envcheck.report.plan import edit_lines, heading, sentences, worth_showing

# An underscore inside a word, as in most option names, starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#!]|(?<![^\W_])_|_(?![^\W_])")
# GitHub links these, and notifies people of them, even when they are escaped.
_LIVE = re.compile(r"@|://|www\.|#\d")


def render_markdown(report: Report, style: TextStyle) -> str:
    blocks = [block for finding in report.findings for block in _finding(finding)]
    blocks += map(_fenced, parts(report, style))
    blocks += map(_escaped, summary(report, style).split("\n"))
    blocks += (block for plan in worth_showing(report.plans) for block in _plan(plan))
    return "\n\n".join(blocks)


def _plan(plan: FixPlan) -> Iterator[str]:
    yield "### Plan"
    yield _escaped(" ".join([heading(plan), *sentences(plan)]))
    if plan.edits:
        yield _fenced("\n".join(map(printable, edit_lines(plan))))
    if plan.command:
        yield _fenced(printable(plan.command))


def _finding(finding: Finding) -> Iterator[str]:
    yield f"### {finding.severity.capitalize()}: {_escaped(finding.title)}"
    where = f" at {_code(str(finding.location))}" if finding.location else ""
    yield f"{_code(finding.id)}{where}. {_escaped(finding.detail)}"
    if finding.excerpt:
        yield _fenced("\n".join(printable(line.expandtabs(4)) for line in finding.excerpt.splitlines()))
    yield "Fix:"
    yield _fenced(printable(finding.fix))
    if finding.sources:
        yield "\n".join(f"- {_source(source)}" for source in finding.sources)


def _source(source: str) -> str:
    return f"<{source}>" if re.fullmatch(r"https?://[!-;=?-~]+", source) else _code(source)


def _escaped(text: str) -> str:
    words = printable(text).split()
    return " ".join(_code(word) if _LIVE.search(word) else _MARKUP.sub(r"\\\g<0>", word) for word in words)


def _code(text: str) -> str:
    ticks = _ticks(text, 1)
    padding = " " if len(ticks) > 1 else ""
    return f"{ticks}{padding}{printable(text)}{padding}{ticks}"


def _fenced(text: str) -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}text\n{text}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    """More than any run inside, which therefore cannot end the code."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])
