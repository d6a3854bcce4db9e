"""Text that is safe to print: control characters defused, colour only where it is wanted."""

import os
import re
import unicodedata
from collections.abc import Container, Sequence
from typing import Literal, TextIO

Tone = Literal["bold", "dim", "error", "warning", "good", "accent"]

_ANSI: dict[Tone, str] = {
    "bold": "1",
    "dim": "2",
    "error": "1;31",
    "warning": "1;33",
    "good": "32",
    "accent": "36",
}
# Controls, line separators, text-direction overrides and the bytes of undecodable file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile("\x1b\\[[0-9;]*m")


def printable(text: str) -> str:
    """One line of users' text, with whatever a terminal would act on spelled as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def width(text: str) -> int:
    """How many terminal cells the text takes."""
    text = _COLOUR.sub("", text)
    if text.isascii():
        return len(text)
    visible = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in visible)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Painter:
    """Makes text printable, and colours it if the stream wants colour."""

    def __init__(self, stream: TextIO) -> None:
        forced = os.environ.get("FORCE_COLOR", "") not in ("", "0")
        self._coloured = not os.environ.get("NO_COLOR") and (forced or is_terminal(stream))

    def __call__(self, text: str, tone: Tone | None = None) -> str:
        text = printable(text)
        return f"\x1b[{_ANSI[tone]}m{text}\x1b[0m" if tone and self._coloured else text


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Lines up painted cells. `right` holds the indexes of the columns of numbers."""
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - width(cell))
        return padding + cell if index in right else cell + padding

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 2) -> str:
    """The first few of a list, and how many it leaves out."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
