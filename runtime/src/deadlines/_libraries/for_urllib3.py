"""urllib3, and so requests and the SDKs on them. `for_http_client` does the sending.

The hook is below `urlopen`, which instrumentation wraps, and which each retry calls again.
"""

import copy
import importlib
from typing import Any

from .._attempts import longest_pause
from .._budget import has_time
from .._calls import begin, latest
from .._errors import Cause, DeadlineExceeded
from .._hosts import is_strict, prepare
from . import around
from .for_http_client import attach, bound_connect, destination, detach


def patch(module: Any) -> None:
    errors = importlib.import_module("urllib3.exceptions")
    for connection_class in (module.HTTPConnection, module.HTTPSConnection):
        bound_connect(connection_class, (TimeoutError, errors.ConnectTimeoutError))

    @around(module.HTTPConnectionPool, "_make_request")
    def make_request(
        original: Any, pool: Any, connection: Any, method: str, url: str, *args: Any, **kwargs: Any
    ) -> Any:
        timeout = pool._get_timeout(kwargs["timeout"]) if "timeout" in kwargs else pool.timeout
        target = destination(connection, url)
        try:
            outbound = prepare(method, *target, timeout)
        except DeadlineExceeded as refusal:
            if is_strict(*target):
                raise
            # As an OSError, it would pass for a lost connection.
            raise errors.ReadTimeoutError(pool, url, str(refusal)) from refusal
        if outbound is None:
            return original(pool, connection, method, url, *args, **kwargs)
        history = getattr(kwargs.get("retries"), "history", ())
        attempt = 1 + sum(not each.redirect_location for each in history)
        if attempt > 1 and outbound.is_named and has_time(outbound.call.deadline):
            outbound.call.bounded = True  # urllib3 would give it the first attempt's timeout.
        attach(connection, outbound, attempt)
        try:
            kwargs["timeout"] = outbound.call.own_timeout
            return original(pool, connection, method, url, *args, **kwargs)
        finally:
            detach(connection)

    @around(module.HTTPConnectionPool, "_get_conn")
    def get_conn(original: Any, pool: Any, timeout: float | None = None) -> Any:
        host, empty = f"{pool.host}:{pool.port}", errors.EmptyPoolError
        call = begin("pool", host, writes=False, raises=empty) if pool.block else None
        if call is None:
            return original(pool, timeout)
        return call.wait(timeout, lambda seconds: original(pool, seconds), empty, empty)

    @around(module.Retry, "increment")
    def increment(original: Any, policy: Any, *args: Any, **kwargs: Any) -> Any:
        for reason in getattr(kwargs.get("error"), "args", ()):
            if isinstance(reason, DeadlineExceeded):
                raise reason
        following, call = original(policy, *args, **kwargs), latest()
        response = kwargs.get("response")
        if call is None or not call.bounded or (response and response.get_redirect_location()):
            return following
        if has_time(call.deadline, longest_pause(following, response)):
            return following
        call.deadline.note_refusal(Cause.RETRY_REFUSED, call.event())
        if call.deadline.hidden:
            return following
        # Fail exactly as the last permitted attempt would, so that existing handlers still match.
        exhausted = copy.copy(policy)
        exhausted.total = 0
        return original(exhausted, *args, **kwargs)
