"""The interceptor for `grpc.aio.server`."""

import asyncio
import fnmatch
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from time import monotonic
from typing import Any

import grpc

from .._errors import Cause
from .._ingress import Policy, Routes
from .._interrupt import Interrupt
from ._rpc import Rpc, rewrap, status_of
from ._server import wrap_sync


class AsyncDeadlineInterceptor(grpc.aio.ServerInterceptor):
    """`grpc.aio.server(interceptors=[AsyncDeadlineInterceptor(budget=2.0)])`.

    gRPC cancels any handler whose caller has given up. The service's own budget cancels only
    the methods that match a glob in `reads`; the others stop at their next check.
    """

    def __init__(
        self,
        budget: float | None,
        *,
        margin: float | None = None,
        routes: Routes | None = None,
        reads: Iterable[str] = (),
    ) -> None:
        self._policy = Policy(budget, margin, routes)
        self._reads = [reads] if isinstance(reads, str) else list(reads)

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], details: Any
    ) -> Any:
        handler = await continuation(details)
        if handler is None:
            return None
        begin = functools.partial(Rpc, self._policy, details, arrived_at=monotonic())
        is_read = any(fnmatch.fnmatchcase(details.method, glob) for glob in self._reads)

        task = asyncio.current_task()

        def begin_in_thread(context: Any) -> Rpc:
            # A sync handler's callbacks do not run on cancellation here, but this task ends.
            rpc = begin(context)
            if task is not None:
                task.get_loop().call_soon_threadsafe(
                    task.add_done_callback, lambda done: rpc.on_terminated()
                )
            return rpc

        def wrap(behaviour: Any) -> Any:
            if inspect.iscoroutinefunction(behaviour) or inspect.isasyncgenfunction(behaviour):
                return functools.partial(_serve, behaviour, begin, is_read)
            return wrap_sync(behaviour, begin_in_thread, handler.response_streaming)

        return rewrap(handler, wrap)


class _Context:
    """The servicer context, watched for the first message and for a catch-all's `abort`."""

    def __init__(self, context: Any, rpc: Rpc) -> None:
        self._context = context
        self._rpc = rpc

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    async def write(self, message: Any) -> None:
        await _abort_for(self._rpc.on_message(), self._context)
        await self._context.write(message)

    async def abort(self, code: grpc.StatusCode, *args: Any, **kwargs: Any) -> None:
        await _abort_for(self._rpc.on_status(code), self._context)
        await self._context.abort(code, *args, **kwargs)


async def _serve(
    behaviour: Any, begin: Callable[[Any], Rpc], is_read: bool, request: Any, context: Any
) -> Any:
    rpc = begin(context)
    exchange = rpc.exchange
    await _abort_for(exchange.on_arrival(), context)
    interrupt = Interrupt(exchange.deadline)
    if is_read:
        interrupt.arm()
    response = None
    try:
        with rpc.in_force:
            response = await _run(behaviour, request, _Context(context, rpc))
        cause = rpc.on_status(context.code())
    except asyncio.CancelledError:
        if not interrupt.finish():
            rpc.on_terminated()
            exchange.fail(exchange.deadline.cause())
            raise
        cause = exchange.fail(exchange.deadline.cause())
    except grpc.aio.AbortError:
        raise
    except Exception as error:
        cause = rpc.on_error(error, context.code())
        if cause is None:
            raise
    finally:
        interrupt.finish()
    await _abort_for(cause, context)
    return response


async def _run(behaviour: Any, request: Any, context: _Context) -> Any:
    if not inspect.isasyncgenfunction(behaviour):
        return await behaviour(request, context)
    async with aclosing(behaviour(request, context)) as responses:
        async for response in responses:
            await context.write(response)
    return None


async def _abort_for(cause: Cause | None, context: Any) -> None:
    if cause is not None:
        await context.abort(*status_of(cause))
