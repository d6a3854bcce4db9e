"""Counts by rule, and how much of the project the run could see."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from deadline_lint.findings import Finding, Report, Severity
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import Painter, counted, table

BUSIEST_FILES = 5


class RuleCount(Struct):
    code: str
    name: str
    severity: Severity
    count: int = 0
    on_request_paths: int = 0
    safe_fixes: int = 0


def count_by_rule(findings: Iterable[Finding]) -> list[RuleCount]:
    """Errors first, then the most frequent."""
    counts: dict[tuple[str, str, Severity], RuleCount] = {}
    for finding in findings:
        key = finding.code, finding.name, finding.severity
        row = counts.setdefault(key, RuleCount(*key))
        row.count += 1
        row.on_request_paths += finding.on_request_path
        row.safe_fixes += finding.fix == "safe"
    return sorted(counts.values(), key=lambda row: (row.severity, -row.count, row.code))


def statistics_lines(report: Report, paint: Painter) -> Iterator[str]:
    if report.findings:
        headings = "Code", "Rule", "Severity", "Findings", "On request paths", "Safe fixes"
        rows = [[paint(heading, "bold") for heading in headings]]
        for row in count_by_rule(report.findings):
            numbers = (f"{each:,}" for each in (row.count, row.on_request_paths, row.safe_fixes))
            rows.append([row.code, row.name, paint(row.severity, row.severity), *numbers])
        yield from table(rows, right={3, 4, 5})
        yield ""
        yield paint("Most findings", "bold")
        busiest = Counter(finding.path for finding in report.findings).most_common(BUSIEST_FILES)
        yield from table([(f"  {n:,}", paint(shown_path(path))) for path, n in busiest], right={0})
        yield ""
    yield paint("Coverage", "bold")
    yield f"  {counted(len(report.files), 'file')} checked"
    hint = "" if report.handlers else ": rules for request paths need the `handlers` setting"
    yield f"  {counted(report.handlers, 'handler')} found{hint}"
    yield f"  {counted(report.incomplete, 'function')} judged on an incomplete search"
    yield f"  {counted(len(report.unanalysed), 'file')} not analysed"
    for path in report.unanalysed:
        yield f"    {paint(shown_path(path))}"
    yield ""
