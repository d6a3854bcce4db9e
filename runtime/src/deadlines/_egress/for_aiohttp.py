"""Propagation for aiohttp clients. Each hop of a redirect is a new request, with new headers."""

import functools
from contextvars import ContextVar
from time import monotonic
from typing import Any

from .._deadline import SHORTEST_WAIT, active
from .outbound import Outbound, prepare


class _Call:
    """What the session knows and a single request does not, and the other way round."""

    def __init__(self, timeout: Any) -> None:
        total = getattr(timeout, "total", timeout)
        self._ends_at = (
            monotonic() + total if isinstance(total, int | float) and total > 0 else None
        )
        self.last_hop: Outbound | None = None

    def timeout(self) -> float | None:
        return None if self._ends_at is None else max(self._ends_at - monotonic(), SHORTEST_WAIT)


_call: ContextVar[_Call | None] = ContextVar("deadlines.aiohttp_call", default=None)


def patch(aiohttp: Any) -> None:
    original_request = aiohttp.ClientSession._request
    original_send = aiohttp.ClientRequest.send

    @functools.wraps(original_request)
    async def request(session: Any, *args: Any, **kwargs: Any) -> Any:
        if active.get() is None:
            return await original_request(session, *args, **kwargs)
        call = _Call(kwargs.get("timeout", session.timeout))
        token = _call.set(call)
        try:
            response = await original_request(session, *args, **kwargs)
        except aiohttp.ClientResponseError as error:  # From `raise_for_status=True`.
            if call.last_hop:
                call.last_hop.on_status(error.status)
            raise
        finally:
            _call.reset(token)
        if call.last_hop:
            call.last_hop.on_status(response.status)
        return response

    @functools.wraps(original_send)
    async def send(hop: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _call.get()) and hop.method != "CONNECT":
            call.last_hop = prepare(hop.url.host, hop.url.port, call.timeout())
            if call.last_hop:
                hop.headers.update(call.last_hop.headers())
        return await original_send(hop, *args, **kwargs)

    aiohttp.ClientSession._request = request
    aiohttp.ClientRequest.send = send
