"""Remembers answers to questions that may depend on each other in cycles.

An answer must not depend on which question happened to be asked first, or a file's findings
would depend on the other files passed. So an answer worked out inside a cycle lasts only until
the question that opened the cycle is answered, and that one is not reused inside the same cycle.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Protocol, TypeVar


class Memo:
    def __init__(self) -> None:
        self.answers: dict[Hashable, Any] = {}
        # Answers that closed a cycle are kept apart, each with the questions that took part.
        self.cycles: dict[Hashable, tuple[Any, list[Hashable]]] = {}
        # Questions are numbered as they are asked. These are the open ones with their numbers,
        # and the earliest one that the current one needed.
        self.open: dict[Hashable, int] = {}
        self.lowest = 0
        self.asked = 0
        self.provisional: dict[Hashable, tuple[Any, int]] = {}


class _HasMemo(Protocol):
    memo: Memo


_UNASKED = object()

F = TypeVar("F", bound=Callable[..., Any])


def remembered(on_cycle: object = ()) -> Callable[[F], F]:
    """For functions of a project and hashable arguments. `on_cycle` answers a repeated question."""

    def decorate(function: F) -> F:
        @wraps(function)
        def ask(project: _HasMemo, *args: Hashable) -> Any:
            memo, key = project.memo, (function, args)
            if (answer := memo.answers.get(key, _UNASKED)) is not _UNASKED:
                return answer
            if (cycle := memo.cycles.get(key)) and memo.open.keys().isdisjoint(cycle[1]):
                return cycle[0]
            if key in memo.open or key in memo.provisional:
                answer, needed = memo.provisional.get(key) or (on_cycle, memo.open[key])
                memo.lowest = min(memo.lowest, needed)
                return answer

            number = memo.open[key] = memo.asked = memo.asked + 1
            outer, memo.lowest, earlier = memo.lowest, number, len(memo.provisional)
            try:
                answer = function(project, *args)
            except BaseException:
                memo.provisional.clear()
                raise
            finally:
                del memo.open[key]
                if outer < (needed := memo.lowest):
                    memo.lowest = outer
            if needed < number:
                memo.provisional[key] = (answer, needed)
            elif len(memo.provisional) > earlier:
                inside = range(len(memo.provisional) - earlier)
                memo.cycles[key] = (answer, [memo.provisional.popitem()[0] for _ in inside])
            else:
                memo.answers[key] = answer
            return answer

        return ask  # type: ignore[return-value]

    return decorate


def cached(function: F) -> F:
    """As `remembered`, at half the cost, for a function that is in no cycle of questions."""

    @wraps(function)
    def ask(project: _HasMemo, *args: Hashable) -> Any:
        answers, key = project.memo.answers, (function, args)
        if (answer := answers.get(key, _UNASKED)) is _UNASKED:
            answer = answers[key] = function(project, *args)
        return answer

    return ask  # type: ignore[return-value]
