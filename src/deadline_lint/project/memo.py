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
        # For an answer that closed a cycle, the questions that took part.
        self.cycles: dict[Hashable, list[Hashable]] = {}
        # Questions are numbered as they are asked. These are the open ones with their numbers,
        # and the earliest one that the current one needed.
        self.open: dict[Hashable, int] = {}
        self.lowest = 0
        self.asked = 0
        self.provisional: dict[Hashable, tuple[Any, int]] = {}


class _HasMemo(Protocol):
    memo: Memo


F = TypeVar("F", bound=Callable[..., Any])


def remembered(on_cycle: object = ()) -> Callable[[F], F]:
    """For functions of a project and hashable arguments. `on_cycle` answers a repeated question."""

    def decorate(function: F) -> F:
        @wraps(function)
        def ask(project: _HasMemo, *args: Hashable) -> Any:
            memo, key = project.memo, (function, *args)
            if key in memo.answers and (
                key not in memo.cycles or memo.open.keys().isdisjoint(memo.cycles[key])
            ):
                return memo.answers[key]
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
                needed, memo.lowest = memo.lowest, min(outer, memo.lowest)
            if needed < number:
                memo.provisional[key] = (answer, needed)
                return answer
            memo.answers[key] = answer
            if len(memo.provisional) > earlier:
                memo.cycles[key] = [
                    memo.provisional.popitem()[0] for _ in range(len(memo.provisional) - earlier)
                ]
            return answer

        return ask  # type: ignore[return-value]

    return decorate
