"""Finds, in masked code, the few constructs that no name gives away."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal

from deadline_lint.source.outline import logical_line_end
from deadline_lint.source.search import call_end, occurrences, suite_end

Construct = Literal[
    "bare except",
    "jump in finally",
    "loop with a way round",
    "timeout passed again",
    "timeout attribute set",
    "call about time left",
]

_BARE_EXCEPT = re.compile(r"except\s*:")
_JUMP = re.compile(r"\b(?:return|break|continue)\b")
_RAISES_OR_STORES = re.compile(r"^[ \t]*+(?:raise\b|\w+[.\[][^=(\n]* = )", re.MULTILINE)
_LOOP = re.compile(r"\n *+(while\b|for (?P<target>\([^()]*\)|[^\n]*?) in (?P<source>[^\n]*))")
_COUNTED = re.compile(r"range\(|count\(|cycle\(|attempt")
_TRY = re.compile(r"\s*try\s*:")
_TESTS_STATUS = re.compile(r"status|\.ok\b|is_success|is_(?:server_)?error")
_TIMEOUT_SET = re.compile(r"\.timeout\s*(?::[^=\n]*)?=(?!=)")
_ABOUT_TIME_LEFT = re.compile(r"(?:remaining|time_left)\w*\(")
_TIMEOUT_PASSED = re.compile(
    r"[=,(]\s*(?:\w+_)?(?:timeout|wait|budget|time_limit|left|remaining)\w*\s*[,)\n]"
    r"|timeout=[a-z_]\w*\s*[,)]"
)
_NEXT_FUNCTION = re.compile(r"def\s")


def find_constructs(text: str, masked: Callable[[], str], construct: Construct) -> list[int]:
    """A look at the bare text spares masking most files."""
    signs, find = _FINDERS[construct]
    return [*find(masked())] if any(sign in text for sign in signs) else []


def _matches(pattern: re.Pattern[str]) -> Callable[[str], Iterator[int]]:
    return lambda code: (found.start() for found in pattern.finditer(code))


def _jumps_in_finally(code: str) -> Iterator[int]:
    return (
        at for at in occurrences(code, "finally") if _JUMP.search(code, at, suite_end(code, at))
    )


def _loops_with_a_way_round(code: str) -> Iterator[int]:
    """A `while`, or a counted or pausing `for`, that catches errors or tests an outcome."""
    for start, body, can_leave in loops_over_turns(code):
        catches = "except" in body or "suppress(" in body
        if catches or (can_leave and ("sleep" in body or _TESTS_STATUS.search(body))):
            yield start


def loops_over_turns(code: str) -> Iterator[tuple[int, str, bool]]:
    """Where each such loop starts, its code, and whether anything can end it early."""
    sleeps = "sleep" in code
    for loop in _LOOP.finditer(code):
        counts = loop["source"] is None or _COUNTED.search(loop[0])
        tries = _TRY.match(code, loop.end())
        is_read = counts or sleeps or tries
        body = code[loop.start(1) : suite_end(code, loop.start(1))] if is_read else ""
        if (
            counts
            or "sleep" in body
            or (tries and len(occurrences(body, loop["target"])) == 1 and "," not in loop["target"])
        ):
            yield loop.start(1), body, loop["source"] is None or bool(_JUMP.search(body))


def _timeouts_passed_again(code: str) -> Iterator[int]:
    """A name for a timeout that is an argument twice in one function, or once beside a loop."""
    starts = [0, *(found.start() for found in _NEXT_FUNCTION.finditer(code)), len(code)]
    for start, end in pairwise(starts):
        text = code[start:end]
        if "timeout" in text or "wait" in text.replace("await", ""):
            body = call_end(text, max(0, text.find("("))) if start else 0
            found = [start + each.start() for each in _TIMEOUT_PASSED.finditer(text, body)]
            yield from found if found[1:] or "for " in text or "while " in text else ()


def is_in_clause(code: str, offset: int) -> bool:
    """Whether this is inside an `except` clause."""
    starts = occurrences(code, "except", max(0, offset - 3000), offset)
    return any(offset < suite_end(code, start) for start in starts[-3:])


def is_caught_to_go_on(code: str, offset: int) -> bool:
    """Whether an error that is named here may be caught, and not plainly marked as a failure."""
    start = max(code.rfind(each, max(0, offset - 1000), offset) for each in ("except", "suppress("))
    if start < 0 or code.startswith("suppress", start):
        return start >= 0 and offset < call_end(code, start + len("suppress"))
    body, end = logical_line_end(code, start, len(code)), suite_end(code, start)
    if offset >= body:  # a status that the clause compares with
        return offset < end and code[offset].isupper()
    return not _RAISES_OR_STORES.search(code[body:end].partition("return")[0])


_FINDERS: dict[Construct, tuple[tuple[str, ...], Callable[[str], Iterator[int]]]] = {
    "bare except": (("except:", "except :"), _matches(_BARE_EXCEPT)),
    "jump in finally": (("finally",), _jumps_in_finally),
    "loop with a way round": (
        ("while", "range(", "sleep", "count(", "cycle(", "attempt"),
        _loops_with_a_way_round,
    ),
    "timeout passed again": (("timeout", "wait_for", "wait("), _timeouts_passed_again),
    "timeout attribute set": ((".timeout",), _matches(_TIMEOUT_SET)),
    "call about time left": (("remaining", "time_left"), _matches(_ABOUT_TIME_LEFT)),
}
