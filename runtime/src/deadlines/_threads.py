"""Carries the deadline into threads and executors, which do not inherit it."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, ParamSpec, TypeVar

from . import _telemetry
from ._attempts import current_attempt, numbered
from ._deadline import SHORTEST_WAIT, Using, active, current
from ._imports import watch_libraries
from ._sites import handed_over
from ._wrapping import Function, wrap
from ._writes import UNMARKED, Marked, as_branch, mark

_P = ParamSpec("_P")
_T = TypeVar("_T")


def bind(function: Function) -> Function:
    """Tie `function` to the current deadline, wherever it runs: `Thread(target=bind(work))`."""
    deadline, number, said = active.get(), current_attempt(), mark.get()

    @contextlib.contextmanager
    def carried() -> Iterator[None]:
        with Using(deadline), numbered(number), Marked(said):
            yield

    is_plain = number == 1 and said is UNMARKED
    return wrap(function, (lambda: Using(deadline)) if is_plain else carried)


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
        work = as_job(functools.partial(fn, *args, **kwargs), self._drop_expired)
        with Using(None):  # A worker that starts now goes on to serve other requests.
            return super().submit(work)


def as_job(work: Callable[[], _T], drop_expired: bool = False) -> Callable[[], _T]:
    deadline, queued_at = current(), monotonic()
    is_branch = deadline is not None and not deadline.progress.ended
    work = handed_over(work) if deadline else work

    def run() -> _T:
        if deadline is not None:
            _telemetry.queued(monotonic() - queued_at)
            if drop_expired and deadline.usable() < SHORTEST_WAIT:
                _telemetry.dropped(deadline.cause())
                raise deadline.refuse()
        is_running = is_branch
        try:
            with as_branch(lambda: is_running):
                return work()
        finally:
            is_running = False

    return bind(run)


def follow_into_executors() -> None:
    """Make every thread pool carry the deadline. Any ingress, and `within`, does this itself."""
    watch_libraries()
