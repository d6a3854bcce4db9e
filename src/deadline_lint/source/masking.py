"""Blanks a file's strings and comments, so that what is left can be searched as code."""

import re
from collections.abc import Iterator

from msgspec import Struct

# Before Python 3.11.5, a group that repeats possessively has to be atomic too.
_STRING_OR_COMMENT = re.compile(
    r'''(\#[^\n]*
    |"""[^"\\]*+(?>(?:\\.|"(?!""))[^"\\]*+)*+"""
    |\'\'\'[^'\\]*+(?>(?:\\.|'(?!''))[^'\\]*+)*+\'\'\'
    |"[^"\\\n]*+(?>\\.[^"\\\n]*+)*+"
    |'[^'\\\n]*+(?>\\.[^'\\\n]*+)*+'
    |"|')''',
    re.VERBOSE | re.DOTALL,
)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
# An f-string with short fields that hide no brace, and so plainly ends at its first closing quote.
_PLAIN_FORMAT = re.compile(
    r"""(?>[^{]++|\{\{|\{(?>[^{}'"\#]|'[^{}'\\]*+'|"[^{}"\\]*+"|\{\w+\}){1,200}+\})*+"""
)
# An annotation in quotes that is more than a name: `Client | None`, `Optional[Redis[str]]`.
_TYPE = re.compile(r"(?:Optional\[)?((?>\w+\.)*+[A-Z]\w*+)(?:\[[\w., ]++\])?(?:\]| ?\| ?None)?")
_NOT_CALL = re.compile(r"[^\w.()]")
_IN_TEXT = re.compile(r"""\\[^{}]|[{}"'\n]""")
_IN_FIELD = re.compile(r"""[()\[\]{}:#"']""")
_MOST_NESTED_FIELDS = 150  # CPython's own limit


class Masked(Struct):
    """A file's text, at the same offsets, with nothing in it that only looks like code."""

    code: str
    # False if a string is never closed.
    reliable: bool


def mask(text: str) -> Masked:
    parts = _STRING_OR_COMMENT.split(text)
    for index in range(1, len(parts), 2):
        part = parts[index]
        if part[0] == "#":
            parts[index] = " " * len(part)
        elif "{" in part and _FORMAT_PREFIX.search(parts[index - 1][-3:]):
            if not _PLAIN_FORMAT.fullmatch(part):
                return _mask_exactly(text)
            parts[index] = _mask_plain_format(part)
        elif len(part) == 1:
            return _mask_exactly(text)
        elif len(part) >= 60 or not part[1:-1].replace(".", "").isidentifier():
            # A name is kept: it may be an annotation, or the name of a setting or a task.
            typed = part[-2] in "e]" and _TYPE.fullmatch(part, 1, len(part) - 1)
            kept = f'{" " * (typed.start(1) - 1)}"{typed[1]}' if typed else '"'
            parts[index] = kept.ljust(len(part) - 1) + '"'
    return Masked(_evened("".join(parts)), True)


def strings_and_comments(text: str) -> Iterator[tuple[int, int]]:
    """The span of each, in order. An unclosed string is just its opening quote."""
    return ((start, end) for start, end, _ in _scan(text))


def _mask_exactly(text: str) -> Masked:
    parts, copied, reliable = [], 0, True
    for start, end, fields in _scan(text):
        part = text[start:end]
        parts.append(text[copied:start])
        copied = end
        if fields is None:
            closed = len(part) > 1 or part == "#"
            reliable &= closed
            parts.append(mask(part).code if closed else part)
            continue
        kept = start + 1
        parts.append('"')
        for field_start, field_end in fields:
            parts += " " * (field_start - kept), text[field_start:field_end]
            kept = field_end
        parts += " " * (end - kept - 1), '"'
    return Masked(_evened("".join(parts) + text[copied:]), reliable)


def _evened(code: str) -> str:
    """Blanks each tab, and each backslash that continues code, with its line end.

    A lone backslash is indentation. Valid indentation means the same with a space for each tab.
    """
    *continued, last = code.replace("\t", " ").split("\\\n")
    parts, follows_code = [], False
    for piece in continued:
        _, new_line, line = piece.rpartition("\n")
        follows_code = bool(line.strip()) or (follows_code and not new_line)
        parts.append(piece + ("  " if follows_code else "\\\n"))
    return "".join([*parts, last])


def _mask_plain_format(literal: str) -> str:
    """Keeps the names and calls in the fields."""
    inner = _NOT_CALL.sub(" ", literal[1:-1])
    if inner.count("(") != inner.count(")"):
        inner = inner.replace("(", " ").replace(")", " ")
    return f'"{inner}"'


def _scan(text: str) -> Iterator[tuple[int, int, list[tuple[int, int]] | None]]:
    """Each string and comment; of an f-string, also the spans of the code in its fields."""
    end = 0
    while found := _STRING_OR_COMMENT.search(text, end):
        (start, end), fields = found.span(), None
        if _opens_format(text, start):
            reader = _FormatReader(text)
            try:
                end, fields = reader.string(start), reader.code
            except _Unclosed:
                yield start, start + 1, None
                return
        yield start, end, fields


def _opens_format(text: str, quote: int) -> bool:
    return text[quote] != "#" and bool(_FORMAT_PREFIX.search(text, max(0, quote - 2), quote))


class _Unclosed(Exception):
    pass


class _FormatReader:
    """Finds the end of an f-string whose fields may hold its own quotes, comments and line ends.

    Each method returns the offset after what it has read.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._depth = 0
        self.code: list[tuple[int, int]] = []

    def string(self, start: int) -> int:
        text = self._text
        quote = text[start] * (3 if text.startswith(text[start] * 3, start) else 1)
        at = start + len(quote)
        while (found := _IN_TEXT.search(text, at)) and (found[0] != "\n" or len(quote) == 3):
            at = found.end()
            if text.startswith(quote, found.start()):
                return found.start() + len(quote)
            if found[0] == "{":
                at = at + 1 if text.startswith("{", at) else self._field(found.start())
        raise _Unclosed

    def _field(self, start: int) -> int:
        text, at, brackets = self._text, start + 1, 0
        self._depth += 1
        while self._depth <= _MOST_NESTED_FIELDS and (found := _IN_FIELD.search(text, at)):
            at, mark = found.end(), found[0]
            if mark in "#\"'":
                self.code.append((start, found.start() if mark == "#" else at))
                start = at = self._string_or_comment(found.start())
            elif mark in ":}" and not brackets:
                self.code.append((start, found.start()))
                at = self._specification(found.start())
                self.code.append((at - 1, at))
                self._depth -= 1
                return at
            elif mark != ":":
                brackets += 1 if mark in "([{" else -1
        raise _Unclosed

    def _string_or_comment(self, start: int) -> int:
        if _opens_format(self._text, start):
            return self.string(start)
        found = _STRING_OR_COMMENT.match(self._text, start)
        if found is None or found[0] in "\"'":
            raise _Unclosed
        return found.end()

    def _specification(self, at: int) -> int:
        while found := _IN_TEXT.search(self._text, at):
            if found[0] == "}":
                return found.end()
            at = self._field(found.start()) if found[0] == "{" else found.end()
        raise _Unclosed
