"""The stages' results as a report, with the known cause of each failure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from envcheck.catalog.rules import Rule
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding, Report, Stage
from envcheck.stages.script.outcome import Result


def report_of(results: Mapping[str, Result], facts: Callable[[], Facts], rules: Sequence[Rule]) -> Report:
    """`facts` is called only if a stage failed. A cause that several stages share is given once."""
    facts = cache(facts)
    stages: list[Stage] = []
    causes: dict[str, Finding] = {}
    for name, result in results.items():
        if result.status == "absent":
            continue
        stages.append(Stage(name, result.status, result.detail))
        if result.status == "failed":
            from envcheck.logs.cause import explain_text

            for finding in explain_text(result.log.strip() or result.detail, facts(), rules).findings[:1]:
                # A note only says that the error is unknown. A location would be in a log that is gone.
                if finding.severity != "note":
                    causes.setdefault(finding.id, replace(finding, location=None))
    return Report(tuple(causes.values()), stages=tuple(stages))
