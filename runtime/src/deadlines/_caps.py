"""Changes each limit in a timeout of any shape, without importing the library it is for."""

import copy
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

Change = Callable[[Any], Any]


def clamp(cap: Any, change: Change) -> Any:
    """Return `cap` in its own shape, with `change` applied to each number or None in it."""
    if cap is None or isinstance(cap, int | float | Real | Decimal):
        return change(cap)
    if isinstance(cap, tuple | list):
        rebuild = getattr(cap, "_make", type(cap))
        return rebuild(clamp(field, change) for field in cap)
    if isinstance(cap, timedelta):
        return timedelta(seconds=change(cap.total_seconds()))
    for base in type(cap).__mro__:
        if clamp_object := _TIMEOUT_CLASSES.get((base.__module__.partition(".")[0], base.__name__)):
            return clamp_object(cap, change)
    # A sentinel such as "use the client's default": replacing it could lengthen the wait.
    return cap


def _with_clamped(cap: Any, change: Change, *fields: str) -> Any:
    clamped = copy.copy(cap)
    for field in fields:
        object.__setattr__(clamped, field, clamp(getattr(cap, field), change))
    return clamped


def _httpx(cap: Any, change: Change) -> Any:
    return _with_clamped(cap, change, "connect", "read", "write", "pool")


def _urllib3(cap: Any, change: Change) -> Any:
    return _with_clamped(cap, change, "total", "_connect", "_read")


def _aiohttp(cap: Any, change: Change) -> Any:
    phases = [name for name in ("connect", "sock_connect", "sock_read") if getattr(cap, name)]
    clamped = _with_clamped(cap, change, "total", *phases)
    total = clamped.total
    if total != cap.total and total and total >= getattr(cap, "ceil_threshold", total + 1):
        # Above this threshold aiohttp rounds up to a whole second, which would overshoot.
        object.__setattr__(clamped, "ceil_threshold", total + 1)
    return clamped


_TIMEOUT_CLASSES: dict[tuple[str, str], Callable[[Any, Change], Any]] = {
    ("httpx", "Timeout"): _httpx,
    ("httpx2", "Timeout"): _httpx,
    # These SDKs re-export the class and rewrite its `__module__`.
    ("openai", "Timeout"): _httpx,
    ("anthropic", "Timeout"): _httpx,
    ("urllib3", "Timeout"): _urllib3,
    ("aiohttp", "ClientTimeout"): _aiohttp,
}
