"""backoff's decorators, with the same arguments, kept inside the deadline."""

from collections.abc import Callable, Generator
from typing import Any

import backoff

from . import _attempts
from ._wrapping import Function, wrap

__all__ = ["on_exception", "on_predicate"]


def on_exception(
    wait_gen: Callable[..., Any], exception: Any, *, need: float = 0, **options: Any
) -> Callable[[Function], Function]:
    """`backoff.on_exception`, giving up unless the next sleep and `need` seconds fit."""
    return _bound(backoff.on_exception, wait_gen, (exception,), need, options)


def on_predicate(
    wait_gen: Callable[..., Any], *predicate: Any, need: float = 0, **options: Any
) -> Callable[[Function], Function]:
    """`backoff.on_predicate`, giving up unless the next sleep and `need` seconds fit."""
    return _bound(backoff.on_predicate, wait_gen, predicate, need, options)


def _bound(
    decorator: Callable[..., Any],
    wait_gen: Callable[..., Any],
    trigger: tuple[Any, ...],
    need: float,
    options: dict[str, Any],
) -> Callable[[Function], Function]:
    # `max_time` will not do: it shortens the last sleep and then starts another attempt.
    def decorate(function: Function) -> Function:
        def bounded() -> Callable[..., Any]:
            run = _Run(wait_gen, need, options)
            retry = decorator(run.waits, *trigger, **options | {"jitter": None})
            retried: Callable[..., Any] = retry(_attempts.counted(function))
            return wrap(retried, lambda: run)

        plain: Function = decorator(wait_gen, *trigger, **options)(function)
        return _attempts.under_deadline(plain, bounded)

    return decorate


class _Run:
    """One decorated call. Its waits are jittered here, so that the real sleep is what must fit."""

    def __init__(self, wait_gen: Callable[..., Any], need: float, options: dict[str, Any]) -> None:
        self._wait_gen = wait_gen
        self._need = need
        self._jitter = options.get("jitter", backoff.full_jitter)
        self._raise_on_giveup = options.get("raise_on_giveup", True)
        self._refused = False

    def waits(self, **arguments: Any) -> Generator[float | None, Any, None]:
        waits = self._wait_gen(**arguments)
        outcome = yield waits.send(None)
        while True:
            if _attempts.is_cancellation(outcome):
                raise outcome
            try:
                seconds = self._jittered(waits.send(outcome))
            except StopIteration:
                return
            if not _attempts.may_retry(seconds + self._need):
                self._refused = True
                return
            outcome = yield seconds

    def _jittered(self, seconds: float) -> float:
        if self._jitter is None:
            return seconds
        try:
            return float(self._jitter(seconds))
        except TypeError:  # The older form takes nothing and returns an amount to add.
            return seconds + float(self._jitter())

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        # When its waits run out, backoff raises whatever `raise_on_giveup` says.
        return self._refused and not self._raise_on_giveup and isinstance(error, Exception)
