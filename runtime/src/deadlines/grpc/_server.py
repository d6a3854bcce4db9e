"""The interceptor for `grpc.server`."""

import functools
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

import grpc

from .._errors import Cause, DeadlineExceeded
from .._ingress import Policy, Routes
from ._rpc import Rpc, rewrap, status_of

_END = object()


class DeadlineInterceptor(grpc.ServerInterceptor):
    """`grpc.server(pool, interceptors=[DeadlineInterceptor(budget=2.0)])`.

    Routes are globs over full method names, such as `/shop.Reports/*`.
    """

    def __init__(
        self, budget: float | None, *, margin: float | None = None, routes: Routes | None = None
    ) -> None:
        self._policy = Policy(budget, margin, routes)

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        if handler is None:
            return None
        # The clock starts here, so that the wait for a worker thread counts.
        begin = functools.partial(Rpc, self._policy, details, arrived_at=monotonic())
        return rewrap(handler, lambda inner: wrap_sync(inner, begin, handler.response_streaming))


def wrap_sync(behaviour: Any, begin: Callable[[Any], Rpc], streams: bool) -> Any:
    if getattr(behaviour, "experimental_non_blocking", False):
        return behaviour  # It answers through a callback after returning, as health checks do.

    def start(context: Any) -> tuple[Rpc, Any]:
        rpc = begin(context)
        if context.add_callback(rpc.on_terminated) is False:
            rpc.on_terminated()
        _abort_for(rpc.exchange.on_arrival(), context)
        return rpc, context if hasattr(context, "code") else _BridgedContext(context, rpc)

    def step(rpc: Rpc, context: Any, work: Callable[[], Any]) -> Any:
        try:
            with rpc.in_force:
                return work()
        except Exception as error:
            _abort_for(rpc.on_error(error, context.code()), context)
            raise

    def respond(request: Any, context: Any) -> Any:
        rpc, context = start(context)
        response = step(rpc, context, lambda: behaviour(request, context))
        _abort_for(rpc.on_status(context.code()), context)
        return response

    def stream(request: Any, context: Any) -> Iterator[Any]:
        rpc, context = start(context)
        responses = step(rpc, context, lambda: iter(behaviour(request, context)))
        while (response := step(rpc, context, lambda: next(responses, _END))) is not _END:
            _abort_for(rpc.on_message(), context)
            yield response
        _abort_for(rpc.on_status(context.code()), context)

    wrapper: Any = stream if streams else respond
    wrapper.experimental_thread_pool = getattr(behaviour, "experimental_thread_pool", None)
    return wrapper


class _BridgedContext:
    """What an aio server gives a sync handler: it has no `code`, and `abort` answers at once."""

    def __init__(self, context: Any, rpc: Rpc) -> None:
        self._context = context
        self._rpc = rpc
        self._code: grpc.StatusCode | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def code(self) -> grpc.StatusCode | None:
        return self._code

    def set_code(self, code: grpc.StatusCode) -> None:
        self._code = code
        self._context.set_code(code)

    def abort(self, code: grpc.StatusCode, *args: Any, **kwargs: Any) -> None:
        _abort_for(self._rpc.on_status(code), self._context)
        self._code = code
        self._context.abort(code, *args, **kwargs)


def _abort_for(cause: Cause | None, context: Any) -> None:
    if cause is not None:
        context.abort(*status_of(cause))
        raise DeadlineExceeded(cause)  # Under an aio server, `abort` returns.
