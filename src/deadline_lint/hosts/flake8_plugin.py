"""The flake8 plugin. flake8 applies `# noqa` and its own selection to what this yields."""

import ast
from collections.abc import Iterator

from deadline_lint.hosts.plugin import check_text
from deadline_lint.report.terminal import printable


class Plugin:
    # flake8 passes arguments by name, and asking for `tree` gets one call a file.
    def __init__(self, tree: ast.AST, lines: list[str], filename: str) -> None:
        self._lines = lines
        self._filename = "stdin.py" if filename == "stdin" else filename

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        for finding in check_text(self._filename, "".join(self._lines)):
            text = f"{finding.code} {printable(finding.message)}"
            yield finding.line, finding.column - 1, text, Plugin
