"""Parses one part of a file into nodes."""

import re
from typing import Any

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.masking import mask
from deadline_lint.source.outline import unclosed_bracket
from deadline_lint.syntax.native_parser import InvalidSyntax, parse
from deadline_lint.syntax.nodes import Stmt
from deadline_lint.syntax.statements import StatementReader

_FIRST_INDENT = re.compile(r"(?>[ \t\f]*+(?:#.*)?\n)*+(?>[ \t]*\f)*+([ \t]*)")
# What LibCST says of the part that it was given, which is not true of the file.
_WITHIN_PART = re.compile(r"^\w+ error: | on line \d+| at byte range \S+$")
# Valid Python on which LibCST 1.10 fails, and a spelling with the same lines that it accepts.
_REWORDINGS = (
    (re.compile(r"^[ \t\f]*\f", re.MULTILINE), ""),
    (re.compile(r"(?<=[)\]}])(?=\w)"), " "),
    (re.compile(r"\basync([\s\\]+)for\b"), r"async for\1"),
    (re.compile(r"\b(else|if|in|is|and|or|not|from)(?=[(\[{])"), r"\1 "),
    (re.compile(r"""\b(?:t(r?)|(r)t)(?=["'])""", re.IGNORECASE), r"f\1\2"),
    (re.compile(r"^(?<!\\\n)(?:([ \t]+)\\\n[ \t]*|\\\n)(?!\Z)", re.MULTILINE), "\n\\1"),
)


def parse_part(text: str, start: int, end: int, *, header: bool = False) -> list[Stmt]:
    """The statements in `text[start:end]`; with `header`, a definition cut off before its body."""
    part = text[start:end]
    if header:
        part += f"\n{_indent(part)} pass\n"
    try:
        try:
            body = _parse(part, nested=start > 0)
        except Exception:
            if (reworded := _reworded(part)) == part:
                raise
            body = _parse(part := reworded, nested=start > 0)
        return StatementReader(text, start, bodies=not header).statements(body)
    except InvalidSyntax as error:
        cause, line, column = _explain(error, part, wrapped=bool(start and _indent(part)))
        line = min(text.count("\n", 0, start) + line, text.count("\n", 0, end - 1) + 1)
        raise UnreadableSource(cause, line, column) from error
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the native parser is not an Exception
        cause = f"LibCST cannot parse it ({type(error).__name__}: {error})"
        raise UnreadableSource(cause, text.count("\n", 0, start) + 1) from error


def _indent(part: str) -> str:
    """That of the first line of code."""
    found = _FIRST_INDENT.match(part)
    return found[1] if found else ""


def _parse(part: str, *, nested: bool) -> Any:
    if nested and _indent(part):
        body = parse(f"if _:\n{part}").body
        return [*body[0].body.body, *body[1:]]
    return parse(part).body


def _reworded(part: str) -> str:
    for pattern, spelling in _REWORDINGS:
        pieces: list[str] = []
        copied, code = 0, mask(part).code
        for found in pattern.finditer(code):
            # The mask keeps the words of some strings, as in "a.t".
            if not code.endswith(("'", '"', "."), 0, found.start()):
                pieces += part[copied : found.start()], _expanded(spelling, found, part)
                copied = found.end()
        part = "".join(pieces) + part[copied:]
    return part


def _expanded(spelling: str, found: re.Match[str], part: str) -> str:
    """The groups are taken from the text itself, as the mask has lost its continued lines."""
    return re.sub(r"\\(\d)", lambda group: part[slice(*found.span(int(group[1])))], spelling)


def _explain(error: InvalidSyntax, part: str, *, wrapped: bool) -> tuple[str, int, int]:
    """The cause, with its line within the part and its column."""
    line, masked = max(1, error.line - wrapped), mask(part)
    bracket = unclosed_bracket(masked.code, 0, len(part)) if masked.reliable else None
    # The parser stumbles only on what follows such a bracket, which may be many lines later.
    if bracket is not None and (opened := part.count("\n", 0, bracket) + 1) <= line:
        column = bracket - part.rfind("\n", 0, bracket)
        return f"invalid syntax: `{part[bracket]}` is never closed", opened, column
    cause = _WITHIN_PART.sub("", " ".join(error.message.split()))
    if not cause.startswith("unsupported"):
        cause = f"invalid syntax: {cause}"
    return cause, line, error.column
