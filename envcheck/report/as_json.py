"""The report for programs. Its keys are a contract."""

import json
from dataclasses import asdict
from typing import Any

from envcheck.records.findings import Finding, Report

SCHEMA = 1


def render_json(report: Report) -> str:
    record: dict[str, Any] = {
        "schema": SCHEMA,
        "findings": list(map(_finding, report.findings)),
        "unchecked": list(map(asdict, report.unchecked)),
    }
    for key in ("stages", "lock", "memory", "changes", "reading"):
        if (part := getattr(report, key)) is not None:
            record[key] = list(map(asdict, part)) if isinstance(part, tuple) else asdict(part)
    for key in ("nodes", "stand_ins", "log", "undecided"):
        if (value := getattr(report, key)) is not None:
            record[key] = value
    if report.plans:
        record["plans"] = list(map(asdict, report.plans))
    return json.dumps(record, indent=2)


def _finding(finding: Finding) -> dict[str, Any]:
    record = asdict(finding)
    if finding.excerpt is None:
        del record["excerpt"]
    return record
