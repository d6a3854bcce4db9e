"""Text searches over masked code. They choose what to parse, and never decide a finding."""

import re
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from deadline_lint.source.outline import BRACKET, bracket_balance, logical_line_end

# A call's parenthesis, which follows that of a mark in `writing(post, raises=Timeout)(url)`.
_OPENING = re.compile(r"\s*(?:(?:,\s*\w+=[\w.]+)*,?\s*\))?\(")
_EDGE = re.compile(r"(?<!\w)|(?!\w)").match
_QUOTED_KEY = re.compile(r"""["']([\w-]+)["']\s*[\]:,]""")
_CLOSING = re.compile(r"(?:\s*\))+")
_CODE = re.compile(r"\S")
WORD = re.compile(r"\w+")
# Searching a long stretch once for each of its words would take quadratic time.
_INDEXED_FROM = 10_000
_SEARCHES_BEFORE_INDEXING = 60


def occurrences(code: str, word: str, start: int = 0, end: int | None = None) -> list[int]:
    """Where `word` stands as a whole word."""
    end = len(code) if end is None else end
    if end - start > _INDEXED_FROM and (known := _word_index(code).offsets(word)) is not None:
        return [*known[bisect_left(known, start) : bisect_left(known, end - len(word) + 1)]]
    offsets, found = [], code.find(word, start, end) if word else -1
    while found >= 0:
        after = found + len(word)
        if _EDGE(code, after) and _EDGE(code, found):
            offsets.append(found)
        found = code.find(word, after, end)
    return offsets


def each_offset(code: str, fragment: str, start: int, end: int) -> Iterator[int]:
    while (start := code.find(fragment, start, end) + 1) > 0:
        yield start - 1


class _WordIndex:
    """Built only once a text has been searched often enough to repay it."""

    def __init__(self, code: str) -> None:
        self._code = code
        self._searches = 0
        self._offsets: dict[str, array[int]] = defaultdict(partial(array, "i"))

    def offsets(self, word: str) -> Sequence[int] | None:
        self._searches += 1
        if self._searches == _SEARCHES_BEFORE_INDEXING:
            for found in WORD.finditer(self._code):
                self._offsets[found[0]].append(found.start())
        return self._offsets.get(word, ()) if self._offsets and WORD.fullmatch(word) else None


_word_index = lru_cache(maxsize=256)(_WordIndex)


def line_start(code: str, offset: int) -> int:
    return code.rfind("\n", 0, offset) + 1


def before(code: str, offset: int) -> str:
    """The part of the line that precedes `offset`, or its last few hundred characters."""
    return code[max(0, offset - 300) : offset].rpartition("\n")[2]


def call_end(code: str, offset: int) -> int:
    """The offset after the parentheses that open at `offset`; `offset` if none do."""
    if opening := _OPENING.match(code, offset):
        depth = 0
        for bracket in BRACKET.finditer(code, opening.end() - 1):
            depth += 1 if bracket[0] in "([{" else -1
            if not depth:
                return bracket.end()
    return offset


def suite_end(code: str, offset: int) -> int:
    """The end of the compound statement whose header starts on the line of `offset`."""
    start = line_start(code, offset)
    indent = len(line := code[start : offset + 1]) - len(line.lstrip())
    at = logical_line_end(code, start, len(code))
    dedent = re.compile(rf"^[ \t]{{0,{indent}}}[^\s)\]}}]", re.MULTILINE)
    depth, counted = 0, at
    for found in dedent.finditer(code, at):
        depth += bracket_balance(code, counted, found.start())
        counted = found.start()
        if depth <= 0:
            return counted
    return len(code)


def next_code(code: str, offset: int) -> int | None:
    return found.start() if (found := _CODE.search(code, offset)) else None


def past_closing_parentheses(code: str, offset: int) -> int:
    return found.end() if (found := _CLOSING.match(code, offset)) else offset


def quoted_keys(text: str) -> set[str]:
    """The one-word strings that stand where a key of a mapping or a header's name could."""
    return {*_QUOTED_KEY.findall(text)}
