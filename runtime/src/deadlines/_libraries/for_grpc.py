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
_KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
_OPTIONS = ("timeout", "metadata", "credentials", "wait_for_ready", "compression")
# An attribute of blocking channels and their methods.
_TARGET_OF = "_deadlines_target"


def _writes(method: str | bytes) -> bool:
    name = (method.decode() if isinstance(method, bytes) else method).rpartition("/")[2]
    return not _READ.match(name) or bool(_ALSO_WRITES.search(name))


def _prepare(address: _Address, method: Any, timeout: Any, raises: Any) -> Outbound | None:
    outbound = prepare("RPC", *address, timeout, raises, writes=_writes(method))
    return outbound if outbound and outbound.is_named else None


def patch(module: Any) -> None:
    blocking, aio = map(importlib.import_module, ("grpc._channel", "grpc.aio._channel"))

    @around(blocking.Channel, "__init__", always=True)
    def open_channel(original: Any, channel: Any, target: Any, *args: Any, **kwargs: Any) -> None:
        original(channel, target, *args, **kwargs)
        setattr(channel, _TARGET_OF, target)

    def make_method(original: Any, channel: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = original(channel, *args, **kwargs)
        setattr(method, _TARGET_OF, getattr(channel, _TARGET_OF, ""))
        return method

    for factory in _KINDS:
        around(blocking.Channel, factory, always=True)(make_method)
        name = factory.title().replace("_", "") + "MultiCallable"
        around(getattr(aio, name), "__call__")(_watch)
        for kind in (each for key, each in vars(blocking).items() if key.endswith(name)):
            call = functools.partial(_call, getattr(kind, "future", None), factory != "unary_unary")
            for start in {"__call__", "with_call", "future"} & set(vars(kind)):
                around(kind, start)(call)
    module.aio.insecure_channel = _aio_factory(module.aio.insecure_channel, interceptors_at=2)
    module.aio.secure_channel = _aio_factory(module.aio.secure_channel, interceptors_at=3)


def _watch(original: Any, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    # An aio channel's interceptors run later, and ours must see the write before it counts.
    interceptors = getattr(method, "_interceptors", None) or ()
    if _writes(method._method) and not any(isinstance(e, _Interceptor) for e in interceptors):
        note_write("RPC")
    return original(method, *args, **kwargs)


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


def _call(
    future: Any, streams: bool, original: Any, method: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Not an interceptor, because one of those cannot cancel a blocking call."""
    if (address := _named_address(getattr(method, _TARGET_OF, ""))) is None:
        return _watch(original, method, *args, **kwargs)
    given = kwargs | dict(zip(_OPTIONS, args[1:], strict=False))
    outbound = _prepare(address, method._method, given.get("timeout"), grpc.RpcError)
    if outbound is None:
        return original(method, *args, **kwargs)
    timeout, metadata = _stamp(outbound, given.get("timeout"), given.get("metadata"), streams)
    given |= {"timeout": timeout, "metadata": metadata}
    call = (future or original)(method, *args[:1], **given)
    _link(outbound, call, call.cancel)
    if future in (None, original):
        return call
    try:
        return (call.result(), call) if original.__name__ == "with_call" else call.result()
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


def _interceptor_for(kind: str) -> type[_Interceptor]:
    """A channel files each interceptor under one kind of call only, hence a class for each."""
    base = getattr(grpc.aio, kind.title().replace("_", "") + "ClientInterceptor")
    intercept = functools.partialmethod(_Interceptor._intercept, streams=kind != "unary_unary")
    return type(base.__name__, (_Interceptor, base), {f"intercept_{kind}": intercept})


_INTERCEPTORS = [*map(_interceptor_for, _KINDS)]
