"""The part of a text report that says how the launch files were read."""

from collections.abc import Iterator

from envcheck.records.run import RunReading
from envcheck.report.layout import INDENT, TextStyle, headed, printable


def reading_lines(reading: RunReading, style: TextStyle) -> Iterator[str]:
    yield from map(printable, reading.read_as)
    for part in reading.unread:
        yield from headed("unread", f"{part.location}: {part.what}", style)
    if reading.rehearse:
        yield f"{INDENT}To check these by running them: {printable(reading.rehearse)}"
