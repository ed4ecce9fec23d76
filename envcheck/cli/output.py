"""Results go to stdout, progress to stderr."""

import io
import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from envcheck.records.findings import Report
from envcheck.report import TextStyle, render
from envcheck.report.as_json import render_json_error
from envcheck.report.layout import printable
from envcheck.secrets import redact


def finish(report: Report, form: str, *, strict: bool = False, verbose: bool = False) -> NoReturn:
    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = min(100, shutil.get_terminal_size((100, 24)).columns)
    show(render(report, form, TextStyle(width, colour, verbose)))
    if form == "github" and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        # GitHub keeps only ten annotations of a kind, and a job's summary has room for all.
        with Path(summary).open("a", encoding="utf-8", errors="backslashreplace") as file:
            print(render(report, "markdown", TextStyle(verbose=verbose)), file=file)
    sys.exit(3 if report.undecided else int(report.fails(strict=strict)))


def show(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text.rstrip("\n"), flush=True)
    except BrokenPipeError:  # `| head` has seen enough, and the exit code still tells the result
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def progress(line: str) -> None:
    _to_stderr(printable(line))


def show_error(error: Exception, *, as_json: bool) -> None:
    if as_json:
        show(render_json_error(redact(str(error))))
    _to_stderr("envcheck: " + "\n".join(map(printable, redact(str(error)).split("\n"))))


def _to_stderr(text: str) -> None:
    """The work goes on when nobody reads this any more."""
    if sys.stderr is None:  # print would take stdout instead
        return
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
