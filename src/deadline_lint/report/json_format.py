"""Findings as JSON."""

import json
from typing import Any

import msgspec

from deadline_lint.findings import Finding, Report, Step
from deadline_lint.report.paths import shown_path
from deadline_lint.report.statistics import count_by_rule


def dumps(document: object) -> str:
    """Indented ASCII, which survives any console encoding and any file name."""
    return json.dumps(document, indent=2, allow_nan=False)


def findings_document(report: Report, baselined: int, statistics: bool) -> dict[str, Any]:
    document: dict[str, Any] = {
        "findings": [_finding(finding) for finding in report.findings],
        "summary": {
            "files": len(report.files),
            "handlers": report.handlers,
            "unanalysed": len(report.unanalysed),
            "baselined": baselined,
        },
    }
    if statistics:
        document["statistics"] = msgspec.to_builtins(count_by_rule(report.findings))
    return document


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "path": shown_path(finding.path),
        "line": finding.line,
        "column": finding.column,
        "end_line": finding.end_line,
        "end_column": finding.end_column,
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity,
        "message": finding.message,
        "fix": finding.fix,
        "function": finding.function,
        "on_request_path": finding.on_request_path,
        "trace": [_step(step) for step in finding.trace],
        "cause": finding.cause and _step(finding.cause),
    }


def _step(step: Step) -> dict[str, Any]:
    return {"path": shown_path(step.path), "line": step.line, "note": step.note}
