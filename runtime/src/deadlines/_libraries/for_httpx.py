"""httpx and httpx2, and so the SDKs on them. The transport sees each hop of a redirect."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self

from .._calls import Call
from .._deadline import SHORTEST_WAIT, TIMER_SLACK
from .._hosts import default_port, prepare
from .._wrapping import is_async
from . import around

_PHASES = ("connect", "read", "write", "pool")
_NO_LIMIT = 1e6


class _Bounded(float):
    """A timeout that takes its call down to httpcore's waits."""

    call: Call
    own: float | None

    def __new__(cls, call: Call, own: float | None) -> Self:
        self = super().__new__(cls, _NO_LIMIT if own is None else own)
        self.call, self.own = call, own
        return self


def patch(httpx: Any) -> None:
    @contextlib.contextmanager
    def prepared(request: Any) -> Iterator[Callable[[int], None]]:
        url, headers, extensions = request.url, request.headers, request.extensions
        given = [extensions.get("timeout", {}).get(phase) for phase in _PHASES]
        port = url.port or default_port(url.scheme)
        outbound = prepare(request.method, url.host, port, given, httpx.ReadTimeout)
        if outbound is None:
            yield lambda status: None
            return
        call = outbound.call
        timeouts = [_Bounded(call, own) if call.bounded else own for own in call.own_timeout]
        request.extensions = {**extensions, "timeout": dict(zip(_PHASES, timeouts, strict=True))}
        if outbound.is_named:
            request.headers = headers.copy()
            request.headers.update(outbound.headers())
        try:
            yield outbound.on_status
        finally:  # A redirect copies these, so ours must be gone by then.
            request.headers, request.extensions = headers, extensions

    @around(httpx.HTTPTransport, "handle_request")
    def handle_request(original: Any, transport: Any, request: Any) -> Any:
        with prepared(request) as on_status:
            response = original(transport, request)
            on_status(response.status_code)
            return response

    @around(httpx.AsyncHTTPTransport, "handle_async_request")
    async def handle_async_request(original: Any, transport: Any, request: Any) -> Any:
        with prepared(request) as on_status:
            response = await original(transport, request)
            on_status(response.status_code)
            return response


def patch_core(httpcore: Any) -> None:
    def part(name: str) -> Any:
        return importlib.import_module(f"{httpcore.__name__}.{name}")

    sync = part("_backends.sync")
    sides = [("_sync", "", sync.SyncBackend, sync.SyncStream)]
    if importlib.util.find_spec("anyio"):
        anyio = part("_backends.anyio")
        sides.append(("_async", "Async", anyio.AnyIOBackend, anyio.AnyIOStream))
    for folder, prefix, backend, stream in sides:
        _bound(backend, "connect_tcp", httpcore.ConnectTimeout)
        _bound(backend, "connect_unix_socket", httpcore.ConnectTimeout)
        _bound(stream, "start_tls", httpcore.ConnectTimeout, resumes=False)
        _bound(stream, "read", httpcore.ReadTimeout)
        pool_request = getattr(part(f"{folder}.connection_pool"), f"{prefix}PoolRequest")
        _bound(pool_request, "wait_for_connection", httpcore.PoolTimeout)
        if importlib.util.find_spec("h2"):
            _spare_other_streams(getattr(part(f"{folder}.http2"), f"{prefix}HTTP2Connection"))


def _bound(owner: Any, name: str, error: type[Exception], *, resumes: bool = True) -> None:
    original = getattr(owner, name)
    position = list(inspect.signature(original).parameters).index("timeout")
    waits_async = is_async(original)

    @functools.wraps(original)
    def wait(*args: Any, **kwargs: Any) -> Any:
        timeout = args[position] if len(args) > position else kwargs.get("timeout")
        if not isinstance(timeout, _Bounded):
            return original(*args, **kwargs)
        call = timeout.call

        def attempt(seconds: float | None) -> Any:
            return original(*args[:position], **kwargs | {"timeout": seconds})

        if not resumes:
            return attempt(max(min(timeout, call.left()), SHORTEST_WAIT))
        if not waits_async:
            return call.wait(timeout.own, attempt, error, error)
        waiting = call.wait_async(timeout.own, attempt, error, error)
        return _or_assigned(waiting, args[0], error) if name == "wait_for_connection" else waiting

    setattr(owner, name, wait)


async def _or_assigned(waiting: Any, pool_request: Any, error: type[Exception]) -> Any:
    try:
        return await waiting
    except error:
        # A new connection that nobody tries to open would hold its place in the pool for good.
        if pool_request.connection is None:
            raise
        return pool_request.connection


def _spare_other_streams(connection_class: Any) -> None:
    """httpcore fails every stream of a connection when one read times out."""

    @contextlib.contextmanager
    def sparing(connection: Any, request: Any) -> Iterator[None]:
        timeout = request.extensions.get("timeout", {}).get("read")
        try:
            yield
        except Exception as error:
            is_ours = isinstance(timeout, _Bounded) and timeout.call.left() < TIMER_SLACK
            if is_ours and "Timeout" in type(error).__name__:
                connection._read_exception, connection._connection_error = None, False
            raise

    def read(original: Any, connection: Any, request: Any) -> Any:
        with sparing(connection, request):
            return original(connection, request)

    async def read_async(original: Any, connection: Any, request: Any) -> Any:
        with sparing(connection, request):
            return await original(connection, request)

    hook = read_async if is_async(connection_class._read_incoming_data) else read
    around(connection_class, "_read_incoming_data")(hook)
