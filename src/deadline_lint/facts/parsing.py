"""Parses one part of a file with LibCST. Importing this module imports LibCST, which is slow."""

import re
from typing import Any

import libcst as cst

from deadline_lint.errors import UnreadableSource
from deadline_lint.facts.nodes import Stmt
from deadline_lint.facts.statements import StatementReader

_INDENTED = re.compile(r"(?:[ \t\f]*(?:#.*)?\n)*(?:[ \t]*\f)*[ \t]+[^\s#]")
_PLACEHOLDER = "\n{} pass\n"


def parse_part(text: str, start: int, end: int, *, header: bool = False) -> list[Stmt]:
    """The statements in `text[start:end]`; with `header`, a definition cut off before its body."""
    part = text[start:end]
    if header:
        part += _PLACEHOLDER.format(part[: len(part) - len(part.lstrip())].rpartition("\f")[2])
    opening = "if 1:\n" if start and _INDENTED.match(part) else ""
    try:
        body: Any = cst.parse_module(f"{opening}{part}\n").body
        if opening:
            body = [*body[0].body.body, *body[1:]]
        return StatementReader(text, start, bodies=not header).statements(body)
    except cst.ParserSyntaxError as error:
        line = text.count("\n", 0, start) + max(1, error.raw_line - bool(opening))
        line = min(line, text.count("\n", 0, end - 1) + 1)
        cause = " ".join(error.message.split())
        raise UnreadableSource(f"invalid syntax: {cause}", line, error.raw_column + 1) from error
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the native parser is not an Exception
        cause = f"LibCST cannot parse it ({type(error).__name__}: {error})"
        raise UnreadableSource(cause, text.count("\n", 0, start) + 1) from error
