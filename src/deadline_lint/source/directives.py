"""`# deadline:` comments."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from deadline_lint.source.masking import strings_and_comments
from deadline_lint.source.search import line_start

_DIRECTIVE = re.compile(r"#\s*deadline:\s*([^#]*)")
_IGNORE = re.compile(r"ignore\[\s*(DL\d{1,3}(?:\s*,\s*DL\d{1,3})*)\s*,?\s*\](?!\S)")
_DECLARATION = re.compile(r"(durable|idempotent)\b(?![\[(])")
# A comment such as "deadline: the time by which to answer" is prose, not a slip.
_MEANT_AS_ONE = re.compile(r"\S*\s*$|\S*[\[(=]|.*\bDL\d|ignore|disable|dur|idem", re.IGNORECASE)


class Directive(Struct, eq=False):
    kind: Literal["ignore", "durable", "idempotent", "malformed"]
    start: int
    end: int
    codes: tuple[str, ...]
    # Whether it has its line to itself, and so speaks of the next line of code.
    alone: bool


def directives(text: str) -> Iterator[Directive]:
    for opening, closing in strings_and_comments(text) if "deadline:" in text else ():
        for found in _DIRECTIVE.finditer(text, opening, closing) if text[opening] == "#" else ():
            alone = not text[line_start(text, opening) : opening].strip()
            body = found[1].rstrip()
            start, end = found.start(), found.start(1) + len(body)
            if ignore := _IGNORE.match(body):
                yield Directive("ignore", start, end, tuple(re.findall(r"DL\d+", ignore[1])), alone)
            elif declared := _DECLARATION.match(body):
                yield Directive(
                    "durable" if declared[1] == "durable" else "idempotent", start, end, (), alone
                )
            elif _MEANT_AS_ONE.match(body):
                yield Directive("malformed", start, end, (), alone)
