"""Findings as SARIF 2.1.0, for code scanning services and editors."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from deadline_lint.checks.rule import Rule
from deadline_lint.findings import Finding, Replacement, Report, Step
from deadline_lint.report.paths import repository_path
from deadline_lint.run.baseline import Fingerprint, fingerprint
from deadline_lint.settings.config import find_root

Json = dict[str, Any]


def sarif_document(report: Report, rules: Mapping[str, Rule], version: str) -> Json:
    codes = sorted(rules)
    driver = {"name": "deadline-lint", "version": version}
    results = [
        _result(finding, codes.index(finding.code), digest)
        for finding, digest in zip(report.findings, _digests(report.findings), strict=True)
    ]
    run = {
        "tool": {"driver": {**driver, "rules": [_rule(rules[code]) for code in codes]}},
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }


def _rule(rule: Rule) -> Json:
    examples = f"Reported:\n\n```python\n{rule.bad.strip()}\n```"
    examples += f"\n\nBetter:\n\n```python\n{rule.good.strip()}\n```"
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.why},
        "help": {"text": rule.advice, "markdown": f"{rule.why}\n\n{rule.advice}\n\n{examples}"},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": ["reliability"]},
    }


def _digests(findings: Sequence[Finding]) -> Iterator[str]:
    """The baseline's fingerprint, numbered so that identical findings stay apart."""
    root_of = cache(find_root)
    seen: Counter[Fingerprint] = Counter()
    for finding in findings:
        key = fingerprint(finding, root_of(Path(finding.path)))
        seen[key] += 1
        yield f"{hashlib.sha256(ascii(tuple(key)).encode()).hexdigest()[:32]}:{seen[key]}"


def _result(finding: Finding, rule_index: int, digest: str) -> Json:
    place = _location(finding.path, _region(finding))
    result: Json = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(finding.message),
        "locations": [place],
        # GitHub reads only the second.
        "partialFingerprints": {"deadlineLint/v1": digest, "primaryLocationLineHash": digest},
        "properties": {"onRequestPath": finding.on_request_path},
    }
    if finding.trace:
        flow = [*map(_step, finding.trace), {**place, "message": result["message"]}]
        steps = [{"location": location} for location in flow]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    if finding.cause:
        result["relatedLocations"] = [_step(finding.cause)]
    if finding.replacements:
        result["fixes"] = [_fix(finding)]
    return result


def _fix(finding: Finding) -> Json:
    replacements = [
        {"deletedRegion": _region(each), "insertedContent": {"text": each.text}}
        for each in finding.replacements
    ]
    caution = " It may change behaviour: review it." if finding.fix == "unsafe" else ""
    return {
        "description": {"text": f"The {finding.fix} fix for {finding.code}.{caution}"},
        "artifactChanges": [
            {"artifactLocation": _artifact(finding.path), "replacements": replacements}
        ],
    }


def _message(text: str) -> Json:
    """Messages quote users' code, where `[a](b)` would be a link and `{0}` a placeholder."""
    return {"text": text.replace("](", "\\](").replace("{", "{{").replace("}", "}}")}


def _step(step: Step) -> Json:
    return {**_location(step.path, {"startLine": step.line}), "message": _message(step.note)}


def _location(path: str, region: Json) -> Json:
    return {"physicalLocation": {"artifactLocation": _artifact(path), "region": region}}


def _artifact(path: str) -> Json:
    return {"uri": quote(os.fsencode(repository_path(path)))}


def _region(span: Finding | Replacement) -> Json:
    return {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
