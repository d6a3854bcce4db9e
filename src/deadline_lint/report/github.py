"""Findings as GitHub Actions annotations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from deadline_lint.findings import Finding
from deadline_lint.report.paths import repository_path, shown_path
from deadline_lint.report.terminal import printable
from deadline_lint.report.text import location

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})
# Of each severity, by one step. The rest reach only the job's log.
_MOST_SHOWN = 10


def annotation_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """Those on a request path come first, so that they are the ones shown."""
    yield from _annotations(sorted(findings, key=lambda each: not each.on_request_path))
    counts = Counter(each.severity for each in findings)
    if hidden := sum(max(0, count - _MOST_SHOWN) for count in counts.values()):
        yield (
            f"::notice title=deadline-lint::GitHub shows {_MOST_SHOWN} errors and {_MOST_SHOWN}"
            f" warnings for a step. This step's log has {hidden} more."
        )


def _annotations(findings: Iterable[Finding]) -> Iterator[str]:
    for finding in findings:
        properties: dict[str, str | int] = {
            "title": f"{finding.code} {finding.name}",
            "file": repository_path(finding.path),
            "line": finding.line,
            "endLine": finding.end_line,
        }
        # GitHub takes columns only for an annotation within one line.
        if finding.line == finding.end_line:
            properties |= {"col": finding.column, "endColumn": finding.end_column}
        settings = ",".join(
            f"{key}={printable(str(value).translate(_PROPERTY_ESCAPES))}"
            for key, value in properties.items()
        )
        # The job's log shows nothing but the message, so that names the place too.
        lines = [f"{location(finding)}: {finding.code} {finding.message}"]
        lines += [f"{shown_path(step.path)}:{step.line}: {step.note}" for step in finding.trace]
        message = "\n".join(map(printable, lines)).translate(_MESSAGE_ESCAPES)
        yield f"::{finding.severity} {settings}::{message}"
