"""Splits a file into statements without parsing it, so that each can be parsed on demand."""

import re
from functools import cache
from typing import Literal

from msgspec import Struct

BRACKET = re.compile(r"[()\[\]{}]")
_HEADER = re.compile(r"[ \t\f]*(?:async[\s\\]+)?(def|class)[\s\\]+([^\s\\(\[:]+)")
_DECORATOR = re.compile(r"[ \t\f]*@")
_CONTINUES = re.compile(r"(?:else|elif|except|finally)\b")
_FIRST_INDENT = re.compile(r"^(?:[ \t]*\f)*([ \t]*)(?=\S)", re.MULTILINE)


class Block(Struct, eq=False):
    """One statement with all that it contains. A definition includes its decorators."""

    start: int
    end: int
    kind: Literal["def", "class", "other"] = "other"
    name: str = ""
    # Where a definition's indented body starts; `end` when the body shares the header's line.
    body: int = 0


def outline(code: str, start: int, end: int) -> list[Block]:
    """The statements of the suite that fills `code[start:end]`."""
    first = _FIRST_INDENT.search(code, start, end)
    if first is None:
        return []
    lines = [first.start()]
    depth, counted = 0, lines[0]
    for found in _line_at(first[1]).finditer(code, first.end(), end):
        line = found.start() + 1
        depth += bracket_balance(code, counted, line)
        counted = line
        if not depth and code[line - 2] != "\\" and not _CONTINUES.match(code, found.end()):
            lines.append(line)

    blocks = []
    decorated = None
    for line, following in zip(lines, [*lines[1:], end], strict=True):
        if _DECORATOR.match(code, line) and following != end:
            decorated = line if decorated is None else decorated
            continue
        block = Block(line if decorated is None else decorated, following)
        decorated = None
        if header := _HEADER.match(code, line):
            block.kind = "def" if header[1] == "def" else "class"
            block.name = header[2]
            block.body = _body_start(code, line, following)
        blocks.append(block)
    return blocks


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
    body = logical_line_end(code, header, end)
    return body if code[header:body].rstrip().endswith(":") else end


@cache
def _line_at(indent: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?:[ \t]*\f)*{indent}(?=[^\s)\]}}])")
