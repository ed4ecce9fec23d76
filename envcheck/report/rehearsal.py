"""The part of a text report about a rehearsal."""

from collections.abc import Iterator, Sequence

from envcheck.records.findings import Report
from envcheck.report.layout import TextStyle, printable, wrapped


def stand_in_lines(stand_ins: Sequence[str], style: TextStyle) -> Iterator[str]:
    yield "Replaced or made small, and so not proven:"
    for text in stand_ins:
        yield from wrapped(text, style)


def rehearsal_summary(report: Report) -> str:
    stages = report.stages or ()
    passed = ", ".join(stage.name for stage in stages if stage.status == "passed") or "no stage"
    if report.undecided:
        outcome = f"Undecided. Before it stopped, the rehearsal passed {passed}."
    elif report.fails():
        outcome = f"The run has a fault. It passed {passed}."
    else:
        outcome = "The run was rehearsed to its end."
    return f"{outcome}\nThe whole log: {printable(report.log)}" if report.log else outcome
