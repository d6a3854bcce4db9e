"""The pylint plugin. DL101 is W7101, and so on."""

import io
import tokenize
from collections import defaultdict
from functools import lru_cache

from astroid.nodes import Module
from pylint.checkers import BaseChecker
from pylint.lint import PyLinter

from deadline_lint.checks import RULES
from deadline_lint.checks.rule import Rule
from deadline_lint.findings import Finding
from deadline_lint.hosts.plugin import check_text
from deadline_lint.report.terminal import printable

_SYMBOLS_THAT_PYLINT_HAS = {"missing-timeout"}


def register(linter: PyLinter) -> None:
    # pylint wants the ids of one checker's messages to share their first two digits.
    families = defaultdict(list)
    for rule in RULES.values():
        families[_message_id(rule.code)[:3]].append(rule)
    for rules in families.values():
        linter.register_checker(FamilyChecker(linter, rules))


class FamilyChecker(BaseChecker):
    name = "deadline-lint"

    def __init__(self, linter: PyLinter, rules: list[Rule]) -> None:
        self.msgs = {
            _message_id(rule.code): (
                "%s",
                f"deadline-{rule.name}" if rule.name in _SYMBOLS_THAT_PYLINT_HAS else rule.name,
                rule.summary,
                # As a former symbol under a spare id, the code works in `disable=DL101`.
                {"old_names": [(_message_id(rule.code, category="C"), rule.code)]},
            )
            for rule in rules
        }
        super().__init__(linter)

    def visit_module(self, node: Module) -> None:
        lines, findings = _check(node, self.linter.config.from_stdin)
        for finding in findings:
            if _message_id(finding.code) in self.msgs and not finding.noqa:
                self.add_message(
                    _message_id(finding.code),
                    node=node,
                    args=(printable(finding.message),),
                    line=finding.line,
                    col_offset=_byte_offset(lines, finding.line, finding.column),
                    end_lineno=finding.end_line,
                    end_col_offset=_byte_offset(lines, finding.end_line, finding.end_column),
                )


def _message_id(code: str, category: str = "W") -> str:
    return f"{category}7{code.removeprefix('DL')}"


@lru_cache(maxsize=1)
def _check(node: Module, from_stdin: bool) -> tuple[list[str], list[Finding]]:
    """Each family's checker asks about the same module in turn."""
    with node.stream() as stream:
        source = stream.read()
    # pylint holds stdin as UTF-8, whatever its coding comment says.
    encoding = (
        "utf-8-sig" if from_stdin else tokenize.detect_encoding(io.BytesIO(source).readline)[0]
    )
    lines = io.TextIOWrapper(io.BytesIO(source), encoding).readlines()
    return lines, check_text(node.file, "".join(lines))


def _byte_offset(lines: list[str], line: int, column: int) -> int:
    """pylint's own columns count UTF-8 bytes from 0."""
    return len("".join(lines[line - 1 : line])[: column - 1].encode())
