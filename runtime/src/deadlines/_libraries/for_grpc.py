"""gRPC clients: writes on every channel; time left, attempt and cancellation to named hosts."""

import asyncio
import contextlib
import functools
import importlib
import re
from collections.abc import Callable
from math import inf
from typing import Any

import grpc

from .. import _headers
from .._errors import exceeded
from .._hosts import Outbound, named, prepare
from .._writes import note_write
from . import around

_Address = tuple[str, int]
_TARGET = re.compile(r"(?:(?:dns|xds):(?://[^/]*/)?|ipv[46]:)?(\[[^]]+]|[^:/,]+)(?::(\d+))?")
_OURS = {_headers.TIME_LEFT.lower(), _headers.ATTEMPT.lower()}
_READ = re.compile(
    r"(Batch)?(Get|List|Describe|Read|Search|Query|Find|Look[uU]p|Fetch|Count|Check|Watch|Exists)"
    r"(?![a-z])"
)
_ALSO_WRITES = re.compile(r"(And|Or)[A-Z]|Check(Out|In)(?![a-z])")
_KINDS = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")


def _writes(method: str | bytes) -> bool:
    name = (method.decode() if isinstance(method, bytes) else method).rpartition("/")[2]
    return not _READ.match(name) or bool(_ALSO_WRITES.search(name))


def _prepare(address: _Address, method: Any, timeout: Any, raises: Any) -> Outbound | None:
    outbound = prepare("RPC", *address, timeout, raises, writes=_writes(method))
    return outbound if outbound and outbound.is_named else None


def patch(module: Any) -> None:
    def watch(original: Any, method: Any, *args: Any, **kwargs: Any) -> Any:
        # An aio channel's interceptors run later, and ours must see the write before it counts.
        is_ours = any(isinstance(each, _Interceptor) for each in _interceptors_of(method))
        if not is_ours and _writes(method._method):
            note_write("RPC")
        return original(method, *args, **kwargs)

    for channels in map(importlib.import_module, ("grpc._channel", "grpc.aio._channel")):
        for name, kind in vars(channels).items():
            if name.endswith(tuple(f"{each}MultiCallable" for each in _KINDS)):
                for start in {"__call__", "with_call", "future"} & set(vars(kind)):
                    around(kind, start)(watch)
    for name in ("insecure_channel", "secure_channel"):
        setattr(module, name, _sync_factory(getattr(module, name)))
    module.aio.insecure_channel = _aio_factory(module.aio.insecure_channel, interceptors_at=2)
    module.aio.secure_channel = _aio_factory(module.aio.secure_channel, interceptors_at=3)


def _interceptors_of(method: Any) -> Any:
    return getattr(method, "_interceptors", None) or ()


def _named_address(target: str) -> _Address | None:
    parts = _TARGET.fullmatch(target)
    if parts is None:
        return None
    address = parts[1], int(parts[2] or 443)
    return address if named(*address) else None


def _stamp(outbound: Outbound, timeout: Any, metadata: Any, streams: bool) -> tuple[Any, list[Any]]:
    """The call's timeout and metadata under the deadline."""
    headers, call = outbound.headers(), outbound.call
    # A gRPC timeout cuts the call in flight, and covers a whole stream. Those get only metadata.
    if call.writes and call.deadline.usable() == inf:
        timeout = call.own_timeout
    elif not streams and outbound.offered < inf:
        del headers[_headers.TIME_LEFT]
        timeout = outbound.offered if timeout is None else min(timeout, outbound.offered)
    kept = [pair for pair in metadata or () if pair[0] not in _OURS]
    return timeout, kept + [(name.lower(), value) for name, value in headers.items()]


def _link(outbound: Outbound, call: Any, cancel: Callable[[], object]) -> None:
    """Cancel `call` when the deadline is cancelled, unless it was made after that, as cleanup."""
    if outbound.is_timely:
        unsubscribe = outbound.call.deadline.on_cancel(cancel)
        call.add_done_callback(lambda done: unsubscribe())


def _sync_factory(create: Callable[..., grpc.Channel]) -> Callable[..., grpc.Channel]:
    @functools.wraps(create)
    def create_channel(target: str, *args: Any, **kwargs: Any) -> grpc.Channel:
        channel, address = create(target, *args, **kwargs), _named_address(target)
        return channel if address is None else _Channel(channel, address)

    return create_channel


class _Channel(grpc.Channel):
    """Not an interceptor, because one of those cannot cancel a blocking call."""

    def __init__(self, channel: Any, address: _Address) -> None:
        self._wrapped = channel
        self._address = address

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)

    def unary_unary(self, method: str, *args: Any, **kwargs: Any) -> Any:
        wrapped = self._wrapped.unary_unary(method, *args, **kwargs)
        return _OneResponse(wrapped, method, self._address, False)

    def stream_unary(self, method: str, *args: Any, **kwargs: Any) -> Any:
        wrapped = self._wrapped.stream_unary(method, *args, **kwargs)
        return _OneResponse(wrapped, method, self._address, True)

    def unary_stream(self, method: str, *args: Any, **kwargs: Any) -> Any:
        wrapped = self._wrapped.unary_stream(method, *args, **kwargs)
        return _Method(wrapped, method, self._address, True)

    def stream_stream(self, method: str, *args: Any, **kwargs: Any) -> Any:
        wrapped = self._wrapped.stream_stream(method, *args, **kwargs)
        return _Method(wrapped, method, self._address, True)

    def subscribe(self, *args: Any, **kwargs: Any) -> None:
        self._wrapped.subscribe(*args, **kwargs)

    def unsubscribe(self, callback: Any) -> None:
        self._wrapped.unsubscribe(callback)

    def close(self) -> None:
        self._wrapped.close()

    def __enter__(self) -> "_Channel":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _Method:
    def __init__(self, method: Any, name: str, address: _Address, streams: bool) -> None:
        self._method = method
        self._name = name
        self._address = address
        self._streams = streams

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._start(self._method, self._prepare(args, kwargs), *args, **kwargs)

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Outbound | None:
        timeout = args[1] if len(args) > 1 else kwargs.get("timeout")
        return _prepare(self._address, self._name, timeout, grpc.RpcError)

    def _start(self, start: Any, outbound: Outbound | None, /, *args: Any, **kwargs: Any) -> Any:
        if outbound is None:
            return start(*args, **kwargs)
        order = ("timeout", "metadata", "credentials", "wait_for_ready", "compression")
        kwargs |= zip(order, args[1:], strict=False)
        timeout, metadata = _stamp(
            outbound, kwargs.get("timeout"), kwargs.get("metadata"), self._streams
        )
        call = start(*args[:1], **kwargs | {"timeout": timeout, "metadata": metadata})
        _link(outbound, call, call.cancel)
        return call


class _OneResponse(_Method):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.with_call(*args, **kwargs)[0]

    def future(self, *args: Any, **kwargs: Any) -> Any:
        return self._start(self._method.future, self._prepare(args, kwargs), *args, **kwargs)

    def with_call(self, *args: Any, **kwargs: Any) -> Any:
        outbound = self._prepare(args, kwargs)
        if outbound is None:
            return self._method.with_call(*args, **kwargs)
        call = self._start(self._method.future, outbound, *args, **kwargs)
        try:
            return call.result(), call
        except grpc.FutureCancelledError:
            raise exceeded(outbound.call.deadline.cause(), also=grpc.RpcError) from None
        except grpc.RpcError:
            outbound.on_status(504 if call.code() is grpc.StatusCode.DEADLINE_EXCEEDED else 500)
            raise


def _aio_factory(create: Callable[..., Any], interceptors_at: int) -> Callable[..., Any]:
    @functools.wraps(create)
    def create_channel(target: str, *args: Any, **kwargs: Any) -> Any:
        if address := _named_address(target):
            theirs = args[interceptors_at] if args[interceptors_at:] else kwargs.get("interceptors")
            # Last, so that a retrying interceptor passes through ours for each attempt.
            kwargs["interceptors"] = [*(theirs or ()), *(kind(address) for kind in _INTERCEPTORS)]
            args = args[:interceptors_at]
        return create(target, *args, **kwargs)

    return create_channel


class _Interceptor:
    def __init__(self, address: _Address) -> None:
        self._address = address

    async def _intercept(self, proceed: Any, details: Any, request: Any, streams: bool) -> Any:
        outbound = _prepare(self._address, details.method, details.timeout, grpc.aio.AioRpcError)
        if outbound is None:
            return await proceed(details, request)
        timeout, metadata = _stamp(outbound, details.timeout, details.metadata, streams)
        stamped = grpc.aio.ClientCallDetails(
            details.method,
            timeout,
            grpc.aio.Metadata(*metadata),
            details.credentials,
            details.wait_for_ready,
        )
        call, loop = await proceed(stamped, request), asyncio.get_running_loop()

        def cancel() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(call.cancel)

        _link(outbound, call, cancel)
        if streams:
            return call
        try:
            await call
        except asyncio.CancelledError:
            # Our cancelling the call must not look to its caller like its own cancellation.
            task = asyncio.current_task()
            if task is not None and not task.cancelling() and outbound.call.deadline.usable() < 0:
                raise exceeded(outbound.call.deadline.cause(), also=grpc.aio.AioRpcError) from None
            raise
        except grpc.aio.AioRpcError as error:
            outbound.on_status(504 if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED else 500)
        return call


# A channel files each interceptor under one kind of call only, hence a class for each.
class _UnaryUnary(_Interceptor, grpc.aio.UnaryUnaryClientInterceptor):
    async def intercept_unary_unary(self, proceed: Any, details: Any, request: Any) -> Any:
        return await self._intercept(proceed, details, request, streams=False)


class _UnaryStream(_Interceptor, grpc.aio.UnaryStreamClientInterceptor):
    async def intercept_unary_stream(self, proceed: Any, details: Any, request: Any) -> Any:
        return await self._intercept(proceed, details, request, streams=True)


class _StreamUnary(_Interceptor, grpc.aio.StreamUnaryClientInterceptor):
    async def intercept_stream_unary(self, proceed: Any, details: Any, requests: Any) -> Any:
        return await self._intercept(proceed, details, requests, streams=True)


class _StreamStream(_Interceptor, grpc.aio.StreamStreamClientInterceptor):
    async def intercept_stream_stream(self, proceed: Any, details: Any, requests: Any) -> Any:
        return await self._intercept(proceed, details, requests, streams=True)


_INTERCEPTORS = (_UnaryUnary, _UnaryStream, _StreamUnary, _StreamStream)
