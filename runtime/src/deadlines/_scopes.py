"""`within` and `optional`: blocks that run under a deadline."""

import asyncio
import copy
import math
from datetime import timedelta
from types import TracebackType
from typing import Self

from . import _telemetry
from ._blame import blame
from ._deadline import Deadline, active
from ._errors import Cause
from ._imports import watch_libraries
from ._interrupt import Interrupt
from ._wrapping import Function, wrap_whole_call


def to_seconds(duration: float | timedelta | None) -> float | None:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if duration is not None and math.isnan(duration):
        raise ValueError("a duration cannot be NaN")
    return duration


def valid_margin(margin: float) -> float:
    if not 0 <= margin < math.inf:
        raise ValueError(f"margin must be zero or more seconds, not {margin!r}")
    return margin


class _Scope:
    def __init__(self, seconds: float | None, margin: float, outlasts_writes: bool) -> None:
        self._outlasts_writes = outlasts_writes
        self._seconds = seconds
        self._margin = valid_margin(margin)
        self._entered = False

    def _open(self) -> Deadline:
        if self._entered:
            raise RuntimeError("this scope is already open; make a new one for each block")
        self._entered = True
        self._outside = active.get()
        if not self._outlasts_writes:
            watch_libraries()
        self._deadline = Deadline(self._seconds, self._margin, self._outside)
        self._deadline.outlasts_writes = self._outlasts_writes
        self._earlier_cut = self._deadline.progress.first_cut
        active.set(self._deadline)
        return self._deadline

    def _open_async(self, *, before_margin: bool) -> Deadline:
        self._interrupt = Interrupt(self._open())
        self._interrupt.arm(before_margin=before_margin)
        return self._deadline

    def _close(self, error: BaseException | None) -> None:
        self._entered = False
        active.set(self._outside)
        if error is None and not self._deadline.cancelled:
            self._deadline.release()
        elif isinstance(error, asyncio.CancelledError):
            self._deadline.cancel()  # Cancelling a task does not reach the threads it started.

    def _close_async(self, error: BaseException | None) -> BaseException | None:
        """Close, and return the error to go on with: our own cancellation becomes a timeout."""
        if self._interrupt.finish() and (
            error is None or isinstance(error, asyncio.CancelledError)
        ):
            error = self._deadline.refuse(self._interrupt.cause)
        self._close(error)
        return error


class within(_Scope):
    """Open a deadline `seconds` from now, as `with`, `async with` or a decorator.

    Nesting only shortens. The async forms also cancel the block at expiry and raise
    DeadlineExceeded. `margin` is kept back from `remaining` and `check`. A write in the block
    lifts the deadline, unless `stop_after_writes`.
    """

    def __init__(
        self,
        seconds: float | timedelta | None,
        *,
        margin: float = 0.0,
        stop_after_writes: bool = False,
    ) -> None:
        super().__init__(to_seconds(seconds), margin, stop_after_writes)

    def __enter__(self) -> Deadline:
        return self._open()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._close(error)

    async def __aenter__(self) -> Deadline:
        return self._open_async(before_margin=False)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        outcome = self._close_async(error)
        if outcome is not None and outcome is not error:
            raise outcome from error

    def __call__(self, function: Function) -> Function:
        return wrap_whole_call(function, lambda: copy.copy(self))


class optional(_Scope):
    """A branch that gets what is left, at most `cap`, and is dropped when that runs out.

    Use `with` or `async with`; afterwards `dropped` holds the cause, or None. Errors other
    than running out of time pass through. The branch ends at least `margin` seconds before
    the enclosing deadline, so that the response can go out without it.
    """

    def __init__(self, cap: float | timedelta | None = None, *, margin: float = 0.02) -> None:
        seconds = to_seconds(cap)
        super().__init__(None if seconds is None else seconds + margin, margin, True)
        self.dropped: Cause | None = None

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self._close(error)
        return self._drop(error)

    async def __aenter__(self) -> Self:
        self._open_async(before_margin=True)
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return self._drop(self._close_async(error))

    def _drop(self, error: BaseException | None) -> bool:
        self.dropped = blame(self._deadline, error) if isinstance(error, Exception) else None
        if self.dropped is None:
            return False
        self._deadline.cancel(self.dropped)
        self._deadline.progress.first_cut = self._earlier_cut
        for deadline in self._deadline.chain():
            # Planned for, so it explains no later failure and holds back no write.
            deadline.refusal = deadline.turned_down = deadline.refused_write = None
            deadline.degraded = True
        _telemetry.dropped(self.dropped)
        return True
