"""One call that a watched library makes for a request: whether it writes, and when it ends."""

import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import Any, Self, TypeVar

from ._budget import Raises, has_time, turn_down
from ._caps import clamp
from ._deadline import SHORTEST_WAIT, TIMER_SLACK, Deadline, active
from ._errors import Cause
from ._progress import Event
from ._sites import here
from ._writes import admit_write, is_watching, mark, note_write

_T = TypeVar("_T")
Errors = type[BaseException] | tuple[type[BaseException], ...]

# The latest call here. A library's pause before a retry belongs to it.
_latest: ContextVar["Call | None"] = ContextVar("deadlines.latest_call", default=None)


def begin(
    what: str,
    host: str | None,
    *,
    writes: bool,
    timeout: Any = None,
    raises: Raises = None,
    bounded: bool = False,
) -> "Call | None":
    """Start a call, or refuse it with an error that is also a `raises`. None outside a request.

    The call is bounded by the deadline if asked for here, if it is marked, or if `remaining` gave
    its `timeout`. Any other is only watched. `what` and `host` may be logged.
    """
    deadline = active.get()
    # Background work may hold a timeout that was shortened just before its request ended.
    if deadline is None or (deadline.progress.ended and not deadline.progress.issued):
        return None
    call = Call(deadline, what, host, timeout, bounded)
    _latest.set(call)
    if writes and is_watching():
        call.start_writing(raises)
    else:
        call.check(raises)
    return call


def latest() -> "Call | None":
    call = _latest.get()
    return call if call is not None and call.deadline is active.get() else None


class Call:
    """As a block, it records that the call was waiting when time ran out."""

    writes = False

    def __init__(
        self, deadline: Deadline, what: str, host: str | None, timeout: Any, bounded: bool
    ) -> None:
        self.deadline, self._what, self._host = deadline, what, host
        said = mark.get()
        self._is_marked, self._site, self._offers = said.bounded, said.site, said.offers
        self.bounded = bounded or said.bounded
        # The timeout as the code had it before `remaining` shortened it.
        self.own_timeout = self._given_timeout = timeout
        if deadline.progress.issued:
            self.own_timeout = clamp(timeout, self._cap_of)
        self._offer_ends_at = inf

    def _cap_of(self, limit: object) -> object:
        progress = self.deadline.progress
        if not (issued := progress.issued and progress.issued.get(id(limit))):
            return limit
        _, cap, self._site = issued
        self.bounded = True
        if progress.waiting_at is self._site:
            progress.waiting_at = None  # From here on, this call knows how the wait ends.
        return limit if self.deadline.hidden else cap

    def start_writing(self, raises: Raises) -> None:
        self.writes = True
        deadline, progress = self.deadline, self.deadline.progress
        if self._offers is not None:  # Admitted already, by its mark.
            self._offer_ends_at = self._offers.pop() if self._offers else inf
            if progress.first_write and progress.first_write.site == self._site:
                progress.first_write = Event(self._site, self._what, self._host)
        elif self._is_marked:
            self._offer_ends_at = admit_write(deadline, raises, self._what, self._host)
        elif progress.first_write is None and has_time(deadline) and not self.may_be_cleanup():
            self._offer_ends_at = monotonic() + deadline.usable()
        note_write(self._what, self._host, raises)
        if self.own_timeout is not self._given_timeout:
            self.own_timeout = clamp(self._given_timeout, self._cap_or_kept)

    def _cap_or_kept(self, limit: object) -> object:
        # With no cap to go back to, the time left is the only limit that this write has.
        return self._cap_of(limit) or limit

    def may_be_cleanup(self) -> bool:
        return not self.bounded and sys.exception() is not None

    def left(self) -> float:
        """Seconds until the call must end. It grows if the deadline is lifted meanwhile."""
        return self.deadline.usable() if self.bounded and not self.deadline.hidden else inf

    def offer(self) -> float:
        """The time left to tell the next service: infinite if it must not turn this call down."""
        left = self.deadline.usable()
        if self.deadline.hidden or left < SHORTEST_WAIT or self.may_be_cleanup():
            return inf
        return max(min(left, self._offer_ends_at - monotonic()), SHORTEST_WAIT)

    def check(self, raises: Raises = None, *, need: float = 0) -> None:
        """Raise if the call is bounded and has less than `need` seconds left."""
        if self.bounded and not has_time(self.deadline, need):
            turn_down(self.deadline, Cause.RETRY_REFUSED, raises=raises, event=self.event())

    def event(self) -> Event:
        return Event(self._site or here(), self._what, self._host)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        deadline = self.deadline
        failed = isinstance(error, Exception)
        if self.bounded and (failed or deadline.hidden) and deadline.usable() < TIMER_SLACK:
            deadline.note_refusal(deadline.cause(), self.event())
            deadline.progress.cut_error = error

    def wait(
        self, own: float | None, attempt: Callable[[Any], _T], errors: Errors, raises: Raises = None
    ) -> _T:
        """Wait with `attempt(seconds)` for `own` seconds, but no longer than the deadline.

        `attempt` raises one of `errors` when its time is up, and can then be tried again. That
        happens if a write elsewhere in the request has lifted the deadline meanwhile.
        """
        with self:
            for seconds, turn in self._turns(own, errors, raises):
                with turn:
                    return attempt(seconds)
        raise AssertionError("the last turn returns or raises")

    async def wait_async(
        self,
        own: float | None,
        attempt: Callable[[Any], Awaitable[_T]],
        errors: Errors,
        raises: Raises = None,
    ) -> _T:
        with self:
            for seconds, turn in self._turns(own, errors, raises):
                with turn:
                    return await attempt(seconds)
        raise AssertionError("the last turn returns or raises")

    def _turns(
        self, own: float | None, errors: Errors, raises: Raises
    ) -> Iterator[tuple[float | None, contextlib.AbstractContextManager[None]]]:
        ends_at = inf if own is None else monotonic() + own
        while (left := self.left()) < (inf if own is None else own):
            self.check(raises)
            left = max(left, SHORTEST_WAIT)
            yield left, self._again_if_lifted(errors, monotonic() + left)
            own = None if own is None else max(ends_at - monotonic(), SHORTEST_WAIT)
        yield own, contextlib.nullcontext()

    @contextlib.contextmanager
    def _again_if_lifted(self, errors: Errors, due_at: float) -> Iterator[None]:
        try:
            yield
        except errors:
            if self.left() < TIMER_SLACK or monotonic() < due_at - TIMER_SLACK:
                raise
