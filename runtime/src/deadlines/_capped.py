"""`capped`: the time left for SDK calls that take no timeout, where they send through urllib3."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from math import inf
from typing import Any

from ._caps import clamp
from ._deadline import SHORTEST_WAIT, active

_capping: ContextVar[bool] = ContextVar("deadlines.capping", default=False)
_patching = threading.Lock()
# How many of `urlopen`'s parameters come before `timeout`.
_BEFORE_TIMEOUT = 7


@contextlib.contextmanager
def capped() -> Iterator[None]:
    """In this block, each request through urllib3 has its own timeouts cut to the time left.

    That covers requests, botocore and the SDKs built on them. Once the budget is spent nothing
    is sent, and the caller gets its library's usual timeout error.
    """
    outside = _capping.get()
    if active.get() is not None:
        with _patching:
            _patch_urllib3()
        _capping.set(True)
    try:
        yield
    finally:
        _capping.set(outside)


@functools.cache
def _patch_urllib3() -> None:
    urllib3 = importlib.import_module("urllib3")
    original = urllib3.HTTPConnectionPool.urlopen

    @functools.wraps(original)
    def urlopen(pool: Any, *args: Any, **kwargs: Any) -> Any:
        deadline = active.get() if _capping.get() else None
        if deadline is None or len(args) > _BEFORE_TIMEOUT or (left := deadline.usable()) == inf:
            return original(pool, *args, **kwargs)
        if left < SHORTEST_WAIT:
            refusal = deadline.refuse()
            raise urllib3.exceptions.ReadTimeoutError(pool, None, str(refusal)) from refusal
        timeout = kwargs.get("timeout", pool.timeout)
        is_given = timeout is None or isinstance(timeout, int | float | urllib3.Timeout)
        kwargs["timeout"] = clamp(timeout if is_given else pool.timeout, left)
        return original(pool, *args, **kwargs)

    urllib3.HTTPConnectionPool.urlopen = urlopen
