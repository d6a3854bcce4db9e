"""`# deadline:` and `# noqa` comments."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from deadline_lint.source.outline import comments

_DIRECTIVE = re.compile(r"#\s*deadline:\s*([^#]*)")
_IGNORE = re.compile(r"ignore\[\s*(DL\d{1,3}(?:\s*,\s*DL\d{1,3})*)\s*,?\s*\](?!\S)")
_DECLARATION = re.compile(r"(durable|idempotent)\b(?![\[(])")
# A comment such as "deadline: the time by which to answer" is prose, not a slip.
_MEANT_AS_ONE = re.compile(r"\S*\s*$|\S*[\[(=]|.*\bDL\d|ignore|disable|dur|idem", re.IGNORECASE)
# flake8's own grammar, so that every host agrees.
_NOQA = re.compile(r"# noqa(?::\s?(?P<codes>[A-Z]+[0-9]+(?:[,\s]+[A-Z]+[0-9]+)*))?", re.IGNORECASE)
_FILE_NOQA = re.compile(r"^\s*# flake8[:=]\s*noqa(?!:\s?[A-Z]+[0-9])", re.IGNORECASE | re.MULTILINE)


class Directive(Struct, eq=False):
    kind: Literal["ignore", "durable", "idempotent", "malformed"]
    start: int
    end: int
    codes: tuple[str, ...]
    # Whether it has its line to itself, and so speaks of the next line of code.
    alone: bool


def directives(text: str) -> Iterator[Directive]:
    for comment in comments(text) if "deadline:" in text else ():
        alone = not text[text.rfind("\n", 0, comment.start()) + 1 : comment.start()].strip()
        for found in _DIRECTIVE.finditer(comment[0]):
            body = found[1].rstrip()
            start, end = (
                comment.start() + found.start(),
                comment.start() + found.start(1) + len(body),
            )
            if ignore := _IGNORE.match(body):
                yield Directive("ignore", start, end, tuple(re.findall(r"DL\d+", ignore[1])), alone)
            elif declared := _DECLARATION.match(body):
                yield Directive(
                    "durable" if declared[1] == "durable" else "idempotent", start, end, (), alone
                )
            elif _MEANT_AS_ONE.match(body):
                yield Directive("malformed", start, end, (), alone)


def has_noqa(line: str, code: str) -> bool:
    found = _NOQA.search(line)
    return found is not None and (
        not found["codes"] or code.startswith(tuple(re.split(r"[,\s]+", found["codes"])))
    )


def file_has_noqa(text: str) -> bool:
    return "flake8" in text and _FILE_NOQA.search(text) is not None
