"""The point of no return: a request's first write lifts its deadline."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import NamedTuple

from ._budget import Raises, has_time, turn_down
from ._deadline import TIMER_SLACK, Deadline, active
from ._errors import Cause
from ._libraries.cleanup import is_cleanup
from ._progress import Event
from ._sites import Site, here, package_of, stack


class Mark(NamedTuple):
    """What the code has said about the calls that it is making."""

    bounded: bool = False  # They end at the deadline, for as long as that holds.
    reads: bool = False
    bookkeeping: bool = False
    site: Site | None = None
    # The first write's time left, as a point on the clock, for the one call that may pass it on.
    offers: list[float] | None = None


UNMARKED = Mark()
mark: ContextVar[Mark] = ContextVar("deadlines.mark", default=UNMARKED)


class Marked:
    """Puts a mark in force, for a block or for each step of a generator in turn."""

    def __init__(self, said: Mark) -> None:
        self._said = said

    def __enter__(self) -> None:
        self._outside = mark.get()
        mark.set(self._said)

    def __exit__(self, *exc_info: object) -> None:
        mark.set(self._outside)


_is_orphan: ContextVar[Callable[[], bool]] = ContextVar("deadlines.branch", default=bool)


@contextlib.contextmanager
def as_branch(is_orphan: Callable[[], bool]) -> Iterator[None]:
    """For work that may run on after a sibling's cut has ended the request."""
    token = _is_orphan.set(is_orphan)
    try:
        yield
    finally:
        _is_orphan.reset(token)


def _abandoned(deadline: Deadline) -> Cause | None:
    """Why a branch must not make the first write: the rest of its request will never run."""
    progress = deadline.progress
    is_unchanged = progress.failed and progress.first_write is None and not deadline.hidden
    return progress.failed if is_unchanged and _is_orphan.get()() else None


def is_watching() -> bool:
    """Whether a write made here would matter to a request."""
    deadline = active.get()
    if deadline is None or deadline.progress.ended:
        return False
    said = mark.get()
    return not (said.reads or said.bookkeeping)


def note_write(what: str, host: str | None = None, raises: Raises = None) -> None:
    """A library is about to write. Lack of time does not stop it, since it may be cleanup.

    It raises only if the code has swallowed the refusal of an earlier write and carried on, or
    that of a query, which has no edit and so no `reraise()` after it.
    """
    deadline = active.get()
    if deadline is None or not is_watching():
        return
    if sys.exception() is None and (cause := refused_write(deadline) or _lost_query(deadline)):
        # A log's handler that failed here would raise into whatever logs.
        if not (is_cleanup(stack()) or any(package_of(each) == "logging" for each in stack())):
            raise deadline.refuse(cause, raises=raises)
    lift(deadline, what, host)


def _lost_query(deadline: Deadline) -> Cause | None:
    cut = deadline.progress.first_cut
    return turned_down(deadline) if cut and cut.what in ("SQL", "pool") else None


def reraise() -> None:
    """Raise a refusal that a fallback has swallowed, so that its value is not stored."""
    deadline = active.get()
    if deadline is not None and (cause := _stood_in(deadline)):
        turn_down(deadline, cause)


def _stood_in(deadline: Deadline) -> Cause | None:
    return deadline.cause() if deadline.may_have_timed_out() else _first_refusal(deadline)


def turned_down(deadline: Deadline) -> Cause | None:
    """Why the request may commit nothing more. Once it has written, only a write counts."""
    has_written = deadline.progress.first_write is not None
    return refused_write(deadline) if has_written else _first_refusal(deadline)


def _first_refusal(deadline: Deadline) -> Cause | None:
    return next((each.turned_down for each in deadline.chain() if each.turned_down), None)


def refused_write(deadline: Deadline) -> Cause | None:
    return next((each.refused_write for each in deadline.chain() if each.refused_write), None)


def admit_write(
    deadline: Deadline, raises: Raises, what: str = "marked write", host: str | None = None
) -> float:
    """Refuse a write, or pass the point of no return. Returns when the time left would end."""
    ends_at, cause = inf, refused_write(deadline)
    if deadline.progress.first_write is None:
        # After a refusal, what is about to be stored may be a fallback's value.
        cause = _stood_in(deadline) or cause or _abandoned(deadline)
        cause = cause or (None if has_time(deadline) else deadline.cause())
        ends_at = monotonic() + deadline.usable()
    if cause:
        if not deadline.hidden:
            deadline.nearest().refused_write = cause
        turn_down(deadline, cause, raises=raises, event=Event(here(), what, host))
    lift(deadline, what, host)
    if not has_time(deadline):  # A limit that outlasts writes.
        turn_down(deadline, raises=raises)
    return ends_at


def lift(deadline: Deadline, what: str, host: str | None = None) -> None:
    progress = deadline.progress
    is_first, is_handling = progress.first_write is None, sys.exception() is not None
    if is_first:
        progress.first_write = Event(here() or mark.get().site, what, host)
    for each in deadline.outwards():
        if each.outlasts_writes or each.released or each.refused_write:
            continue
        if is_first and each.usable() < TIMER_SLACK and not each.hidden:
            each.degraded = each.degraded or progress.waiting_at is not None
            if is_handling and each.degraded:
                progress.spent_when_lifted = each.cause()
        if not is_handling:
            each.refusal = None  # The request went on, so this explains no later failure.
        each.release()
