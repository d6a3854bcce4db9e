"""Splits a file into statements without parsing it, so that each can be parsed on demand."""

import re
from functools import cache
from typing import Literal

from msgspec import Struct

BRACKET = re.compile(r"[()\[\]{}]")
_OPENING = re.compile(
    r"""[ \t\f]*+(?:
    (?:async[\s\\]+)?def[\s\\]+(?P<def>[^\s\\(\[:]+)
    |class[\s\\]+(?P<class>[^\s\\(\[:]+)
    |(?P<import>(?:from\ [\w.]+\ )?import\b)
    |(?P<decorator>@)
    |(?P<clause>(?:else|elif|except|finally)\b))""",
    re.VERBOSE,
)
_DEFINED: dict[str, Literal["def", "class"]] = {"def": "def", "class": "class"}
_COLON_AT_END = re.compile(r":[^\S\n]*\n")
_FIRST_INDENT = re.compile(r"^(?:[ \t]*\f)*([ \t]*)(?=\S)", re.MULTILINE)


class Block(Struct, eq=False):
    """One statement with all that it contains. A definition includes its decorators."""

    start: int
    end: int
    kind: Literal["def", "class", "other"] = "other"
    name: str = ""
    # Where a definition's indented body starts; `end` when the body shares the header's line.
    body: int = 0
    # Whether a definition may be nested in it, once that has been asked.
    defines: bool | None = None


def outline(code: str, start: int, end: int) -> list[Block]:
    """The statements of the suite that fills `code[start:end]`."""
    first = _FIRST_INDENT.search(code, start, end)
    if first is None:
        return []
    top = first.start()
    lines = [top, *[found.start() + 1 for found in _line_at(first[1]).finditer(code, top, end)]]
    blocks: list[Block] = []
    # No bracket is open at a definition or an import. Going backwards from those, brackets need
    # counting only in the other statements, which are a small part of most files.
    depth, counted = 0, end
    for line in reversed(lines):
        opening = _OPENING.match(code, line)
        kind = opening and opening.lastgroup
        is_sure = kind in ("def", "class", "import") or line == top
        depth = 0 if is_sure else depth + bracket_balance(code, line, counted)
        counted = line
        if line != top and (depth or kind == "clause" or code[line - 2] == "\\"):
            continue
        if opening and (defined := _DEFINED.get(kind or "")):
            blocks.append(Block(line, end, defined, opening[defined], _body_start(code, line, end)))
        elif kind == "decorator" and blocks:
            blocks[-1].start = line
        else:
            blocks.append(Block(line, end))
        end = line
    return blocks[::-1]


def bracket_balance(code: str, start: int, end: int) -> int:
    count = code[start:end].count
    return count("(") + count("[") + count("{") - count(")") - count("]") - count("}")


def unclosed_bracket(code: str, start: int, end: int) -> int | None:
    """The offset of the last bracket that is opened and never closed."""
    opened: list[int] = []
    for bracket in BRACKET.finditer(code, start, end):
        if bracket[0] in "([{":
            opened.append(bracket.start())
        elif not opened or code[opened.pop()] + bracket[0] not in "() [] {}":
            return None
    return opened[-1] if opened else None


def logical_line_end(code: str, start: int, end: int) -> int:
    """The offset after the line end that closes what is open at `start`."""
    depth = 0
    while line_end := code.find("\n", start, end) + 1:
        depth += bracket_balance(code, start, line_end)
        if depth <= 0 and code[line_end - 2] != "\\":
            return line_end
        start = line_end
    return end


def _body_start(code: str, header: int, end: int) -> int:
    depth = 0
    while colon := _COLON_AT_END.search(code, header, end):
        depth += bracket_balance(code, header, header := colon.end())
        if not depth:
            return header
    return end


@cache
def _line_at(indent: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?>[ \t]*+\f)*+{indent}(?=[^\s)\]}}])")
