"""`# noqa` comments, read as flake8 reads them so that every host agrees."""

import re
from functools import cached_property

from deadline_lint.source.masking import strings_and_comments
from deadline_lint.source.text import Lines

_CODES = r"(?::[^\S\n]?(?P<codes>[A-Z]+[0-9]+(?:(?:,|[^\S\n])+[A-Z]+[0-9]+)*))?"
_ON_LINE = re.compile(rf"# noqa{_CODES}", re.IGNORECASE)
_ON_FILE = re.compile(rf"^[ \t]*# flake8[:=][ \t]*noqa{_CODES}", re.IGNORECASE | re.MULTILINE)


class Noqa:
    def __init__(self, text: str, lines: Lines) -> None:
        self._text, self._lines = text, lines
        self._on_file = [_prefixes(found) for found in _ON_FILE.finditer(text)]
        self._on_line: dict[int, tuple[str, ...]] = {}
        for found in _ON_LINE.finditer(text):
            self._on_line.setdefault(self._first_of(lines.line(found.start())), _prefixes(found))

    def covers(self, line: int, code: str) -> bool:
        on_line = self._on_line.get(self._first_of(line), ()) if self._on_line else ()
        return any(map(code.startswith, [on_line, *self._on_file]))

    def _first_of(self, line: int) -> int:
        return self._joined.get(line, line)

    @cached_property
    def _joined(self) -> dict[int, int]:
        """Lines that a string or a backslash joins count as one: the first of them."""
        line_at = self._lines.line
        continued = {line_at(found.end()) for found in re.finditer(r"\\\n", self._text)}
        for start, end in strings_and_comments(self._text):
            if self._text[start] == "#":
                continued.discard(line_at(start) + 1)
            else:
                continued.update(range(line_at(start) + 1, line_at(end) + 1))
        first: dict[int, int] = {}
        for line in sorted(continued):
            first[line] = first.get(line - 1, line - 1)
        return first


def _prefixes(comment: re.Match[str]) -> tuple[str, ...]:
    """With no codes, the empty prefix, which every code has."""
    return tuple(re.split(r"[,\s]+", comment["codes"] or ""))
