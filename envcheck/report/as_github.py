"""The report as GitHub Actions' workflow commands, which become annotations on a pull request."""

import hashlib
import posixpath

from envcheck.records.findings import Finding, Report, Severity
from envcheck.records.plan import FixPlan
from envcheck.report.as_text import render_text
from envcheck.report.layout import TextStyle, printable
from envcheck.report.plan import edit_lines, heading, sentences, worth_showing

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
# A step keeps this many annotations of each kind.
_KEPT = 10


def render_github(report: Report, style: TextStyle) -> str:
    """Annotations, the whole report as text for the step's log, and last the plans."""
    failed = [stage for stage in report.stages or () if stage.status == "failed"]
    plans = list(map(_plan, worth_showing(report.plans)))
    errors = [_command("error", {"title": f"{one.name} failed"}, one.detail.splitlines()) for one in failed]
    annotations = [
        *[*errors, *_findings(report, "error")][:_KEPT],
        *_findings(report, "warning")[:_KEPT],
        *_findings(report, "note")[: max(0, _KEPT - len(plans))],
    ]
    text = render_text(report, style)
    # The runner obeys commands in any output, until it meets this token, which the text cannot hold.
    token = hashlib.sha256(text.encode()).hexdigest()[:32]
    return "\n".join([*annotations, f"::stop-commands::{token}", text, f"::{token}::", *plans])


def _findings(report: Report, severity: Severity) -> list[str]:
    return [_finding(finding) for finding in report.findings if finding.severity == severity]


def _plan(plan: FixPlan) -> str:
    message = [heading(plan), *sentences(plan), *edit_lines(plan), *filter(None, [plan.command])]
    return _command("notice", {"title": "Plan"}, message)


def _finding(finding: Finding) -> str:
    properties: dict[str, object] = {}
    if finding.location:
        # GitHub matches the path as text, so req/../base.txt would mark no file.
        line = None if finding.location.cell else finding.location.line  # GitHub counts the file's lines
        properties = {"file": posixpath.normpath(finding.location.file), "line": line}
    properties["title"] = f"{finding.title} [{finding.id}]"
    excerpt = (f"| {line}" for line in (finding.excerpt or "").splitlines())
    cell = [f"at {finding.location}"] if finding.location and finding.location.cell else []
    message = [*cell, *excerpt, finding.detail, f"fix: {finding.fix}", *finding.sources[:1]]
    return _command(_COMMANDS[finding.severity], properties, message)


def _command(name: str, properties: dict[str, object], message: list[str]) -> str:
    pairs = (
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
        if value is not None
    )
    return f"::{name} {','.join(pairs)}::{'%0A'.join(map(_escaped, message))}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
