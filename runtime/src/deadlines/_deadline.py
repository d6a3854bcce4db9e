"""The deadline itself, and the context variable that holds the current one."""

import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from ._errors import Cause, DeadlineExceeded, exceeded
from ._progress import Event, Progress
from ._sites import here

if TYPE_CHECKING:
    from ._interrupt import Interrupt

# Many clients round to milliseconds and read 0 as "no limit", so less than this counts as spent.
SHORTEST_WAIT = 0.001
# For the same reason a client's timer can fire this long before the budget ends.
TIMER_SLACK = 0.005


class Deadline:
    """A point on the monotonic clock, limited further by every enclosing deadline.

    The limit is read through the chain of parents each time, so cancelling or releasing one
    deadline reaches all the tasks and threads under it without any bookkeeping.
    """

    # Defaults live on the class, because most requests change none of them.
    released = False
    cancelled: Cause | None = None
    cancelled_at = inf
    interrupt: "Interrupt | None" = None
    # A hidden deadline limits nothing. It keeps detached or observed work tied to its request.
    hidden = False
    outlasts_writes = False
    is_ingress = False
    answered_at = inf
    # Frameworks hide exceptions from middleware. These say what the handler was told.
    refusal: Cause | None = None
    degraded = False
    # This very limit turned work down, so a fallback may be standing in for its result.
    turned_down: Cause | None = None
    # It turned a write down, so the request must not go on to make its other writes.
    refused_write: Cause | None = None

    def __init__(
        self, seconds: float | None, margin: float = 0.0, parent: "Deadline | None" = None
    ) -> None:
        self.expires_at = inf if seconds is None else monotonic() + seconds
        self.margin = margin
        self.outer = parent
        self.parent = None if parent is None or parent.hidden else parent
        # A task that outlives its request is no longer part of it.
        self.progress: Progress = (
            Progress() if parent is None or parent.progress.ended else parent.progress
        )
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
        if self.released or self.cancelled:
            return
        self.cancelled, self.cancelled_at = cause, monotonic()
        self.move_to(-inf)
        for listener in self._listeners.copy() if self.cancelled else ():
            listener()

    def release(self) -> None:
        """Lift this deadline from all work under it, for good."""
        self.released = True
        self.cancelled = self.turned_down = self.refused_write = None
        self.expires_at = inf

    def move_to(self, expires_at: float) -> None:
        self.expires_at = expires_at
        # Checked afterwards instead of under a lock, which a forked child could inherit held.
        if self.released:
            self.release()
        elif self.cancelled:
            self.expires_at = -inf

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

    def outwards(self) -> Iterator["Deadline"]:
        """Like `chain`, and on through hidden deadlines to the request's own."""
        deadline: Deadline | None = self
        while deadline is not None:
            yield deadline
            deadline = deadline.outer

    def nearest(self) -> "Deadline":
        """Whichever deadline in the chain ends first."""
        return min(self.chain(), key=lambda each: each.expires_at)

    def may_have_timed_out(self) -> bool:
        """Whether time ran out after a wait that no library reports on was given what was left."""
        return self.progress.waiting_at is not None and self.usable() < TIMER_SLACK

    def cause(self) -> Cause:
        """Why a spent deadline is spent."""
        return next((each.cancelled for each in self.chain() if each.cancelled), Cause.EXPIRED)

    def note_refusal(self, cause: Cause, event: Event | None = None) -> None:
        """Record that work was turned down, so that the ingress can explain what follows."""
        # A scope in detached or observed work is the code's own affair, and no cut of the request.
        if self.hidden or not any(each.hidden for each in self.outwards()):
            self.progress.note_cut(event or Event(here()))
        if self.hidden:
            return
        nearest = self.nearest()
        if cause is not Cause.DOWNSTREAM_REJECTED and nearest.expires_at < inf:
            nearest.turned_down = cause
        for deadline in self.chain():
            deadline.refusal = cause
            if deadline.cancelled:
                break  # A lost hedge or a dropped branch: the request went on without it.
            deadline.degraded = True

    def refuse(
        self,
        cause: Cause = Cause.EXPIRED,
        detail: str = "",
        raises: type[BaseException] | None = None,
        event: Event | None = None,
    ) -> DeadlineExceeded:
        """Record a refusal and return its error. A spent deadline's own cause comes first."""
        if self.usable() < SHORTEST_WAIT:
            cause, detail = self.cause(), ""
        self.note_refusal(cause, event)
        return exceeded(cause, detail, raises)


active: ContextVar[Deadline | None] = ContextVar("deadlines.active", default=None)


def current() -> Deadline | None:
    """The innermost deadline in force, if there is one."""
    deadline = active.get()
    return None if deadline is None or deadline.hidden else deadline


def free_of(deadline: Deadline | None) -> Deadline | None:
    """What to run under so that `deadline` limits nothing, but a write still lifts it."""
    if deadline is None or deadline.progress.ended:
        return None
    free = Deadline(None, parent=deadline)
    free.parent, free.hidden = None, True
    return free


def branch_of(deadline: Deadline | None) -> Deadline:
    """A deadline for one branch, which can be cancelled alone whatever the others write."""
    branch = Deadline(None, parent=deadline)
    branch.outlasts_writes = True
    return branch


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


def _free_forked_child() -> None:
    # The parent could never lift the child's copy, and a pool's worker would keep it for life.
    if deadline := active.get():
        deadline.progress.ended = True
        for each in deadline.outwards():
            each.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_forked_child)
