"""The interceptor for `grpc.server`."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, Unpack

import grpc

from .._errors import Cause, DeadlineExceeded
from .._policy import Options, Policy
from .._uploads import Upload
from ._rpc import Rpc, WatchedContext, rewrap, status_of

_END = object()


class DeadlineInterceptor(grpc.ServerInterceptor):
    """`grpc.server(pool, interceptors=[DeadlineInterceptor(budget=2.0)])`.

    Routes are globs over full method names, such as `/shop.Reports/*`.
    """

    def __init__(self, budget: float | None, **options: Unpack[Options]) -> None:
        self._policy = Policy(budget, options)

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        if handler is None or self._policy.mode == "off":
            return handler
        # The clock starts here, so that the wait for a worker thread counts.
        begin = functools.partial(
            Rpc, self._policy, details, handler.response_streaming, arrived_at=monotonic()
        )
        return rewrap(handler, lambda inner: wrap_sync(inner, begin, handler))


def wrap_sync(behaviour: Any, begin: Callable[[Any], Rpc], handler: Any) -> Any:
    if getattr(behaviour, "experimental_non_blocking", False):
        return behaviour  # It answers through a callback after returning, as health checks do.

    @contextlib.contextmanager
    def started(request: Any, context: Any) -> Iterator[tuple[Rpc, Any, Any]]:
        with contextlib.closing(begin(context)) as rpc:
            if context.add_callback(rpc.on_terminated) is False:
                rpc.on_terminated()
            _abort_for(rpc.exchange.on_arrival(), context)
            watched = (WatchedContext if hasattr(context, "code") else _BridgedContext)(
                context, rpc
            )
            yield (
                rpc,
                Upload(request, rpc.exchange) if handler.request_streaming else request,
                watched,
            )

    def step(rpc: Rpc, context: Any, work: Callable[[], Any]) -> Any:
        try:
            with rpc.in_force:
                return work()
        except Exception as error:
            _abort_for(rpc.on_error(error, context.code()), context)
            raise

    def respond(request: Any, context: Any) -> Any:
        with started(request, context) as (rpc, request, context):
            response = step(rpc, context, lambda: behaviour(request, context))
            _abort_for(rpc.on_status(context.code()), context)
            return response

    def stream(request: Any, context: Any) -> Iterator[Any]:
        with started(request, context) as (rpc, request, context):
            responses = step(rpc, context, lambda: iter(behaviour(request, context)))
            while (response := step(rpc, context, lambda: next(responses, _END))) is not _END:
                _abort_for(rpc.on_message(), context)
                yield response
            _abort_for(rpc.on_status(context.code()), context)

    wrapper: Any = stream if handler.response_streaming else respond
    wrapper.experimental_thread_pool = getattr(behaviour, "experimental_thread_pool", None)
    return wrapper


class _BridgedContext(WatchedContext):
    """What an aio server gives a sync handler: it has no `code`, and `abort` answers at once."""

    _code: grpc.StatusCode | None = None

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
