"""Source text as Python reads it, and positions within it."""

import os
import re
from bisect import bisect_right
from functools import cached_property
from importlib.util import decode_source

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.limits import check_size


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            check_size(os.fstat(file.fileno()).st_size)
            return file.read()
    except OSError as error:
        raise UnreadableSource(f"cannot read it: {error.strerror}") from error


def decode(data: bytes) -> str:
    """The text by its declared encoding, with no BOM and every line end as a line feed."""
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise UnreadableSource(f"cannot decode it: {error}") from error


class Lines:
    """Converts character offsets to lines and columns, both from 1."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self._text))]

    def line(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def position(self, offset: int) -> tuple[int, int]:
        line = self.line(offset)
        return line, offset - self.starts[line - 1] + 1

    def text_of(self, line: int) -> str:
        start = self.starts[min(line, len(self.starts)) - 1]
        end = self._text.find("\n", start)
        return self._text[start:] if end < 0 else self._text[start:end]
