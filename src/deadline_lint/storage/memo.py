"""Remembers answers to questions that may depend on each other in cycles, with what they read.

An answer must not depend on which question happened to be asked first, or a file's findings
would depend on the other files passed. So an answer worked out inside a cycle lasts only until
the question that opened the cycle is answered, and that one is not reused inside the same cycle.

Whoever gets an answer has read all that went into it. `conclusions` relies on that, so nothing
worked out from other files may be kept anywhere else, and no answer may be changed afterwards.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import wraps
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

# What an answer rests on. Each number stands for one read and its result, or for a group of them.
Basis = tuple[int, ...]

# A basis is copied to every asker, so a larger one is passed on as one group.
_LARGEST_BASIS = 12


def packed(reads: Iterable[int]) -> bytes:
    return array("q", reads).tobytes()


def unpacked(reads: bytes) -> Sequence[int]:
    return memoryview(reads).cast("q")


class Memo:
    def __init__(self) -> None:
        # By function, then by arguments.
        self.answers: dict[object, dict[Hashable, tuple[Any, Basis]]] = defaultdict(dict)
        # Answers that closed a cycle are kept apart, each with the questions that took part.
        self.cycles: dict[Hashable, tuple[Any, Basis, list[Hashable]]] = {}
        # Questions are numbered as they are asked. These are the open ones with their numbers,
        # and the earliest one that the current one needed.
        self.open: dict[Hashable, int] = {}
        self.lowest = 0
        self.asked = 0
        self.provisional: dict[Hashable, tuple[Any, int]] = {}
        # What the current question has read so far.
        self.reads: set[int] = set()
        self.groups: dict[int, bytes] = {}

    def close(self, askers_reads: set[int]) -> Basis:
        """Ends the current question's reads, and hands them on to the question that asked it."""
        reads, self.reads = self.reads, askers_reads
        basis = tuple(reads)
        if len(basis) > _LARGEST_BASIS:
            self.groups[number := hash(frozenset(reads))] = packed(basis)
            basis = (number,)
        askers_reads.update(basis)
        return basis

    def apart(self, function: Callable[..., T], *args: object) -> tuple[T, set[int]]:
        """Asks a question that takes no part in the open ones. Returns its reads too."""
        kept = self.open, self.lowest, self.provisional, self.reads
        self.open, self.provisional, self.reads = {}, {}, set()
        try:
            return function(*args), self.reads
        except Exception:
            kept[-1].update(self.reads)  # the asker may catch it, and go by that
            raise
        finally:
            self.open, self.lowest, self.provisional, self.reads = kept


class _HasMemo(Protocol):
    memo: Memo


F = TypeVar("F", bound=Callable[..., Any])


def remembered(on_cycle: object = ()) -> Callable[[F], F]:
    """For functions of a project and hashable arguments. `on_cycle` answers a repeated question."""

    def decorate(function: F) -> F:
        @wraps(function)
        def ask(project: _HasMemo, *args: Hashable) -> Any:
            memo = project.memo
            if known := memo.answers[function].get(args):
                memo.reads.update(known[1])
                return known[0]
            key = (function, args)
            if (cycle := memo.cycles.get(key)) and memo.open.keys().isdisjoint(cycle[2]):
                memo.reads.update(cycle[1])
                return cycle[0]
            if key in memo.open or key in memo.provisional:
                answer, needed = memo.provisional.get(key) or (on_cycle, memo.open[key])
                memo.lowest = min(memo.lowest, needed)
                return answer

            number = memo.open[key] = memo.asked = memo.asked + 1
            outer, memo.lowest, earlier = memo.lowest, number, len(memo.provisional)
            askers_reads, memo.reads = memo.reads, set()
            try:
                answer = function(project, *args)
            except BaseException:
                memo.provisional.clear()
                raise
            finally:
                basis = memo.close(askers_reads)
                del memo.open[key]
                if outer < (needed := memo.lowest):
                    memo.lowest = outer
            if needed < number:
                memo.provisional[key] = (answer, needed)
            elif len(memo.provisional) > earlier:
                inside = range(len(memo.provisional) - earlier)
                memo.cycles[key] = (answer, basis, [memo.provisional.popitem()[0] for _ in inside])
            else:
                memo.answers[function][args] = (answer, basis)
            return answer

        return ask  # type: ignore[return-value]

    return decorate


def cached(function: F) -> F:
    """As `remembered`, at half the cost, for a function that is in no cycle of questions."""

    @wraps(function)
    def ask(project: _HasMemo, *args: Hashable) -> Any:
        memo = project.memo
        if known := memo.answers[function].get(args):
            memo.reads.update(known[1])
            return known[0]
        askers_reads, memo.reads = memo.reads, set()
        try:
            answer = function(project, *args)
        finally:
            basis = memo.close(askers_reads)
        memo.answers[function][args] = (answer, basis)
        return answer

    return ask  # type: ignore[return-value]
