"""`http.client`, through which urllib, urllib3 and requests all send."""

import socket
from typing import Any
from urllib.parse import urlsplit

from .. import _headers
from .._calls import Call
from .._hosts import Outbound, default_port, prepare
from . import around

_OURS = tuple(f"{name.lower()}:".encode() for name in (_headers.TIME_LEFT, _headers.ATTEMPT))
# Attributes of a connection: its call and attempt, and whether a caller above has started that.
_SENDING, _STARTED_ABOVE = "_deadlines_sending", "_deadlines_started_above"


def destination(connection: Any, url: str) -> tuple[str | None, int | None]:
    if "://" in url and not url.startswith("/"):  # The connection is a forwarding proxy's.
        target = urlsplit(url)
        return target.hostname, target.port or default_port(target.scheme)
    if connection._tunnel_host:
        return connection._tunnel_host, connection._tunnel_port
    return connection.host, connection.port


def attach(connection: Any, outbound: Outbound | None, attempt: int = 1) -> None:
    """For a library above this one: the next request on `connection` is `outbound`."""
    vars(connection).update({_SENDING: (outbound, attempt), _STARTED_ABOVE: True})


def detach(connection: Any) -> None:
    vars(connection).update({_SENDING: (None, 1), _STARTED_ABOVE: False})


def _outbound_of(connection: Any) -> Outbound | None:
    outbound: Outbound | None = vars(connection).get(_SENDING, (None,))[0]
    return outbound


def patch(module: Any) -> None:
    @around(module.HTTPConnection, "putrequest")
    def putrequest(original: Any, connection: Any, method: str, url: str, *a: Any, **k: Any) -> Any:
        if not vars(connection).get(_STARTED_ABOVE):
            outbound = prepare(method, *destination(connection, url), connection.timeout)
            vars(connection)[_SENDING] = outbound, 1
            if outbound and outbound.call.own_timeout is not connection.timeout:
                connection.timeout = outbound.call.own_timeout
                if connection.sock:
                    connection.sock.settimeout(connection.timeout)
        return original(connection, method, url, *a, **k)

    @around(module.HTTPConnection, "endheaders")
    def endheaders(original: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        outbound, attempt = vars(connection).get(_SENDING, (None, 1))
        if outbound and outbound.is_named:
            # A service that forwards the headers it received would send a stale time.
            lines = connection._buffer
            lines[:] = [line for line in lines if not line.lower().startswith(_OURS)]
            for name, value in outbound.headers(attempt).items():
                connection.putheader(name, value)
        return original(connection, *args, **kwargs)

    @around(module.HTTPConnection, "getresponse")
    def getresponse(original: Any, connection: Any) -> Any:
        if (outbound := _outbound_of(connection)) is None:
            return original(connection)
        response_class = connection.response_class

        def new_response(sock: Any, *args: Any, **kwargs: Any) -> Any:
            response = response_class(sock, *args, **kwargs)
            _bound_reads(outbound.call, sock, getattr(response.fp, "raw", None))
            return response

        connection.response_class = new_response
        try:
            response = original(connection)
        finally:
            connection.response_class = response_class
            detach(connection)
        outbound.on_status(response.status)
        return response

    for name in ("HTTPConnection", "HTTPSConnection"):
        if hasattr(module, name):
            bound_connect(getattr(module, name), TimeoutError)


def bound_connect(connection_class: Any, errors: Any) -> None:
    @around(connection_class, "connect")
    def connect(original: Any, connection: Any) -> Any:
        outbound, own = _outbound_of(connection), connection.timeout
        if outbound is None or not outbound.call.bounded:
            return original(connection)
        seconds = own if isinstance(own, int | float | None) else socket.getdefaulttimeout()

        def attempt(limit: float | None) -> None:
            connection.timeout = limit
            try:
                original(connection)
            finally:
                connection.timeout = own
            # The connection goes on to serve other requests.
            connection.sock.settimeout(seconds)

        return outbound.call.wait(seconds, attempt, errors)


def _bound_reads(call: Call, sock: Any, reader: Any) -> None:
    """End the whole response at the deadline, however slowly its bytes come."""
    if not call.bounded or not isinstance(reader, socket.SocketIO):
        return

    def readinto(buffer: Any) -> Any:
        own = sock.gettimeout()

        def attempt(seconds: float | None) -> Any:
            sock.settimeout(seconds)
            try:
                return sock.recv_into(buffer)
            finally:
                sock.settimeout(own)

        return call.wait(own, attempt, TimeoutError)

    vars(reader)["readinto"] = readinto
