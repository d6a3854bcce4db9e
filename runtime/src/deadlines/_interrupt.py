"""Cancels an asyncio task when its deadline expires or is cancelled."""

import asyncio
import contextlib
from collections.abc import Callable
from math import inf

from ._deadline import Deadline
from ._errors import Cause


class Interrupt:
    """Cancels the task that created it, at most once and never inside `detached()`."""

    # Defaults live on the class, because most requests end before their interrupt is armed.
    fired = False
    cause = Cause.EXPIRED
    _holds = 0
    _timer: asyncio.TimerHandle | None = None
    _unsubscribe: Callable[[], None] | None = None

    def __init__(self, deadline: Deadline) -> None:
        task = asyncio.current_task()
        if task is None:
            raise RuntimeError("an async deadline needs a running asyncio task")
        self.task = task
        self.deadline = deadline
        self._cancelling = task.cancelling()
        deadline.interrupt = self

    def arm(
        self, *, before_margin: bool = False, only_if: Callable[[], bool] | None = None
    ) -> None:
        self._seconds_left = self.deadline.usable if before_margin else self.deadline.time_left
        self._only_if = only_if
        self._unsubscribe = self.deadline.on_cancel(self._wake)
        self.reschedule()

    def disarm(self) -> None:
        self.deadline.interrupt = None
        if self._timer is not None:
            self._timer.cancel()
        if self._unsubscribe is not None:
            self._unsubscribe()
            self._unsubscribe = self._only_if = None

    def finish(self) -> bool:
        """Disarm, and say whether the task was cancelled by this interrupt and nothing else."""
        self.disarm()
        fired, self.fired = self.fired, False
        return fired and self.task.uncancel() <= self._cancelling

    def hold(self) -> None:
        self._holds += 1

    def resume(self) -> None:
        self._holds -= 1
        self.reschedule()

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so the task is gone.
            self.task.get_loop().call_soon_threadsafe(self.reschedule)

    def reschedule(self) -> None:
        if self._unsubscribe is None or self.fired or self._holds:
            return
        if self._timer is not None:
            self._timer.cancel()
        if (left := self._seconds_left()) < inf:
            self._timer = self.task.get_loop().call_later(max(left, 0), self._fire)

    def _fire(self) -> None:
        if self._seconds_left() > 0:  # An enclosing deadline was released, or the timer ran early.
            self.reschedule()
        elif not self._holds and (self._only_if is None or self._only_if()):
            # Read now, because a write in the cleanup that follows lifts the deadline.
            self.cause = self.deadline.cause()
            self.fired = self.task.cancel()


def hold_interrupts(deadline: Deadline | None, *, handed_off: bool) -> list[Interrupt]:
    """Suspend every interrupt that would reach the running task; the caller resumes them."""
    armed = [each.interrupt for each in deadline.chain() if each.interrupt] if deadline else []
    task = running_task() if armed else None
    # Middleware may run the handler in a child of the task that the ingress cancels.
    held = [
        interrupt
        for interrupt in (armed if task else ())
        if interrupt.task is task or (interrupt.deadline.is_ingress and not handed_off)
    ]
    for interrupt in held:
        interrupt.hold()
    return held


def running_task() -> asyncio.Task[object] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
