"""Ingress for aiohttp servers."""

import asyncio
import contextlib
import functools
from contextvars import ContextVar
from typing import Any, Unpack

from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

from . import _headers
from ._deadline import Using
from ._errors import Cause
from ._ingress import Exchange
from ._interrupt import Interrupt
from ._libraries import around
from ._policy import Options, Policy

__all__ = ["install"]

# aiohttp tells a handler of a lost connection only by cancelling it, whatever its method.
_DISCONNECT_POLL = 0.05

# The request's body, and the exchange of each application that it has entered, outermost first.
_entered: ContextVar[tuple[StreamReader | None, tuple[Exchange, ...]]] = ContextVar(
    "deadlines.aiohttp_exchanges", default=(None, ())
)


def install(app: web.Application, budget: float | None, **options: Unpack[Options]) -> None:
    """Give each request to `app` a deadline: `install(app, budget=2.0)`."""
    policy = Policy(budget, options)
    if policy.mode == "off":
        return

    @web.middleware
    async def keep_deadline(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = [
            (name, value) for name in _headers.INBOUND for value in request.headers.getall(name, ())
        ]
        outer = [each for each in _entered.get()[1] if not each.settled]
        parent = outer[-1].deadline if outer else None
        exchange = Exchange(policy, request.method, request.path, headers, parent=parent)
        if cause := exchange.on_arrival():
            return _gateway_timeout(exchange, cause)
        token = _entered.set((request.content, (*outer, exchange)))
        handle = _handle_cancellably if exchange.cancels else _handle
        try:
            with contextlib.closing(exchange), Using(exchange.deadline):
                return await handle(exchange, request, handler)
        finally:
            _entered.reset(token)

    _stop_the_clock_for_uploads()
    app.middlewares.insert(0, keep_deadline)
    app.on_response_prepare.append(_release_stream)


async def _release_stream(request: web.Request, response: web.StreamResponse) -> None:
    # Streams and WebSockets start their response while the handler is still running.
    for exchange in reversed(_entered.get()[1]):
        if not exchange.settled:
            exchange.on_response(response.status, stands=True)
            response.headers.update(exchange.marks)


@functools.cache
def _stop_the_clock_for_uploads() -> None:
    @around(StreamReader, "_wait")
    async def wait(original: Any, reader: StreamReader, *args: Any) -> None:
        body, exchanges = _entered.get()
        with contextlib.ExitStack() as stack:
            for exchange in exchanges if reader is body else ():
                stack.enter_context(exchange)
            await original(reader, *args)


async def _handle(exchange: Exchange, request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await handler(request)
    except Exception as error:
        if isinstance(error, web.HTTPException):
            cause = _judge(exchange, error)
        else:
            cause = exchange.on_error(error)
        if cause is None:
            raise
        return _gateway_timeout(exchange, cause)
    cause = _judge(exchange, response)
    return _gateway_timeout(exchange, cause) if cause else response


async def _handle_cancellably(
    exchange: Exchange, request: web.Request, handler: Handler
) -> web.StreamResponse:
    loop = asyncio.get_running_loop()
    poll: asyncio.TimerHandle

    def poll_connection() -> None:
        nonlocal poll
        if request.transport is None or request.transport.is_closing():
            exchange.on_client_gone()
        elif not exchange.settled:
            poll = loop.call_later(_DISCONNECT_POLL, poll_connection)

    poll = loop.call_later(_DISCONNECT_POLL, poll_connection)
    interrupt = Interrupt(exchange.deadline)
    interrupt.arm()
    try:
        return await _handle(exchange, request, handler)
    except asyncio.CancelledError:
        if interrupt.finish():
            return _gateway_timeout(exchange, exchange.fail(interrupt.cause))
        exchange.fail(Cause.CANCELLED)
        raise
    finally:
        poll.cancel()
        interrupt.finish()


def _judge(exchange: Exchange, response: web.StreamResponse) -> Cause | None:
    if exchange.settled:
        return None
    cause = exchange.on_response(response.status)
    response.headers.update(exchange.marks)
    return cause


def _gateway_timeout(exchange: Exchange, cause: Cause) -> web.Response:
    headers, body = exchange.policy.gateway_timeout(cause)
    return web.Response(status=504, headers=headers, body=body)
