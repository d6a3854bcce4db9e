"""The interceptor for `grpc.aio.server`."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from contextlib import aclosing, closing
from time import monotonic
from typing import Any, Unpack

import grpc

from .._errors import Cause
from .._interrupt import Interrupt
from .._policy import Options, Policy
from .._uploads import Upload
from ._rpc import CLOCK_SLACK, Rpc, WatchedContext, rewrap, status_of
from ._server import wrap_sync


class AsyncDeadlineInterceptor(grpc.aio.ServerInterceptor):
    """`grpc.aio.server(interceptors=[AsyncDeadlineInterceptor(budget=2.0)])`.

    gRPC cancels any handler whose caller has given up. The service's own budget cancels only
    the methods that match a glob in `cancel`; the others stop at their next check.
    """

    def __init__(self, budget: float | None, **options: Unpack[Options]) -> None:
        self._policy = Policy(budget, options)

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], details: Any
    ) -> Any:
        handler = await continuation(details)
        if handler is None or self._policy.mode == "off":
            return handler
        begin = functools.partial(
            Rpc, self._policy, details, handler.response_streaming, arrived_at=monotonic()
        )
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
                return functools.partial(_serve, behaviour, begin, handler.request_streaming)
            return wrap_sync(behaviour, begin_in_thread, handler)

        return rewrap(handler, wrap)


class _Context(WatchedContext):
    """Also watched for the first message, for a catch-all's `abort` and for uploads."""

    async def read(self) -> Any:
        with self._rpc.exchange:
            return await self._context.read()

    async def write(self, message: Any) -> None:
        await _abort_for(self._rpc.on_message(), self._context)
        await self._context.write(message)

    async def abort(self, code: grpc.StatusCode, *args: Any, **kwargs: Any) -> None:
        await _abort_for(self._rpc.on_status(code), self._context)
        await self._context.abort(code, *args, **kwargs)


async def _serve(
    behaviour: Any, begin: Callable[[Any], Rpc], uploads: bool, request: Any, context: Any
) -> Any:
    with closing(begin(context)) as rpc:
        await _abort_for(rpc.exchange.on_arrival(), context)
        request = Upload(request, rpc.exchange) if uploads else request
        return await _answer(behaviour, rpc, request, context)


async def _answer(behaviour: Any, rpc: Rpc, request: Any, context: Any) -> Any:
    exchange = rpc.exchange
    interrupt = Interrupt(exchange.deadline)
    if exchange.cancels:
        interrupt.arm()
    response = None
    try:
        with rpc.in_force:
            response = await _run(behaviour, request, _Context(context, rpc))
        cause = rpc.on_status(context.code())
    except asyncio.CancelledError:
        if not interrupt.finish():
            rpc.on_terminated()
            if not exchange.deadline.hidden and exchange.deadline.time_left() < CLOCK_SLACK:
                exchange.fail(exchange.deadline.cause())
            raise
        cause = exchange.fail(interrupt.cause)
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
