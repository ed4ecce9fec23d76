"""From a log's failures to the report."""

from collections.abc import Sequence
from dataclasses import replace

from envcheck.catalog.rules import Rule
from envcheck.diagnose.findings import reported
from envcheck.logs.evidence import with_evidence
from envcheck.logs.excerpt import excerpt
from envcheck.logs.failures import Failure, Log, read_log
from envcheck.logs.lines import read_lines
from envcheck.logs.matching import LAST_RESORTS, Cause, Matcher, Standing
from envcheck.logs.origin import Suspects, is_aftermath, is_uncaught, ranked_errors, suspects
from envcheck.logs.stream import text_passages
from envcheck.logs.unknown import cut_off, unknown
from envcheck.logs.wording import finding
from envcheck.records.facts import Facts
from envcheck.records.findings import SEVERITIES, Finding, Report, Severity, Unchecked

_TRIED = 8  # failures of each sort that are held against the rules
_PASTED_LINES = 40
_RELATED = "The log lacks this fault's usual message, so it is only a suspect."


def explain_text(text: str, facts: Facts, rules: Sequence[Rule]) -> Report:
    return explain_log(read_log(read_lines(text_passages(text))), facts, rules)


def explain_log(log: Log, facts: Facts, rules: Sequence[Rule], name: str | None = None) -> Report:
    """The first finding is the cause, or a note that none is known. `name` is the log's file."""
    matcher = Matcher(with_evidence(facts, log), rules)
    found = suspects(log)
    causes, caveat, unexplained = _search(log, found, matcher)
    if not (causes or unexplained):
        return Report(cut_off(log, rules, name) or _no_failure(log, rules))
    findings = []
    if causes:
        severity = "warning" if caveat else _severity(causes)
        findings.append(finding(causes[0], severity, matcher, name, caveat))
        for rival in _rivals(causes)[:2]:
            other = finding(rival, "note", matcher, name, "This is another cause that prints the same.")
            findings.append(replace(other, excerpt=None))
    if unexplained:
        findings.extend(unknown(unexplained, matcher, name))
    lacks = [
        Unchecked(cause.rule.id, each.needs, each.how) for cause in causes[:1] for each in cause.lacks[:1]
    ]
    findings.sort(key=lambda each: SEVERITIES.index(each.severity))
    return Report(tuple(findings), tuple(lacks))


def _search(log: Log, found: Suspects, matcher: Matcher) -> tuple[list[Cause], str, Failure | None]:
    """The causes, a reason to doubt the first, and the failure that is left unexplained."""

    def traced(failure: Failure) -> list[Cause]:
        return [cause for cause in matcher.causes(failure) if cause.standing is not Standing.REFUTED]

    def foretold() -> list[Cause]:
        return [] if log.finished else matcher.foretold(log.other_lines)

    untraced: Failure | None = None
    for failure in found.fatal[:_TRIED]:
        # Once a process has died of something unknown, the signals that follow are no cause.
        if untraced and not failure.frames:
            continue
        if causes := traced(failure):
            if causes[0].standing >= Standing.GENERAL and not _names_its_fault(causes[0]):
                causes = foretold() or causes
            caveat = "An earlier error, which is not known, may be behind it." if untraced else ""
            return causes, caveat, untraced
        if untraced is None and is_uncaught(failure):
            untraced = failure
    exceptions = (failure for failure in found.fatal if failure.errors[0].type)
    if origin := untraced or next(exceptions, None):
        if causes := foretold():
            return causes, "The log warned of it before it failed.", origin
        return matcher.related(origin), _RELATED, origin

    outlived = [causes for failure in found.survived[:_TRIED] if (causes := traced(failure))]
    if confirmed := [causes for causes in outlived if causes[0].standing is Standing.CONFIRMED]:
        return confirmed[0], "", None
    followed = [causes for failure in found.aftermath[:_TRIED] if (causes := traced(failure))]
    if causes := foretold() or min(followed, key=lambda causes: causes[0].standing, default=[]):
        return causes, "", None
    if outlived:
        return outlived[0], "The log goes on after this error, so it may have been caught.", None
    if not log.finished and not log.steps and len(log.other_lines) <= _PASTED_LINES:
        hinted = matcher.hinted(log.other_lines)
        if causes := [cause for cause in hinted if cause.standing is not Standing.REFUTED]:
            return causes, "The log shows the message, but no failure.", None
    left = next(iter([*found.fatal, *found.aftermath]), None)
    related = matcher.related(left) if left and is_aftermath(left) else []
    return related, _RELATED, left


def _names_its_fault(cause: Cause) -> bool:
    return bool(cause.hit and cause.hit.fault.key)


def _rivals(causes: Sequence[Cause]) -> list[Cause]:
    """Where the first is not certain, the others that the same error may mean."""
    first = causes[0]
    if first.standing <= Standing.EVIDENT or _names_its_fault(first):
        return []
    same = (cause for cause in causes[1:] if cause.error is first.error and cause.rule.id not in LAST_RESORTS)
    return [cause for cause in same if cause.standing <= max(first.standing, Standing.GENERAL)]


def _severity(causes: Sequence[Cause]) -> Severity:
    """The run did fail, so the severity says only how sure it is that the first cause is the reason."""
    first = causes[0]
    if first.standing is Standing.CONFIRMED:
        return "error"
    if first.hit:
        return first.hit.severity
    contested = any(not _names_its_fault(rival) for rival in _rivals(causes))
    return "warning" if contested or first.standing is Standing.DOUBTED else "error"


def _no_failure(log: Log, rules: Sequence[Rule]) -> tuple[Finding, ...]:
    if log.finished:
        return reported("no-error-in-log", rules, variant="finished")
    with_message = [failure for failure in log.failures if failure.errors[0].message]
    return reported(
        "no-error-in-log",
        rules,
        variant="went-on" if log.failures and log.steps else None,
        excerpt=excerpt(ranked_errors(with_message[-1])[0]) if with_message else None,
    )
