"""Ingress for ASGI applications on asyncio: FastAPI, Starlette, Quart and others."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, Unpack

from . import _headers
from ._blame import blame
from ._deadline import Using, active
from ._errors import Cause, DeadlineExceeded
from ._inbox import Inbox, Message, Receive
from ._ingress import REQUEST_KEY, Exchange
from ._interrupt import Interrupt, running_task
from ._policy import Options, Policy

__all__ = ["DeadlineMiddleware"]

_Scope = MutableMapping[str, Any]
_Send = Callable[[Message], Awaitable[None]]

_INBOUND = {name.encode(): name for name in _headers.INBOUND}

# Most requests are answered by then, and need no watcher.
_WATCH_AFTER = 0.01


class DeadlineMiddleware:
    """`app.add_middleware(DeadlineMiddleware, budget=2.0)`, or wrap the application."""

    def __init__(
        self, app: Callable[..., Awaitable[None]], budget: float | None, **options: Unpack[Options]
    ) -> None:
        self.app = app
        self._policy: Policy | Exception
        try:
            self._policy = Policy(budget, options)
        except (TypeError, ValueError) as error:
            # Starlette builds middleware at its first event, where raising would not stop a server.
            if running_task() is None:
                raise
            self._policy = error

    async def __call__(self, scope: _Scope, receive: Receive, send: _Send) -> None:
        policy = self._policy
        if isinstance(policy, Exception):
            if scope["type"] == "lifespan":
                await receive()
                await send({"type": "lifespan.startup.failed", "message": str(policy)})
            raise policy
        if scope["type"] != "http" or policy.mode == "off":
            await self.app(scope, receive, send)
            return
        headers = [
            (_INBOUND[name], value.decode("latin-1"))
            for name, value in scope["headers"]
            if name in _INBOUND
        ]
        exchange = Exchange(
            policy, scope["method"], scope["path"], headers, parent=scope.get(REQUEST_KEY)
        )
        request = (_Cancellable if exchange.cancels else _Request)(exchange, scope, receive, send)
        cause = exchange.on_arrival()
        if cause is None:
            scope[REQUEST_KEY] = exchange.deadline
            token = active.set(exchange.deadline)
            try:
                await self.app(scope, request.receive, request.send)
            except BaseException as error:
                cause = request.on_error(error)
                if cause is None and not request.explains(error):
                    raise
            finally:
                active.reset(token)
                request.close()
        if cause:
            await request.send_gateway_timeout(cause)


class _Request:
    _discarded = 0
    _has_whole_body = False
    _replaced: Cause | None = None

    def __init__(self, exchange: Exchange, scope: _Scope, receive: Receive, send: _Send) -> None:
        self._exchange = exchange
        self._scope = scope
        self._receive = receive
        self._send = send

    async def receive(self) -> Message:
        if self._has_whole_body:  # What is left to wait for is the disconnect.
            return await self._receive()
        with self._exchange:
            message = await self._receive()
        self._has_whole_body = not message.get("more_body")
        return message

    async def send(self, message: Message) -> None:
        if self._replaced:
            self._discarded += bool(message.get("more_body"))
            if self._discarded > 1:  # A stream that nobody reads would otherwise never end.
                raise DeadlineExceeded(self._replaced)
            return
        if message["type"] == "http.response.start":
            self._replaced = self._on_response(message["status"])
            if self._replaced:
                await self.send_gateway_timeout(self._replaced)
                return
            if self._exchange.marks:
                marks = _encode(self._exchange.marks)
                own = [pair for pair in message.get("headers", ()) if pair[0] not in dict(marks)]
                message = {**message, "headers": own + marks}
        await self._send(message)

    async def send_gateway_timeout(self, cause: Cause) -> None:
        headers, body = self._exchange.policy.gateway_timeout(cause)
        start = {"type": "http.response.start", "status": 504, "headers": _encode(headers.items())}
        try:
            with Using(None):  # The server may start the connection's next request from here.
                await self._send(start)
                await self._send({"type": "http.response.body", "body": body})
        except OSError:  # How some servers report that the client has left.
            if cause is not Cause.CLIENT_GONE:
                raise

    def _on_response(self, status: int) -> Cause | None:
        return self._exchange.on_response(status)

    def on_error(self, error: BaseException) -> Cause | None:
        return self._exchange.on_error(error) if isinstance(error, Exception) else None

    def explains(self, error: BaseException) -> bool:
        """Whether the 504 already sent covers `error`, which a catch-all may raise again."""
        if not self._replaced or not isinstance(error, Exception):
            return False
        return blame(self._exchange.deadline, error) is not None

    def close(self) -> None:
        self._exchange.close()


class _Cancellable(_Request):
    """A request on a `cancel` route, watched for its expiry and for its client leaving."""

    _watcher: asyncio.Task[None] | None = None

    def __init__(self, exchange: Exchange, scope: _Scope, receive: Receive, send: _Send) -> None:
        async def receive_outside() -> Message:
            # Reading may hand this context to the connection, and so to its later requests.
            with Using(None):
                return await receive()

        self._inbox = Inbox(receive_outside, exchange)
        super().__init__(exchange, scope, self._inbox.receive, send)
        self._interrupt = Interrupt(exchange.deadline)
        # A timer runs in its maker's context, so each request has its own.
        self._timer = asyncio.get_running_loop().call_later(_WATCH_AFTER, self._watch)

    def _watch(self) -> None:
        if self._exchange.settled:
            return
        expects_continue = any(name == b"expect" for name, _ in self._scope["headers"])
        self._watcher = asyncio.create_task(self._inbox.watch(expects_continue=expects_continue))
        self._interrupt.arm(only_if=self._can_cancel)

    def _can_cancel(self) -> bool:
        # Cancelling the wait for a sync endpoint would close its dependencies under its thread.
        endpoint = self._scope.get("endpoint")
        return not inspect.isroutine(endpoint) or inspect.iscoroutinefunction(endpoint)

    def _on_response(self, status: int) -> Cause | None:
        self._interrupt.disarm()
        return super()._on_response(status)

    def on_error(self, error: BaseException) -> Cause | None:
        exchange, interrupted = self._exchange, self._interrupt.finish()
        if not isinstance(error, asyncio.CancelledError):
            return super().on_error(error)
        if interrupted and not exchange.settled:
            return exchange.fail(self._interrupt.cause)
        exchange.fail(Cause.CANCELLED)
        return None

    def close(self) -> None:
        self._timer.cancel()
        if self._watcher is not None:
            self._watcher.cancel()
        self._interrupt.finish()
        super().close()


def _encode(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers]
