"""Findings for people: in full, or one line each."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from deadline_lint.checks.rule import Rule
from deadline_lint.findings import Finding, Report, Step
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import Painter, counted, printable, table, width

LINE_LENGTH = 100
LONGEST_EXCERPT = 160
_LABEL_WIDTH = 9


def location(finding: Finding) -> str:
    return f"{shown_path(finding.path)}:{finding.line}:{finding.column}"


def concise_lines(findings: Iterable[Finding], paint: Painter) -> Iterator[str]:
    for finding in findings:
        code = paint(finding.code, finding.severity)
        yield f"{paint(location(finding), 'bold')}: {code} {paint(finding.message)}"


def full_lines(
    findings: Iterable[Finding], rules: Mapping[str, Rule], paint: Painter
) -> Iterator[str]:
    for first, *others in group_by_cause(findings):
        rule = rules[first.code]
        heading = paint(f"{first.severity} {first.code}", first.severity)
        yield f"{paint(location(first), 'bold')}: {heading} {paint(first.name, 'dim')}"
        yield f"  {paint(first.message)}"
        yield from _excerpt(first, paint)
        trace = [step for step in first.trace if not (others and step == first.cause)]
        yield from _labelled("Trace", _steps(trace, paint), paint)
        if others and first.cause:
            yield from _labelled("Cause", _steps([first.cause], paint), paint)
            sites = [Step(each.path, each.line, _clip(each.source_line)) for each in others]
            yield from _labelled("Also", _steps(sites, paint), paint)
        yield from _labelled("Why", wrapped(rule.why), paint)
        yield from _labelled("Do", wrapped(rule.advice), paint)
        yield from _labelled("Fix", wrapped(rule.fix and f"By `deadline-fix`. {rule.fix}"), paint)
        yield ""


def group_by_cause(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Each group is one problem. A finding on a request path makes the best example of it."""
    groups: defaultdict[object, list[Finding]] = defaultdict(list)
    for index, finding in enumerate(findings):
        groups[(finding.code, finding.cause) if finding.cause else index].append(finding)
    return [sorted(group, key=lambda each: not each.on_request_path) for group in groups.values()]


def summary_lines(
    report: Report, baselined: int, rules: Mapping[str, Rule], paint: Painter
) -> Iterator[str]:
    findings = report.findings
    scope = f"{counted(len(report.files), 'file')} with {counted(report.handlers, 'handler')}"
    accepted = f" {baselined:,} more in the baseline." if baselined else ""
    if not findings:
        yield paint(f"No {'new ' if baselined else ''}findings in {scope}.", "good") + accepted
        return
    severities = sorted(Counter(finding.severity for finding in findings).items())
    found = " and ".join(counted(number, severity) for severity, number in severities)
    yield paint(f"Found {found} in {scope}.", "bold") + accepted
    if any(rules[finding.code].fix for finding in findings):
        yield "`deadline-fix --diff` shows which of them it can fix."


@cache
def wrapped(text: str) -> list[str]:
    """Code in backticks stays on one line."""
    glued = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(glued, LINE_LENGTH - _LABEL_WIDTH, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _labelled(label: str, lines: Iterable[str], paint: Painter) -> Iterator[str]:
    for index, line in enumerate(lines):
        margin = f"  {label}".ljust(_LABEL_WIDTH)
        yield (" " * _LABEL_WIDTH if index else paint(margin, "accent")) + line


def _steps(steps: Iterable[Step], paint: Painter) -> list[str]:
    return table(
        [(paint(f"{shown_path(step.path)}:{step.line}", "dim"), paint(step.note)) for step in steps]
    )


def _clip(code: str) -> str:
    return textwrap.shorten(code, LONGEST_EXCERPT, placeholder=" ...")


def _excerpt(finding: Finding, paint: Painter) -> Iterator[str]:
    line = finding.source_line.rstrip()
    if not line:
        return
    start = finding.column - 1
    end = finding.end_column - 1 if finding.end_line == finding.line else len(line)
    # Generated code can put a whole module on one line.
    left = max(0, start - LONGEST_EXCERPT // 2) if len(line) > LONGEST_EXCERPT else 0
    right = left + LONGEST_EXCERPT
    before = ("..." if left else "") + line[left:start].lstrip()
    marked = line[start : min(end, right)]
    after = line[max(start, end) : right] + ("..." if len(line) > right else "")
    before, marked, after = (printable(part.replace("\t", " ")) for part in (before, marked, after))
    gutter = str(finding.line).rjust(_LABEL_WIDTH - 3)
    yield f"{paint(f'{gutter} |', 'dim')} {before}{marked}{after}"
    carets = paint("^" * max(1, width(marked)), finding.severity)
    yield f"{paint(' ' * len(gutter) + ' |', 'dim')} {' ' * width(before)}{carets}"
