"""Reading the budget: how much is left, and whether some work fits."""

from datetime import timedelta
from math import inf
from typing import Any, TypeVar, overload

from ._caps import clamp
from ._deadline import SHORTEST_WAIT, Deadline, active, current
from ._errors import Cause, exceeded
from ._progress import Event
from ._sites import caller

Raises = type[BaseException] | None
_Cap = TypeVar("_Cap")
_NO_DEADLINE = 1e9


@overload
def remaining(cap: float, *, raises: Raises = None) -> float: ...
@overload
def remaining(cap: None = None, *, raises: Raises = None) -> float | None: ...
@overload
def remaining(cap: tuple[float, float], *, raises: Raises = None) -> tuple[float, float]: ...
@overload
def remaining(
    cap: tuple[float | None, float | None], *, raises: Raises = None
) -> tuple[float | None, float | None]: ...
@overload
def remaining(cap: timedelta, *, raises: Raises = None) -> timedelta: ...
@overload
def remaining(cap: _Cap, *, raises: Raises = None) -> _Cap: ...
def remaining(cap: Any = None, *, raises: Raises = None) -> Any:
    """The timeout for the next call: `min(time left - margin, cap)`, in the shape of `cap`.

    With no deadline, `cap` comes back unchanged. Under one, the result is finite and above
    zero, and a cap of None or 0 counts as "no limit". A spent budget, or a negative cap, raises
    DeadlineExceeded, also an instance of `raises`, so that an existing `except` clause still runs.
    """
    deadline = active.get()
    if deadline is None or (left := deadline.usable()) == inf:
        return cap
    if left < SHORTEST_WAIT:
        turn_down(deadline, raises=raises)
    progress = deadline.progress
    progress.waiting_at = caller()
    # This runs before every outbound call, so the common cases take a short way.
    if not deadline.hidden and (cap is None or (type(cap) in (int, float) and 0 < cap < inf)):
        seconds = cap + 0.0 if cap and cap < left else left
        progress.issue(seconds, cap)
        return seconds

    return _shortened(cap, deadline, left, raises)


def _shortened(cap: Any, deadline: Deadline, left: float, raises: Raises) -> Any:
    progress, observing = deadline.progress, deadline.hidden

    def shorten(limit: Any) -> Any:
        if observing:
            value = limit
        elif limit is not None and limit < 0:
            raise exceeded(Cause.EXPIRED, "its cap is negative", raises)
        elif not (limit and limit < left):
            value = left + 0.0  # A new object, so that its identity is ours.
        elif isinstance(limit, int | float):
            value = limit + 0.0
        else:
            return limit
        progress.issue(value, float(limit) if limit and limit < inf else None)
        return value

    shortened = clamp(cap, shorten)
    return cap if observing else shortened


@overload
def remaining_ms(cap: int, *, raises: Raises = None) -> int: ...
@overload
def remaining_ms(cap: int | None = None, *, raises: Raises = None) -> int | None: ...
@overload
def remaining_ms(cap: float, *, raises: Raises = None) -> float: ...
def remaining_ms(cap: float | None = None, *, raises: Raises = None) -> float | None:
    """Like `remaining`, with the cap and the result in whole milliseconds, at least 1."""
    return _whole_units(cap, 1000, raises)


@overload
def remaining_whole_seconds(cap: int, *, raises: Raises = None) -> int: ...
@overload
def remaining_whole_seconds(cap: int | None = None, *, raises: Raises = None) -> int | None: ...
@overload
def remaining_whole_seconds(cap: float, *, raises: Raises = None) -> float: ...
def remaining_whole_seconds(cap: float | None = None, *, raises: Raises = None) -> float | None:
    """Like `remaining`, rounded down to whole seconds, but at least 1."""
    return _whole_units(cap, 1, raises)


def _whole_units(cap: float | None, per_second: int, raises: Raises) -> float | None:
    left = remaining(raises=raises)
    if left is None:
        return cap
    if cap is not None and cap < 0:
        raise exceeded(Cause.EXPIRED, "its cap is negative", raises)
    units = max(1, int(left * per_second))
    return cap if cap is not None and 0 < cap < units else units


def remaining_of(
    left: float | None, *, margin: float = 0.05, raises: Raises = None
) -> float | None:
    """Like `remaining`, for seconds left that a framework reports, as `time_remaining()` does.

    It keeps `margin` back. None and gRPC's huge number both mean that the caller set no deadline.
    """
    if left is None or left > _NO_DEADLINE:
        return remaining(raises=raises)
    if left - margin < SHORTEST_WAIT:
        raise exceeded(Cause.EXPIRED, also=raises)
    return remaining(left - margin, raises=raises)


def fits(seconds: float = 0) -> bool:
    """Whether `seconds` of work still fit before the margin. True with no deadline."""
    deadline = current()
    return deadline is None or has_time(deadline, seconds)


def check(need: float = 0, *, raises: Raises = None) -> None:
    """Raise DeadlineExceeded, also an instance of `raises`, unless `need` seconds are left."""
    deadline = active.get()
    if deadline is not None and not has_time(deadline, need):
        turn_down(deadline, Cause.TOO_LITTLE_TIME, f"{need:g} s needed", raises)


def has_time(deadline: Deadline, seconds: float = 0) -> bool:
    return deadline.usable() >= max(seconds, 0) + SHORTEST_WAIT


def turn_down(
    deadline: Deadline,
    cause: Cause = Cause.EXPIRED,
    detail: str = "",
    raises: Raises = None,
    event: Event | None = None,
) -> None:
    """Raise the refusal. Under observation, only record where it would have been."""
    if not deadline.hidden:
        raise deadline.refuse(cause, detail, raises, event)
    # An earlier wait that was left to run on would have been cut first.
    earlier = None if has_time(deadline) else deadline.progress.waiting_at
    deadline.note_refusal(cause, Event(earlier) if earlier else event)
