"""The report as GitHub Actions' workflow commands, which become annotations on a pull request."""

import hashlib

from envcheck.records.findings import Finding, Report
from envcheck.records.plan import FixPlan
from envcheck.report.as_text import parts, summary
from envcheck.report.layout import TextStyle, printable
from envcheck.report.plan import edit_lines, heading, sentences, worth_showing

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def render_github(report: Report, style: TextStyle) -> str:
    lines = list(map(_finding, report.findings))
    failed = (stage for stage in report.stages or () if stage.status == "failed")
    lines += (_command("error", {"title": f"{one.name} failed"}, one.detail.splitlines()) for one in failed)
    if rest := "\n\n".join(parts(report, style)):
        # The runner obeys commands in any output, until it meets this token, which the text cannot hold.
        token = hashlib.sha256(rest.encode()).hexdigest()[:32]
        lines += [f"::stop-commands::{token}", rest, f"::{token}::"]
    return "\n".join([*lines, summary(report, style), *map(_plan, worth_showing(report.plans))])


def _plan(plan: FixPlan) -> str:
    message = [heading(plan), *sentences(plan), *edit_lines(plan), *filter(None, [plan.command])]
    return _command("notice", {"title": "Plan"}, message)


def _finding(finding: Finding) -> str:
    properties: dict[str, object] = {}
    if finding.location:
        properties = {"file": finding.location.file, "line": finding.location.line}
    properties["title"] = f"{finding.title} [{finding.id}]"
    excerpt = (f"| {line}" for line in (finding.excerpt or "").splitlines())
    message = [*excerpt, finding.detail, f"fix: {finding.fix}", *finding.sources[:1]]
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
