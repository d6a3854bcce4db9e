"""Ingress for aiohttp servers."""

import asyncio
from contextvars import ContextVar

from aiohttp import web
from aiohttp.typedefs import Handler

from . import _headers
from ._deadline import Deadline, Using
from ._errors import Cause
from ._ingress import READ_METHODS, Exchange, Policy, Routes, gateway_timeout
from ._interrupt import Interrupt

__all__ = ["install"]

# aiohttp tells a handler of a lost connection only by cancelling it, whatever its method.
_DISCONNECT_POLL = 0.05

# The deadline that a parent application has already started for this request.
_outer: ContextVar[Deadline | None] = ContextVar("deadlines.outer", default=None)


def install(
    app: web.Application,
    budget: float | None,
    *,
    margin: float | None = None,
    routes: Routes | None = None,
) -> None:
    """Give each request to `app` a deadline: `install(app, budget=2.0)`."""
    policy = Policy(budget, margin, routes)
    in_progress: ContextVar[Exchange | None] = ContextVar("deadlines.exchange", default=None)

    @web.middleware
    async def keep_deadline(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = [
            (name, value) for name in _headers.INBOUND for value in request.headers.getall(name, ())
        ]
        exchange = Exchange(policy, request.method, request.path, headers, parent=_outer.get())
        if cause := exchange.on_arrival():
            return _gateway_timeout(cause)
        outer, own = _outer.set(exchange.deadline), in_progress.set(exchange)
        try:
            with Using(exchange.deadline):
                return await _handle(exchange, request, handler)
        finally:
            _outer.reset(outer)
            in_progress.reset(own)

    async def release_stream(request: web.Request, response: web.StreamResponse) -> None:
        # Streams and WebSockets start their response while the handler is still running.
        if (exchange := in_progress.get()) and not exchange.settled:
            exchange.on_committed_response(response.status)
            response.headers.update(exchange.marks)

    app.middlewares.insert(0, keep_deadline)
    app.on_response_prepare.append(release_stream)


async def _handle(exchange: Exchange, request: web.Request, handler: Handler) -> web.StreamResponse:
    loop = asyncio.get_running_loop()
    poll: asyncio.TimerHandle

    def poll_connection() -> None:
        nonlocal poll
        if request.transport is None or request.transport.is_closing():
            exchange.deadline.cancel(Cause.CLIENT_GONE)
        elif not exchange.settled:
            poll = loop.call_later(_DISCONNECT_POLL, poll_connection)

    poll = loop.call_later(_DISCONNECT_POLL, poll_connection)
    interrupt = Interrupt(exchange.deadline)
    if request.method in READ_METHODS:
        interrupt.arm()
    try:
        response = await handler(request)
    except asyncio.CancelledError:
        if interrupt.finish():
            return _gateway_timeout(exchange.fail(exchange.deadline.cause()))
        exchange.fail(Cause.CANCELLED)
        raise
    except Exception as error:
        if isinstance(error, web.HTTPException):
            cause = _judge(exchange, error)
        else:
            cause = exchange.on_error(error)
        if cause is None:
            raise
        return _gateway_timeout(cause)
    finally:
        poll.cancel()
        interrupt.finish()
    cause = _judge(exchange, response)
    return _gateway_timeout(cause) if cause else response


def _judge(exchange: Exchange, response: web.StreamResponse) -> Cause | None:
    if exchange.settled:
        return None
    cause = exchange.on_response(response.status)
    response.headers.update(exchange.marks)
    return cause


def _gateway_timeout(cause: Cause) -> web.Response:
    headers, body = gateway_timeout(cause)
    return web.Response(status=504, headers=headers, body=body)
