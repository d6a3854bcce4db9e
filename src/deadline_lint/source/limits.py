"""Limits on input, and the room that deep but valid code needs to stay below them."""

import gc
import re
import sys
import threading
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

from deadline_lint.errors import UnreadableSource

T = TypeVar("T")

MAX_FILE_BYTES = 10_000_000
MAX_PART_CHARACTERS = 1_000_000  # spaces, comments and the insides of strings do not count
MAX_BRACKETS = 200  # CPython's own limit
MAX_DEPTH = 2_500  # links in one chain of operators, calls or `elif`s

CRASHED = "the parser crashed or ran out of memory on it"

_STACK_BYTES = 128 * 2**20  # Windows refuses 256 MB
_RECURSION_LIMIT = 40_000
_MANY_OBJECTS = 2_000
_LINK = re.compile(
    r"[-+*/%@&|^~.,:;()\[\]{}\n]|<<|>>|(?<![^\W\d])(?:and|or|not|else|lambda|await|for)\b"
)
# No expression runs on past a line that starts so.
_STATEMENT = re.compile(r"\n[ \t]*+(?:return|raise|try|except|def|with|while|elif|pass)\b")
_ELIF = re.compile(r"^([ \t]*)(el)?if\b", re.MULTILINE)


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableSource(f"it is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")


def check_part(text: str, code: str, start: int, end: int) -> None:
    """Refuse a part whose tree would fill the memory, or overflow the parser's stack."""
    if end - start <= MAX_DEPTH:  # too short to nest to a dangerous depth
        return
    if end - start - code.count(" ", start, end) > MAX_PART_CHARACTERS:
        raise UnreadableSource(
            f"one statement or function has more than the limit of {MAX_PART_CHARACTERS:,}"
            " characters of code",
            text.count("\n", 0, start) + 1,
        )
    cuts = [start, *(found.start() for found in _STATEMENT.finditer(code, start, end)), end]
    chains = (_too_long_chain(code, *span) for span in pairwise(cuts) if _has_room(code, *span))
    if offset := next(filter(None, chains), 0) or _too_many_branches(code, start, end):
        raise UnreadableSource(
            f"it nests deeper than the limit of {MAX_BRACKETS} brackets"
            f" or {MAX_DEPTH:,} chained operations",
            text.count("\n", 0, offset) + 1,
        )


def _has_room(code: str, start: int, end: int) -> bool:
    """Whether the code has enough characters, or enough brackets, to pass a limit."""
    return end - start > MAX_BRACKETS and (
        end - start - code.count(" ", start, end) > MAX_DEPTH
        or sum(code.count(bracket, start, end) for bracket in "([{") > MAX_BRACKETS
    )


def _too_long_chain(code: str, start: int, end: int) -> int:
    """An operand sits below all the links of its chain, so brackets add their depth to it."""
    outer: list[tuple[int, int, int, int]] = []
    # Within the current brackets: this item's links and deepest operand, and the deepest item.
    links = operand = deepest = lambdas = 0
    for match in _LINK.finditer(code, start, end):
        link = match[0]
        if link in "([{":
            outer.append((links + 1, operand, deepest, lambdas))
            links = operand = deepest = lambdas = 0
        elif link in ")]}":
            inside = max(deepest, links + operand)
            links, operand, deepest, lambdas = outer.pop() if outer else (0, 0, 0, 0)
            operand = max(operand, inside)
        elif link == "\n" and (outer or code[match.start() - 1] == "\\"):
            continue
        elif link in ";\n" or (link == "," and not lambdas):
            deepest = max(deepest, links + operand)
            links = operand = lambdas = 0
        elif link == ":":
            lambdas = max(0, lambdas - 1)
        elif link != ",":
            links += 1
            lambdas += link == "lambda"  # commas part its parameters, and do not end the chain
        if links + operand > MAX_DEPTH or len(outer) > MAX_BRACKETS:
            return match.start()
    return 0


def _too_many_branches(code: str, start: int, end: int) -> int:
    branches: dict[str, int] = {}
    if code.count("elif", start, end) > MAX_DEPTH:
        for match in _ELIF.finditer(code, start, end):
            branches[match[1]] = branches.get(match[1], 0) + 1 if match[2] else 0
            if branches[match[1]] > MAX_DEPTH:
                return match.start()
    return 0


def with_deep_stack(work: Callable[[], T]) -> T:
    """Run `work` on a large stack, with the collector off: it triples the cost of parsing."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    stack, limit = threading.stack_size(_STACK_BYTES), sys.getrecursionlimit()
    collecting = gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()
    thread = threading.Thread(target=run, daemon=True)
    try:
        thread.start()
        thread.join()
    finally:
        threading.stack_size(stack)
        if not thread.is_alive():
            sys.setrecursionlimit(limit)
        if collecting:
            _age_everything()
            gc.enable()
    if errors:
        raise errors[0]
    return results[0]


def _age_everything() -> None:
    """Moves all objects to the oldest generation at no cost. Earning it takes two collections.

    After small jobs, and in a host that has frozen objects itself, the collector is left alone.
    """
    if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
