"""Hedged calls: repeat a slow idempotent call, take the first answer, stop the rest."""

import asyncio
import concurrent.futures
import contextvars
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

from . import _telemetry
from ._attempts import numbered
from ._budget import check, fits, remaining
from ._deadline import Deadline, Using, active, branch_of
from ._errors import Cause, DeadlineExceeded
from ._interrupt import Interrupt

_T = TypeVar("_T")

# A thread cannot wait on futures and on cancellation at once, so it looks up this often.
_CANCEL_POLL = 0.05


async def hedge(call: Callable[[], Awaitable[_T]], *, delay: float, attempts: int = 2) -> _T:
    """Await `call()`, starting another each `delay` seconds while none has answered.

    The first success is returned once the losers have been cancelled and have stopped. A
    failure starts no new attempt; if all that were started fail, the last error is raised.
    """
    _validate(delay, attempts)
    check()
    branches: dict[asyncio.Task[_T], Deadline] = {}
    running: set[asyncio.Task[_T]] = set()
    cause = Cause.CANCELLED
    try:
        start_another = True
        while True:
            if start_another:
                deadline = branch_of(active.get())
                task = asyncio.create_task(_branch(call, deadline, len(branches) + 1))
                branches[task] = deadline
                running.add(task)
            done, running = await asyncio.wait(
                running,
                timeout=delay if len(branches) < attempts and fits() else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for task in done:
                if not task.cancelled() and task.exception() is None:
                    cause = Cause.HEDGE_LOST
                    branches.pop(task).release()
                    return task.result()
            if not running:
                return done.pop().result()
            start_another = not done and fits()
    finally:
        _stop([deadline for task, deadline in branches.items() if not task.done()], cause)
        await asyncio.gather(*branches, return_exceptions=True)


async def _branch(call: Callable[[], Awaitable[_T]], deadline: Deadline, number: int) -> _T:
    interrupt = Interrupt(deadline)
    interrupt.arm()
    try:
        with Using(deadline), numbered(number):
            return await call()
    except asyncio.CancelledError as error:
        if interrupt.finish():
            raise DeadlineExceeded(interrupt.cause) from error
        raise
    finally:
        interrupt.finish()


def hedge_in_threads(
    call: Callable[[], _T], pool: concurrent.futures.Executor, *, delay: float, attempts: int = 2
) -> _T:
    """`hedge` for blocking calls, run on a thread pool. A loser stops at its next check."""
    _validate(delay, attempts)
    branches: dict[concurrent.futures.Future[_T], Deadline] = {}
    running: set[concurrent.futures.Future[_T]] = set()
    cause, next_start = Cause.CANCELLED, monotonic()

    def run(deadline: Deadline, number: int) -> _T:
        with Using(deadline), numbered(number):
            check()
            return call()

    try:
        while True:
            wait = remaining(_CANCEL_POLL)
            if len(branches) < attempts:
                if monotonic() >= next_start:
                    deadline, context = (
                        branch_of(active.get()),
                        contextvars.copy_context(),
                    )
                    future = pool.submit(context.run, run, deadline, len(branches) + 1)
                    branches[future] = deadline
                    running.add(future)
                    next_start = monotonic() + delay
                wait = min(wait, next_start - monotonic())
            done, running = concurrent.futures.wait(running, wait, "FIRST_COMPLETED")
            for future in done:
                if future.exception() is None:
                    cause = Cause.HEDGE_LOST
                    branches.pop(future).release()
                    return future.result()
            if not running:
                return done.pop().result()
    finally:
        _stop([branches[future] for future in running], cause)
        for future in running:
            future.cancel()


def _validate(delay: float, attempts: int) -> None:
    if not delay >= 0 or attempts < 1:
        raise ValueError("delay must be 0 or more, and attempts at least 1")


def _stop(losers: list[Deadline], cause: Cause) -> None:
    for deadline in losers:
        deadline.cancel(cause)
        _telemetry.dropped(cause)
