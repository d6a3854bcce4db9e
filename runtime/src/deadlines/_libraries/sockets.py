"""What is sent on a stream by code that nothing else watches. What is unknown counts as a write."""

import socket
import sys
from types import FrameType
from typing import Any

from .._deadline import active
from .._sites import is_library, package_of, stack
from .._writes import is_watching, note_write
from . import around

_SENDERS = {
    "socket": ("socket", "send sendall sendfile"),
    "ssl": ("SSLSocket", "send sendall sendfile write"),
    "asyncio.streams": ("StreamWriter", "write writelines"),
}
_PLUMBING = ("deadlines", "socket", "ssl")
# These report on the request, or carry a library's traffic that is judged where it starts.
_NOT_THE_REQUESTS = frozenset(
    """
    cheroot datadog ddtrace dns elasticapm eventlet hypercorn logging newrelic python_socks socks
    sqlalchemy statsd structlog uvloop
    """.split()  # noqa: SIM905
)
# How memcached's reads start, and HTTP's.
_READS = (b"get ", b"gets ", b"mg ", b"GET /", b"HEAD /")


def patch(module: Any) -> None:
    def send(original: Any, stream: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_requests_own() and not _is_read(*args[:1]) and _is_unwatched(sys._getframe(1)):
            if getattr(stream, "type", socket.SOCK_STREAM) == socket.SOCK_STREAM:
                note_write("socket")
        return original(stream, *args, **kwargs)

    owner, names = _SENDERS[module.__name__]
    for name in names.split():
        around(getattr(module, owner), name)(send)


def _is_read(data: object = None) -> bool:
    # Under TLS, `sendall` hands `send` a view of its bytes.
    if isinstance(data, bytes | bytearray) or (isinstance(data, memoryview) and data.ndim == 1):
        return bytes(data[:8]).startswith(_READS)
    return False


def _is_requests_own() -> bool:
    """Not a thread that the request merely started, such as a client's heartbeat."""
    deadline = active.get()
    return bool(deadline and (deadline.is_ingress or not deadline.hidden) and is_watching())


def _is_unwatched(sender: FrameType) -> bool:
    while package_of(sender) in _PLUMBING and sender.f_back:
        sender = sender.f_back
    return not is_library(sender) and not any(
        package_of(each) in _NOT_THE_REQUESTS
        or each.f_globals.get("__name__", "").startswith("django.db.backends")
        for each in stack()
    )
