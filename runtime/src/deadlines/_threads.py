"""Carries the deadline into threads and executors, which do not inherit it."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, ParamSpec, TypeVar

from . import _telemetry
from ._attempts import current_attempt, numbered
from ._deadline import SHORTEST_WAIT, Using, active
from ._wrapping import Function, wrap

_P = ParamSpec("_P")
_T = TypeVar("_T")


def bind(function: Function) -> Function:
    """Tie `function` to the current deadline, wherever it runs: `Thread(target=bind(work))`."""
    deadline, number = active.get(), current_attempt()

    @contextlib.contextmanager
    def carried() -> Iterator[None]:
        with Using(deadline), numbered(number):
            yield

    return wrap(function, (lambda: Using(deadline)) if number == 1 else carried)


class ThreadPoolExecutor(concurrent.futures.ThreadPoolExecutor):
    """A pool whose jobs run under their submitter's deadline.

    With `drop_expired`, a job whose deadline ended while it was queued fails without running.
    Submit durable jobs to such a pool inside `with detached():`.
    """

    def __init__(self, *args: Any, drop_expired: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._drop_expired = drop_expired

    def submit(
        self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> concurrent.futures.Future[_T]:
        return super().submit(_job(functools.partial(fn, *args, **kwargs), self._drop_expired))


def _job(work: Callable[[], _T], drop_expired: bool) -> Callable[[], _T]:
    deadline, queued_at = active.get(), monotonic()

    def run() -> _T:
        if deadline is not None:
            _telemetry.queued(monotonic() - queued_at)
            if drop_expired and deadline.usable() < SHORTEST_WAIT:
                _telemetry.dropped(deadline.cause())
                raise deadline.refuse()
        return work()

    return bind(run)


@functools.cache
def follow_into_executors() -> None:
    """Make every thread pool in the process, `run_in_executor`'s included, carry the deadline."""
    pool_class: Any = concurrent.futures.ThreadPoolExecutor
    original = pool_class.submit

    @functools.wraps(original)
    def submit(pool: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Our own pool has done this already, and an interpreter pool cannot take a closure.
        skip = isinstance(pool, ThreadPoolExecutor) or "Interpreter" in type(pool).__name__
        if skip or active.get() is None:
            return original(pool, fn, *args, **kwargs)
        return original(pool, _job(functools.partial(fn, *args, **kwargs), drop_expired=False))

    pool_class.submit = submit
