"""Source text as Python reads it, and positions within it."""

import errno
import os
import re
import stat
from array import array
from bisect import bisect_right
from functools import cached_property
from importlib.util import decode_source

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.limits import check_size


def regular_size(path: str | os.PathLike[str]) -> int:
    """Ask this before opening a file: reading a pipe or a device may never end."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file")
    return status.st_size


def read_bytes(path: str) -> bytes:
    try:
        check_size(regular_size(path))
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UnreadableSource(f"cannot read it: {error.strerror}") from error


def decode(data: bytes) -> str:
    """The text by its declared encoding, with no BOM and every line end as a line feed."""
    try:
        return decode_source(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableSource(f"cannot decode it: {error}", line) from error
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise UnreadableSource(f"cannot decode it: {error}") from error


class Lines:
    """Converts character offsets to lines and columns, both from 1."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def starts(self) -> "array[int]":
        return array("i", [0, *(match.end() for match in re.finditer("\n", self._text))])

    def line(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def position(self, offset: int) -> tuple[int, int]:
        line = self.line(offset)
        return line, offset - self.starts[line - 1] + 1

    def span(self, line: int) -> tuple[int, int]:
        """Where a line starts and ends, without its line end."""
        if line < len(self.starts):
            return self.starts[line - 1], self.starts[line] - 1
        return self.starts[-1], len(self._text)

    def text_of(self, line: int, most: int | None = None) -> str:
        start, end = self.span(line)
        return self._text[start : end if most is None else min(end, start + most)]
