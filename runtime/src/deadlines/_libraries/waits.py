"""Waits that the ingress bounds with no edit: for a query, a pooled connection or a lock."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from math import inf
from types import FrameType
from typing import Any, TypeVar

from .._budget import Raises
from .._calls import Call, Errors
from .._deadline import SHORTEST_WAIT, TIMER_SLACK, Deadline, active
from .._errors import DeadlineExceeded
from .._sites import stack, waiting_frames
from .cleanup import is_cleanup, is_handling_error

_T = TypeVar("_T")


class Wait(Call):
    """A bounded call, unless it turns out to be cleanup when its time runs out."""

    # The functions of libraries under which this kind of wait is never cut.
    spared_under: frozenset[str] = frozenset()
    frames: list[FrameType] | None = None
    _is_judged = False

    def __init__(self, deadline: Deadline, what: str, host: str | None = None) -> None:
        super().__init__(deadline, what, host, None, bounded=True)
        self.bounded = not is_handling_error()

    def remember_stack(self) -> None:
        """Call this if a timer, and not the waiting code, is to ask how long is left."""
        self.frames = [*stack(), *waiting_frames()]

    def _spare_cleanup(self) -> None:
        if self.bounded and not self._is_judged and self.deadline.usable() < TIMER_SLACK:
            self.bounded = not is_cleanup(self.frames or stack(), also=self.spared_under)
            self._is_judged = True

    def left(self) -> float:
        self._spare_cleanup()
        return super().left()

    def check(self, raises: Raises = None, *, need: float = 0) -> None:
        self._spare_cleanup()
        super().check(raises, need=need)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._spare_cleanup()
        super().__exit__(kind, error, traceback)


def new_wait(what: str, host: str | None = None) -> Wait:
    deadline = active.get()
    assert deadline is not None, "hooks run only under a deadline"
    return Wait(deadline, what, host)


def refusal(call: Call, raises: Raises = None) -> DeadlineExceeded:
    return call.deadline.refuse(raises=raises, event=call.event())


@contextlib.contextmanager
def refusing(call: Call, errors: Errors, raises: Raises) -> Iterator[None]:
    """Replace a library's own timeout, whose message would mislead, if the deadline caused it."""
    try:
        yield
    except errors as error:
        if call.left() >= TIMER_SLACK or isinstance(error, DeadlineExceeded):
            raise
        raise refusal(call, raises) from error


class Alarm:
    """In its block, the event loop calls `ring` at the deadline, unless that is lifted by then."""

    def __init__(self, call: Call, ring: Callable[[], object]) -> None:
        self._call, self._ring, self._loop = call, ring, asyncio.get_running_loop()

    def __enter__(self) -> None:
        if isinstance(self._call, Wait):
            self._call.remember_stack()
        self._timer = self._loop.call_later(max(self._call.left(), 0), self._look)

    def __exit__(self, *exc_info: object) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        if (left := self._call.left()) < SHORTEST_WAIT:
            self._ring()
        elif left < inf:
            self._timer = self._loop.call_later(left, self._look)


async def until_deadline(call: Call, start: Callable[[], Awaitable[_T]], raises: Raises) -> _T:
    """Await what is safe to cancel, and cancel it at the deadline."""
    with call:
        if call.left() == inf:
            return await start()
        try:
            async with asyncio.timeout(None) as limit:
                with Alarm(call, lambda: limit.reschedule(0)):
                    return await start()
        except TimeoutError:
            if not limit.expired():
                raise
    raise refusal(call, raises)


def check_out(get: Any, own: float | None, empty: type[Exception], raises: Raises) -> Any:
    """Take from a pool's queue with `get(block, timeout)`. What is at hand is never refused."""
    with contextlib.suppress(empty):
        return get(False, None)
    wait = new_wait("pool")
    with refusing(wait, empty, raises):
        return wait.wait(own, lambda seconds: get(True, seconds), empty, raises)
