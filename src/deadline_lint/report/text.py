"""Findings for people: in full, or one line each."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from deadline_lint.checks.rule import Rule
from deadline_lint.findings import Finding, Report, Step
from deadline_lint.report.paths import shown_path
from deadline_lint.report.ranking import Problem, problems
from deadline_lint.report.terminal import Painter, counted, printable, some, table, width

LINE_LENGTH = 100
LONGEST_EXCERPT = 160
_LABEL_WIDTH = 9
_FIX_COMMANDS = {
    "safe": "Safe, by `deadline-fix`",
    "unsafe": "By `deadline-fix --unsafe`, which can change behaviour",
}


def location(finding: Finding) -> str:
    return f"{shown_path(finding.path)}:{finding.line}:{finding.column}"


def concise_lines(findings: Iterable[Finding], paint: Painter) -> Iterator[str]:
    for finding in findings:
        code = paint(finding.code, finding.severity)
        yield f"{paint(location(finding), 'bold')}: {code} {paint(finding.message)}"


class Writer:
    """Writes problems, and explains each rule the first time that it comes up."""

    def __init__(self, rules: Mapping[str, Rule], paint: Painter) -> None:
        self.rules, self.paint = rules, paint
        self._explained: set[str] = set()

    def in_full(self, problem: Problem, most: int | None = None) -> Iterator[str]:
        """`most` limits the rows of each list."""
        paint, (first, *others) = self.paint, problem.findings
        heading = paint(f"{first.severity} {first.code}", first.severity)
        yield f"{paint(location(first), 'bold')}: {heading} {paint(first.name, 'dim')}"
        yield f"  {paint(first.message)}"
        yield from _excerpt(first, paint)
        cause = first.cause if others else None
        sites = [Step(each.path, each.line, _clip(each.source_line)) for each in others]
        for label, steps in [
            ("Trace", [step for step in first.trace if step != cause]),
            ("Cause", [cause] if cause else []),
            ("Also", sites),
        ]:
            yield from self.labelled(label, _steps(steps, most, paint))
        if problem.reach:
            names = some([each.note for each in problem.endpoints])
            yield from self.labelled("Reach", [paint(f"{problem.reach}: {names}".rstrip(": "))])
        yield from self.explanation(first.code)
        yield from self.labelled("Fix", _fixes(problem.findings))
        yield ""

    def explanation(self, code: str) -> Iterator[str]:
        if code not in self._explained:
            self._explained.add(code)
            yield from self.labelled("Why", wrapped(self.rules[code].why))
            yield from self.labelled("Do", wrapped(self.rules[code].advice))

    def labelled(self, label: str, lines: Iterable[str]) -> Iterator[str]:
        for index, line in enumerate(lines):
            margin = f"  {label}".ljust(_LABEL_WIDTH)
            yield (" " * _LABEL_WIDTH if index else self.paint(margin, "accent")) + line


def full_lines(
    findings: Iterable[Finding], rules: Mapping[str, Rule], paint: Painter, by: str = "cause"
) -> Iterator[str]:
    writer = Writer(rules, paint)
    for problem in problems(findings, by):
        yield from writer.in_full(problem)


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


def _fixes(findings: Sequence[Finding]) -> Iterator[str]:
    for safety, how in _FIX_COMMANDS.items():
        if number := sum(each.fix == safety for each in findings):
            yield how + (f" ({number} of {len(findings)})" if number < len(findings) else "")


def _steps(steps: Sequence[Step], most: int | None, paint: Painter) -> list[str]:
    rows = table(
        [(paint(f"{shown_path(step.path)}:{step.line}", "dim"), paint(step.note)) for step in steps]
    )
    if most and len(rows) > most:
        rows[most - 2 : -1] = [paint(f"... {len(rows) - most + 1:,} more", "dim")]
    return rows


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
