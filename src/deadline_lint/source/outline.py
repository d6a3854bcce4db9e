"""Splits a file into statements without parsing it, so that each can be parsed on demand."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from msgspec import Struct

_STRING_OR_COMMENT = re.compile(
    r'''(\#[^\n]*
    |"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""
    |\'\'\'[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*\'\'\'
    |"[^"\\\n]*(?:\\.[^"\\\n]*)*"
    |'[^'\\\n]*(?:\\.[^'\\\n]*)*'
    |"|')''',
    re.VERBOSE | re.DOTALL,
)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])$", re.IGNORECASE)
_NOT_CALL = re.compile(r"[^\w.()]")
_HEADER = re.compile(r"[ \t\f]*(?:async[\s\\]+)?(def|class)[\s\\]+(\w+)")
_CONTINUES = re.compile(r"(?:else|elif|except|finally)\b")
_FIRST_INDENT = re.compile(r"^([ \t]*)[^\s]", re.MULTILINE)


class Masked(Struct):
    """A file's text, at the same offsets, with nothing in it that only looks like code."""

    code: str
    # False where a string could not be delimited without parsing, as in f"{row["id"]}".
    reliable: bool


class Block(Struct, eq=False):
    """One statement with all that it contains. A definition includes its decorators."""

    start: int
    end: int
    kind: Literal["def", "class", "other"] = "other"
    name: str = ""
    # Where a definition's indented body starts; `end` when the body shares the header's line.
    body: int = 0


def mask(text: str) -> Masked:
    parts = _STRING_OR_COMMENT.split(text)
    reliable = True
    for index in range(1, len(parts), 2):
        part = parts[index]
        if part[0] == "#":
            parts[index] = " " * len(part)
        elif len(part) == 1:
            reliable = False
        elif "{" in part and _FORMAT_PREFIX.search(parts[index - 1][-3:]):
            reliable &= part.count("{") == part.count("}")
            parts[index] = _mask_format_string(part)
        elif len(part) < 60 and part[1:-1].replace(".", "").isidentifier():
            continue  # it may be an annotation, or the name of a setting or a task
        else:
            parts[index] = '"' + " " * (len(part) - 2) + '"'
    return Masked("".join(parts), reliable)


def _mask_format_string(literal: str) -> str:
    """Keeps the names and calls in the fields."""
    inner = _NOT_CALL.sub(" ", literal[1:-1])
    if inner.count("(") != inner.count(")"):
        inner = inner.replace("(", " ").replace(")", " ")
    return f'"{inner}"'


def comments(text: str) -> Iterator[re.Match[str]]:
    return (found for found in _STRING_OR_COMMENT.finditer(text) if found[0][0] == "#")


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
        if code[line + len(first[1])] == "@" and following != end:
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
