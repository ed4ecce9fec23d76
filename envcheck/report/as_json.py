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
        "unchecked": list(map(_as_dict, report.unchecked)),
    }
    for key in ("stages", "lock", "memory", "changes", "reading"):
        if (part := getattr(report, key)) is not None:
            record[key] = list(map(_as_dict, part)) if isinstance(part, tuple) else _as_dict(part)
    for key in ("nodes", "stand_ins", "log", "undecided"):
        if (value := getattr(report, key)) is not None:
            record[key] = value
    if report.plans:
        record["plans"] = list(map(_as_dict, report.plans))
    return json.dumps(record, indent=2)


def render_json_error(message: str) -> str:
    return json.dumps({"schema": SCHEMA, "error": message}, indent=2)


def _as_dict(record: Any) -> dict[str, Any]:
    """A location has a cell only in a notebook."""
    return asdict(
        record,
        dict_factory=lambda pairs: {key: value for key, value in pairs if (key, value) != ("cell", None)},
    )


def _finding(finding: Finding) -> dict[str, Any]:
    record = _as_dict(finding)
    if finding.excerpt is None:
        del record["excerpt"]
    return record
