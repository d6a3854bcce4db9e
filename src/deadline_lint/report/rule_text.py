"""The rules' own documentation, for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator

from deadline_lint.checks.rule import Rule
from deadline_lint.report.terminal import Painter, table
from deadline_lint.report.text import wrapped

_SCOPES = {
    "any": "all code",
    "live": "all but offline code and cleanup",
    "request": "request paths",
}


def index_lines(rules: Iterable[Rule], paint: Painter) -> list[str]:
    return table(
        [
            (paint(rule.code, "bold"), rule.name, paint(rule.severity, rule.severity), rule.summary)
            for rule in rules
        ]
    )


def rule_lines(rule: Rule, paint: Painter) -> Iterator[str]:
    yield paint(f"{rule.code} {rule.name}", "bold")
    yield f"{paint(rule.severity, rule.severity)}, reported in {_SCOPES[rule.scope]}"
    yield ""
    yield from wrapped(rule.summary)
    for heading, lines in [
        ("Why it matters", wrapped(rule.why)),
        ("What to do", wrapped(rule.advice)),
        ("Reported", textwrap.dedent(rule.bad).strip().splitlines()),
        ("Better", textwrap.dedent(rule.good).strip().splitlines()),
        ("Automatic fix", wrapped(rule.fix or "None.")),
    ]:
        yield ""
        yield paint(heading, "accent")
        yield from (f"  {line}".rstrip() for line in lines)
