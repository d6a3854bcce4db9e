"""Reading the budget: how much is left, and whether some work fits."""

from datetime import timedelta
from math import inf
from time import monotonic
from typing import Any, TypeVar, overload

from ._caps import clamp
from ._deadline import SHORTEST_WAIT, active
from ._errors import Cause, exceeded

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
    zero, and a cap of None or 0 counts as "no limit". A spent budget raises DeadlineExceeded,
    which is also an instance of `raises`, so that an existing `except` clause still runs.
    """
    deadline = active.get()
    if deadline is None:
        return cap
    # This runs before every outbound call, so the common cases avoid further function calls.
    if deadline.parent is None:
        left = deadline.expires_at - deadline.margin - monotonic()
    else:
        left = deadline.usable()
    if left < SHORTEST_WAIT:
        raise deadline.refuse(raises=raises)
    if left == inf:
        return cap
    if cap is None:
        return left
    if type(cap) is int or type(cap) is float:
        return cap if 0 < cap < left else left
    return clamp(cap, left)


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
    deadline = active.get()
    return deadline is None or deadline.usable() >= max(seconds, 0) + SHORTEST_WAIT


def check(need: float = 0, *, raises: Raises = None) -> None:
    """Raise DeadlineExceeded, also an instance of `raises`, unless `need` seconds are left."""
    deadline = active.get()
    if deadline is not None and not fits(need):
        raise deadline.refuse(Cause.TOO_LITTLE_TIME, f"{need:g} s needed", raises)
