"""Propagation for urllib3 and requests. Each redirect and retry calls `urlopen` again."""

import functools
from contextvars import ContextVar
from math import inf
from typing import Any

from .. import _headers
from .._caps import clamp
from .._deadline import active
from .outbound import default_port, prepare

_OURS = {_headers.TIME_LEFT.lower(), _headers.ATTEMPT.lower()}


# Set while a stamped request is being sent, so that a redirect elsewhere can shed our headers.
_stamped: ContextVar[bool] = ContextVar("deadlines.stamped", default=False)


def patch(urllib3: Any) -> None:
    original = urllib3.HTTPConnectionPool.urlopen
    # Instrumentation may have wrapped it, so go by the documented order and not the signature.
    positional = ("method", "url", "body", "headers", "retries", "redirect", "assert_same_host")

    @functools.wraps(original)
    def urlopen(pool: Any, *args: Any, **kwargs: Any) -> Any:
        if active.get() is None or len(args) > len(positional):
            return original(pool, *args, **kwargs)
        kwargs |= zip(positional, args, strict=False)
        method, url = kwargs.pop("method"), kwargs.pop("url")
        timeout = kwargs.get("timeout", pool.timeout)
        if not (timeout is None or isinstance(timeout, int | float | urllib3.Timeout)):
            timeout = pool.timeout
        outbound = prepare(*_destination(urllib3, pool, url), _read_timeout(timeout))
        headers = pool.headers if kwargs.get("headers") is None else kwargs["headers"]
        if outbound or _stamped.get():
            kwargs["headers"] = headers = _without_ours(headers)
        if outbound is None:
            return original(pool, method, url, **kwargs)
        history = getattr(kwargs.get("retries"), "history", ())
        attempt = 1 + sum(not earlier.redirect_location for earlier in history)
        headers.update(outbound.headers(attempt))
        if attempt > 1 and 0 < (left := outbound.deadline.usable()) < inf:
            # urllib3 would give each retry the first attempt's timeout in full.
            kwargs["timeout"] = clamp(timeout, left)
        token = _stamped.set(True)
        try:
            response = original(pool, method, url, **kwargs)
        finally:
            _stamped.reset(token)
        outbound.on_status(response.status)
        return response

    urllib3.HTTPConnectionPool.urlopen = urlopen


def _without_ours(headers: Any) -> Any:
    kept = headers.copy() if hasattr(headers, "copy") else dict(headers)
    for name in [name for name in kept if name.lower() in _OURS]:
        del kept[name]
    return kept


def _destination(urllib3: Any, pool: Any, url: str) -> tuple[str | None, int]:
    if url.startswith("/") or (pool.proxy is None and "://" not in url):
        return pool.host, pool.port or default_port(pool.scheme)
    target = urllib3.util.parse_url(url)  # Through a forwarding proxy, the pool is the proxy's.
    return target.host, target.port or default_port(target.scheme)


def _read_timeout(timeout: Any) -> object:
    limits = (getattr(timeout, "_read", timeout), getattr(timeout, "total", None))
    return min((limit for limit in limits if isinstance(limit, int | float)), default=None)
