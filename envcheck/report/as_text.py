"""The report for people. It reads the same without colour."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from envcheck.records.findings import SEVERITIES, Change, Finding, Report, Stage, Unchecked
from envcheck.report.layout import INDENT, TextStyle, headed, printable, wrapped
from envcheck.report.lock import lock_lines
from envcheck.report.memory import memory_lines
from envcheck.report.plan import plan_lines, worth_showing
from envcheck.report.reading import reading_lines
from envcheck.report.rehearsal import rehearsal_summary, stand_in_lines


def render_text(report: Report, style: TextStyle) -> str:
    findings = ["\n".join(_finding(finding, style)) for finding in report.findings]
    plans = ["\n".join(plan_lines(plan, style)) for plan in worth_showing(report.plans)]
    return "\n\n".join([*findings, *parts(report, style), summary(report, style), *plans])


def parts(report: Report, style: TextStyle) -> list[str]:
    """What a report holds beside its findings, as blocks of lines."""
    blocks: list[Iterable[str]] = []
    if report.lock:
        blocks.append(lock_lines(report.lock, style))
    if report.memory:
        blocks.append(map(printable, memory_lines(report.memory, style.width)))
    if report.changes:
        blocks.append(_changes(report.changes))
    if report.stages:
        blocks.append(line for stage in report.stages for line in _stage(stage, style))
    if report.stand_ins:
        blocks.append(stand_in_lines(report.stand_ins, style))
    if style.verbose and report.unchecked:
        blocks.append(_unchecked(report.unchecked, style))
    if report.reading and (report.reading.read_as or report.reading.unread):
        blocks.append(reading_lines(report.reading, style))
    return ["\n".join(block) for block in blocks]


def _finding(finding: Finding, style: TextStyle) -> Iterator[str]:
    yield from headed(finding.severity, f"{finding.title}  [{finding.id}]", style)
    if finding.location:
        yield f"{INDENT}at {printable(str(finding.location))}"
    for line in (finding.excerpt or "").splitlines():
        yield f"{INDENT}| {printable(line.expandtabs(4))}"
    yield from wrapped(finding.detail, style)
    yield f"{INDENT}fix: {printable(finding.fix)}"  # never wrapped, so that it can be pasted
    for source in finding.sources if style.verbose else finding.sources[:1]:
        yield INDENT + printable(source)


def _stage(stage: Stage, style: TextStyle) -> Iterator[str]:
    yield from headed(stage.status, stage.name, style)
    for paragraph in stage.detail.splitlines():
        yield from wrapped(paragraph, style)


def _unchecked(unchecked: Sequence[Unchecked], style: TextStyle) -> Iterator[str]:
    by_need = defaultdict(list)
    for item in unchecked:
        by_need[item.needs, item.how].append(item.id)
    for (needs, how), ids in by_need.items():
        yield from headed("unknown", f"{needs} ({how})", style)
        yield from wrapped(", ".join(ids), style)


def _changes(changes: Sequence[Change]) -> Iterator[str]:
    width = min(32, max(len(change.name) for change in changes))
    for change in changes:
        label = "suspect" if change.suspect else "changed"
        yield printable(f"{label:{len(INDENT)}}{change.name:{width}}  {change.before} -> {change.after}")


def summary(report: Report, style: TextStyle) -> str:
    if report.stand_ins is not None:
        return rehearsal_summary(report)
    if report.stages is not None:
        return _stages_summary(report.stages)
    if report.memory and report.memory.models:
        return f"{_counted(len(report.memory.models), 'model')}. Name one for its phases and for advice."
    counts = Counter(finding.severity for finding in report.findings)
    found = ", ".join(_counted(counts[severity], severity) for severity in SEVERITIES if counts[severity])
    if report.changes is not None:
        changed = _counted(len(report.changes), "change") if report.changes else "No change"
        line = f"{changed}. Only the second has {found}." if found else f"{changed}, and no new finding."
        if report.unchecked:
            line += f" {_counted(len(report.unchecked), 'package')} could not be compared."
        return line
    in_part = report.reading and report.reading.unread
    nothing = "Nothing found in what could be read" if in_part else "Nothing found"
    line = (found or nothing) + (f" on {_counted(report.nodes, 'node')}." if report.nodes else ".")
    if report.passed:
        line += f" {_counted(report.passed, 'check')} passed."
    if waiting := len({item.id for item in report.unchecked}):
        hint = "" if style.verbose else " (--verbose shows them)"
        line += f" {_counted(waiting, 'check')} lacked facts and did not run{hint}."
    return line


def _stages_summary(stages: Sequence[Stage]) -> str:
    by_status = defaultdict(list)
    for stage in stages:
        by_status[stage.status].append(stage.name)
    outcome = " ".join(f"{status.capitalize()}: {', '.join(names)}." for status, names in by_status.items())
    # A stage that was skipped, or ran on the CPU, ends its detail with what only a GPU would have shown.
    gaps = dict.fromkeys(gap for one in stages for gap in re.findall(r"Not proven: (.+?)\.$", one.detail))
    return f"{outcome}\nNot proven: {printable('; '.join(gaps))}." if gaps else outcome


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
