"""aiohttp clients. Each hop of a redirect is a new request, with new headers."""

import asyncio
import importlib
from contextvars import ContextVar
from math import inf
from typing import Any

from .._calls import Call
from .._deadline import SHORTEST_WAIT
from .._hosts import Outbound, named, prepare
from . import around


class _Request:
    """What the session knows and a single hop does not, and the other way round."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.last_hop: Outbound | None = None


_request: ContextVar[_Request | None] = ContextVar("deadlines.aiohttp_request", default=None)


def patch(client: Any) -> None:
    helpers = importlib.import_module("aiohttp.helpers")
    timer_class = type("Timer", (_Timer, helpers.TimerContext), {})

    @around(client.ClientSession, "_request")
    async def request(
        original: Any, session: Any, method: str, str_or_url: Any, **kwargs: Any
    ) -> Any:
        try:
            url = session._build_url(str_or_url)
        except ValueError:  # aiohttp has an error of its own for this.
            return await original(session, method, str_or_url, **kwargs)
        timeout = kwargs.get("timeout", session.timeout)
        outbound = prepare(method, url.host, url.port, timeout)
        if outbound is None:
            return await original(session, method, str_or_url, **kwargs)
        sending = _Request(outbound.call)
        kwargs["timeout"] = outbound.call.own_timeout
        token = _request.set(sending)
        try:
            response = await original(session, method, str_or_url, **kwargs)
        except client.ClientResponseError as error:  # From `raise_for_status=True`.
            if sending.last_hop:
                sending.last_hop.on_status(error.status)
            raise
        finally:
            _request.reset(token)
        if sending.last_hop:
            sending.last_hop.on_status(response.status)
        return response

    @around(client.ClientRequest, "send")
    async def send(original: Any, hop: Any, *args: Any, **kwargs: Any) -> Any:
        if (sending := _request.get()) and hop.method != "CONNECT":
            sending.last_hop = Outbound(sending.call, bool(named(hop.url.host, hop.url.port)))
            hop.headers.update(sending.last_hop.headers())
        return await original(hop, *args, **kwargs)

    @around(helpers.TimeoutHandle, "timer")
    def timer(original: Any, handle: Any) -> Any:
        if (sending := _request.get()) is None or not sending.call.bounded:
            return original(handle)
        bounded = timer_class(asyncio.get_running_loop())
        bounded.call = sending.call
        handle.register(bounded.timeout)
        return bounded


class _Timer:
    """Added to the timer that is around each of a request's waits, its body's included."""

    call: Call
    _tasks: list[Any]
    _alarm: asyncio.TimerHandle | None = None

    def __enter__(self: Any) -> Any:
        entered = super().__enter__()  # type: ignore[misc]
        if self._alarm is None:
            self._arm()
        return entered

    def __exit__(self: Any, *exc_info: Any) -> Any:
        try:
            with self.call:
                return super().__exit__(*exc_info)  # type: ignore[misc]
        finally:
            if self._alarm is not None and not self._tasks:
                self._alarm.cancel()
                self._alarm = None

    def _arm(self) -> None:
        if (left := self.call.left()) < inf:
            self._alarm = asyncio.get_running_loop().call_later(max(left, 0), self._ring)

    def _ring(self: Any) -> None:
        if self.call.left() < SHORTEST_WAIT:
            self.timeout()
        else:
            self._arm()
