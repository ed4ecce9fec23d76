"""A report, in the form that the reader asks for."""

from envcheck.records.findings import Report
from envcheck.report.as_github import render_github
from envcheck.report.as_json import render_json
from envcheck.report.as_markdown import render_markdown
from envcheck.report.as_text import render_text
from envcheck.report.layout import TextStyle

__all__ = ["FORMS", "TextStyle", "render"]

FORMS = ("text", "json", "markdown", "github")


def render(report: Report, form: str, style: TextStyle) -> str:
    if form == "json":
        return render_json(report)
    if form == "text":
        return render_text(report, style)
    plain = TextStyle(verbose=style.verbose)
    return render_markdown(report, plain) if form == "markdown" else render_github(report, plain)
