"""The deadline itself, and the context variable that holds the current one."""

import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from ._errors import Cause, DeadlineExceeded, exceeded

if TYPE_CHECKING:
    from ._interrupt import Interrupt

# Many clients round to milliseconds and read 0 as "no limit", so less than this counts as spent.
SHORTEST_WAIT = 0.001

_transition = threading.Lock()


class Deadline:
    """A point on the monotonic clock, limited further by every enclosing deadline.

    The limit is read through the chain of parents each time, so cancelling or releasing one
    deadline reaches all the tasks and threads under it without any bookkeeping.
    """

    __slots__ = (
        "_listeners",
        "cancelled",
        "cancelled_at",
        "degraded",
        "expires_at",
        "interrupt",
        "margin",
        "parent",
        "refusal",
        "released",
    )

    def __init__(
        self, seconds: float | None, margin: float = 0.0, parent: "Deadline | None" = None
    ) -> None:
        self.expires_at = inf if seconds is None else monotonic() + seconds
        self.margin = margin
        self.parent = parent
        self.released = False
        self.cancelled: Cause | None = None
        self.cancelled_at = inf
        self.interrupt: Interrupt | None = None
        # Frameworks hide exceptions from middleware. These two say what the handler was told.
        self.refusal: Cause | None = None
        self.degraded = False
        self._listeners: list[Callable[[], object]] = []

    def time_left(self) -> float:
        """Seconds until expiry, margin included. Negative once past; infinite with no limit."""
        return min(deadline.expires_at for deadline in self.chain()) - monotonic()

    def usable(self) -> float:
        """Seconds left for work: the time left less the margin."""
        stop_at, margin = inf, 0.0
        deadline: Deadline | None = self
        while deadline is not None:
            if deadline.margin > margin:
                margin = deadline.margin
            if (own := deadline.expires_at - margin) < stop_at:
                stop_at = own
            deadline = deadline.parent
        return stop_at - monotonic()

    def cancel(self, cause: Cause = Cause.CANCELLED) -> None:
        """End the deadline now, from any thread. Does nothing once it is released."""
        with _transition:
            if self.released or self.cancelled:
                return
            self.cancelled, self.cancelled_at, self.expires_at = cause, monotonic(), -inf
        for listener in self._listeners.copy():
            listener()

    def release(self) -> None:
        """Lift this deadline from the work that outlives its block."""
        with _transition:
            self.released, self.cancelled, self.expires_at = True, None, inf

    def on_cancel(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Call `listener` if this or an enclosing deadline is cancelled; return the undo.

        It runs on the cancelling thread, and may run more than once.
        """
        chain = list(self.chain())
        for deadline in chain:
            deadline._listeners.append(listener)
        if any(deadline.cancelled for deadline in chain):
            listener()

        def unsubscribe() -> None:
            while chain:
                chain.pop()._listeners.remove(listener)

        return unsubscribe

    def chain(self) -> Iterator["Deadline"]:
        """This deadline, then each enclosing one."""
        deadline: Deadline | None = self
        while deadline is not None:
            yield deadline
            deadline = deadline.parent

    def cause(self) -> Cause:
        """Why a spent deadline is spent."""
        return next((each.cancelled for each in self.chain() if each.cancelled), Cause.EXPIRED)

    def note_refusal(self, cause: Cause) -> None:
        """Record that work was turned down, so that the ingress can explain a later failure."""
        for deadline in self.chain():
            deadline.refusal = cause
            if deadline.cancelled:
                break  # A lost hedge or a dropped branch: the request went on without it.

    def note_fallback(self) -> None:
        """Record that the handler has a planned answer for running out of time."""
        for deadline in self.chain():
            deadline.degraded = True

    def refuse(
        self,
        cause: Cause = Cause.EXPIRED,
        detail: str = "",
        raises: type[BaseException] | None = None,
    ) -> DeadlineExceeded:
        """Record a refusal and return its error. A spent deadline's own cause comes first."""
        if self.usable() < SHORTEST_WAIT:
            cause, detail = self.cause(), ""
        self.note_refusal(cause)
        if raises is not None:
            self.note_fallback()
        return exceeded(cause, detail, raises)


active: ContextVar[Deadline | None] = ContextVar("deadlines.active", default=None)


def current() -> Deadline | None:
    """The innermost deadline in force, if there is one."""
    return active.get()


class Using:
    """Makes a deadline current for a block, or for each step of a generator in turn."""

    __slots__ = ("_inside", "_outside")

    def __init__(self, deadline: Deadline | None) -> None:
        self._inside = deadline

    def __enter__(self) -> None:
        # No tokens: some frameworks enter and leave a block in different contexts.
        self._outside = active.get()
        active.set(self._inside)

    def __exit__(self, *exc_info: object) -> None:
        self._inside = active.get()  # A generator may pause inside a scope of its own.
        active.set(self._outside)
