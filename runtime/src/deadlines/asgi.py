"""Ingress for ASGI applications on asyncio: FastAPI, Starlette, Quart and others."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from . import _headers
from ._blame import blame
from ._deadline import active
from ._errors import Cause, DeadlineExceeded
from ._inbox import Inbox, Message, Receive
from ._ingress import READ_METHODS, REQUEST_KEY, Exchange, Policy, Routes, gateway_timeout
from ._interrupt import Interrupt

__all__ = ["DeadlineMiddleware"]

_Scope = MutableMapping[str, Any]
_Send = Callable[[Message], Awaitable[None]]

_INBOUND = {name.encode(): name for name in _headers.INBOUND}

# Most requests are answered by then, and need no watcher.
_WATCH_AFTER = 0.01


class DeadlineMiddleware:
    """`app.add_middleware(DeadlineMiddleware, budget=2.0)`, or wrap the application."""

    def __init__(
        self,
        app: Callable[..., Awaitable[None]],
        budget: float | None,
        *,
        margin: float | None = None,
        routes: Routes | None = None,
    ) -> None:
        self.app = app
        self._policy = Policy(budget, margin, routes)

    async def __call__(self, scope: _Scope, receive: Receive, send: _Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers = []
        for name, value in scope["headers"]:
            if name in _INBOUND:
                headers.append((_INBOUND[name], value.decode("latin-1")))
        exchange = Exchange(
            self._policy, scope["method"], scope["path"], headers, parent=scope.get(REQUEST_KEY)
        )
        if cause := exchange.on_arrival():
            await _send_gateway_timeout(send, cause)
            return
        scope[REQUEST_KEY] = exchange.deadline
        request = _Request(exchange, scope, receive, send)
        # A timer runs in its maker's context, so each request has its own.
        timer = request.interrupt.task.get_loop().call_later(_WATCH_AFTER, request.watch)
        token = active.set(exchange.deadline)
        try:
            await self.app(scope, request.receive, request.send)
        except BaseException as error:
            cause = request.on_error(error)
            if cause is None and not request.explains(error):
                raise
        finally:
            active.reset(token)
            timer.cancel()
            if request.watcher is not None:
                request.watcher.cancel()
                request.interrupt.finish()
        if cause:
            await _send_gateway_timeout(send, cause)


class _Request:
    __slots__ = (
        "_discarded",
        "_exchange",
        "_inbox",
        "_receive",
        "_scope",
        "_send",
        "interrupt",
        "replaced",
        "watcher",
    )

    def __init__(self, exchange: Exchange, scope: _Scope, receive: Receive, send: _Send) -> None:
        self._exchange = exchange
        self._scope = scope
        self._send = send
        self._discarded = 0
        self._receive = receive
        self._inbox: Inbox | None = None
        self.interrupt = Interrupt(exchange.deadline)
        self.replaced: Cause | None = None
        self.watcher: asyncio.Task[None] | None = None

    @property
    def inbox(self) -> Inbox:
        # A quick handler that reads no body never needs one.
        self._inbox = self._inbox or Inbox(self._receive, self._exchange.deadline)
        return self._inbox

    async def receive(self) -> Message:
        return await self.inbox.receive()

    async def send(self, message: Message) -> None:
        if self.replaced:
            self._discarded += bool(message.get("more_body"))
            if self._discarded > 1:  # A stream that nobody reads would otherwise never end.
                raise DeadlineExceeded(self.replaced)
            return
        if message["type"] == "http.response.start":
            self.interrupt.disarm()
            self.replaced = self._exchange.on_response(message["status"])
            if self.replaced:
                await _send_gateway_timeout(self._send, self.replaced)
                return
            if self._exchange.marks:
                marks = _encode(dict(self._exchange.marks))
                message = {**message, "headers": [*message.get("headers", ()), *marks]}
        await self._send(message)

    def on_error(self, error: BaseException) -> Cause | None:
        exchange = self._exchange
        interrupted = self.interrupt.finish()
        if not isinstance(error, asyncio.CancelledError):
            return exchange.on_error(error)
        if interrupted and not exchange.settled:
            return exchange.fail(exchange.deadline.cause())
        exchange.fail(Cause.CANCELLED)
        return None

    def explains(self, error: BaseException) -> bool:
        """Whether the 504 already sent covers `error`, which a catch-all may raise again."""
        if not self.replaced or not isinstance(error, Exception):
            return False
        return blame(self._exchange.deadline, error) is not None

    def watch(self) -> None:
        if self._exchange.settled:
            return
        expects_continue = any(name == b"expect" for name, _ in self._scope["headers"])
        self.watcher = asyncio.create_task(self.inbox.watch(expects_continue=expects_continue))
        self.interrupt.arm(only_if=self._can_cancel)

    def _can_cancel(self) -> bool:
        # Cancelling the wait for a sync endpoint would close its dependencies under its thread.
        endpoint = self._scope.get("endpoint")
        in_thread = inspect.isroutine(endpoint) and not inspect.iscoroutinefunction(endpoint)
        return self._scope["method"] in READ_METHODS and not in_thread


async def _send_gateway_timeout(send: _Send, cause: Cause) -> None:
    headers, body = gateway_timeout(cause)
    try:
        await send({"type": "http.response.start", "status": 504, "headers": _encode(headers)})
        await send({"type": "http.response.body", "body": body})
    except OSError:  # How some servers report that the client has left.
        if cause is not Cause.CLIENT_GONE:
            raise


def _encode(headers: dict[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]
