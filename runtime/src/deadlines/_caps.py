"""Clamps a timeout of any shape to the time left, without importing the library it is for."""

import copy
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any


def clamp(cap: Any, left: float) -> Any:
    """Return `cap` with no field above `left`. None, zero and negatives mean "no limit"."""
    if cap is None:
        return left
    if isinstance(cap, int | float | Real | Decimal):
        return cap if 0 < float(cap) < left else left
    if isinstance(cap, tuple | list):
        rebuild = getattr(cap, "_make", type(cap))
        return rebuild(clamp(field, left) for field in cap)
    if isinstance(cap, timedelta):
        return cap if 0 < cap.total_seconds() < left else timedelta(seconds=left)
    for base in type(cap).__mro__:
        if clamp_object := _TIMEOUT_CLASSES.get((base.__module__.partition(".")[0], base.__name__)):
            return clamp_object(cap, left)
    # A sentinel such as "use the client's default": replacing it could lengthen the wait.
    return cap


def _with_clamped(cap: Any, left: float, *fields: str) -> Any:
    clamped = copy.copy(cap)
    for field in fields:
        object.__setattr__(clamped, field, clamp(getattr(cap, field), left))
    return clamped


def _httpx(cap: Any, left: float) -> Any:
    return _with_clamped(cap, left, "connect", "read", "write", "pool")


def _urllib3(cap: Any, left: float) -> Any:
    return _with_clamped(cap, left, "total", "_connect", "_read")


def _aiohttp(cap: Any, left: float) -> Any:
    phases = [name for name in ("connect", "sock_connect", "sock_read") if getattr(cap, name)]
    clamped = _with_clamped(cap, left, "total", *phases)
    if clamped.total + 1 > left >= getattr(cap, "ceil_threshold", left + 1):
        # Above this threshold aiohttp rounds up to a whole second, which would overshoot.
        object.__setattr__(clamped, "ceil_threshold", left + 1)
    return clamped


_TIMEOUT_CLASSES: dict[tuple[str, str], Callable[[Any, float], Any]] = {
    ("httpx", "Timeout"): _httpx,
    ("httpx2", "Timeout"): _httpx,
    # These SDKs re-export the class and rewrite its `__module__`.
    ("openai", "Timeout"): _httpx,
    ("anthropic", "Timeout"): _httpx,
    ("urllib3", "Timeout"): _urllib3,
    ("aiohttp", "ClientTimeout"): _aiohttp,
}
