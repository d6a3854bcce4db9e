"""stamina's `retry` and `retry_context`, with the same arguments, kept inside the deadline."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import timedelta
from math import inf
from typing import Any, cast

import stamina

from . import _attempts
from ._deadline import SHORTEST_WAIT, current
from ._scopes import to_seconds
from ._wrapping import Function, wrap

__all__ = ["retry", "retry_context"]


def retry(*, on: Any, need: float = 0, **options: Any) -> Callable[[Function], Function]:
    """`stamina.retry`, giving up unless the next sleep and `need` seconds fit."""

    def decorate(function: Function) -> Function:
        def bounded() -> Callable[..., Any]:
            run = _Run(options | {"on": on}, need)
            retried = stamina.retry(**run.options)(_attempts.counted(function))
            return wrap(retried, run.noting_refusal)

        plain = cast(Function, stamina.retry(on=on, **options)(function))
        return _attempts.under_deadline(plain, bounded)

    return decorate


class retry_context:
    """`stamina.retry_context`, giving up unless the next sleep and `need` seconds fit."""

    def __init__(self, *args: Any, need: float = 0, **options: Any) -> None:
        self._options = inspect.signature(stamina.retry_context).bind(*args, **options).arguments
        self._need = need

    def __iter__(self) -> Iterator[stamina.Attempt]:
        if current() is None:
            return iter(stamina.retry_context(**self._options))
        return _Attempts(_Run(self._options, self._need), iter)

    def __aiter__(self) -> AsyncIterator[stamina.Attempt]:
        if current() is None:
            return aiter(stamina.retry_context(**self._options))
        return _Attempts(_Run(self._options, self._need), aiter)


class _Run:
    """One call's options: stamina starts no sleep that would pass its `timeout`."""

    def __init__(self, options: dict[str, Any], need: float) -> None:
        defaults = inspect.signature(stamina.retry_context).parameters
        timeout = to_seconds(options.get("timeout", defaults["timeout"].default))
        deadline = current()
        left = inf if deadline is None else deadline.usable() - need
        self._shortened = left < (inf if timeout is None else timeout)
        self._most_attempts = options.get("attempts", defaults["attempts"].default) or inf
        self._on = options["on"]
        self._need = need
        self._failures = 0
        self._wants_retry = False
        self.options: dict[str, Any] = options | {"on": self._should_retry}
        if self._shortened:
            self.options["timeout"] = max(left, SHORTEST_WAIT)

    def _should_retry(self, error: BaseException) -> bool | float | timedelta:
        self._failures += 1
        self._wants_retry = False
        if _attempts.is_cancellation(error):
            return False
        by_type = isinstance(self._on, type | tuple)
        verdict: bool | float | timedelta
        verdict = isinstance(error, self._on) if by_type else self._on(error)
        if verdict is False or verdict is None or self._failures >= self._most_attempts:
            return verdict
        self._wants_retry = _attempts.may_retry(self._need)
        return self._wants_retry and verdict

    @contextlib.contextmanager
    def noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except (StopIteration, StopAsyncIteration):
            raise
        except Exception:
            if self._wants_retry and self._shortened:
                _attempts.note_retry_refused()
            raise


class _Attempts:
    """Lives as long as the `for` loop does, and so does the attempt number."""

    def __init__(self, run: _Run, start: Callable[[Any], Any]) -> None:
        self._run = run
        self._attempts = start(stamina.retry_context(**run.options))
        self.number = 0
        _attempts.follow(self, lambda loop: loop.number if loop.number > 1 else None)

    def __iter__(self) -> "_Attempts":
        return self

    def __aiter__(self) -> "_Attempts":
        return self

    def __next__(self) -> stamina.Attempt:
        self.number = 0  # If this raises, the traceback keeps the loop alive.
        with self._run.noting_refusal():
            return self._count(next(self._attempts))

    async def __anext__(self) -> stamina.Attempt:
        self.number = 0
        with self._run.noting_refusal():
            return self._count(await anext(self._attempts))

    def _count(self, attempt: stamina.Attempt) -> stamina.Attempt:
        self.number = attempt.num
        return attempt
