"""`propagate`: the hosts that are told how much time is left, and what they are told."""

import re
from math import inf
from typing import NamedTuple
from urllib.parse import urlsplit

from . import _headers
from ._attempts import current_attempt
from ._budget import Raises, has_time
from ._calls import Call, begin
from ._deadline import current
from ._errors import Cause
from ._imports import watch_libraries

_READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})


class _Host(NamedTuple):
    name: str
    port: int | None
    strict: bool

    def matches(self, name: str, port: int | None) -> bool:
        if self.port is not None and self.port != port:
            return False
        return name.endswith(self.name[1:]) if self.name[0] == "*" else name == self.name


_hosts: list[_Host] = []


def propagate(*hosts: str, strict: bool = False) -> None:
    """Send the time left and the attempt number on calls to `hosts`, and to no others.

    A host is `name`, `name:port` or `*.suffix`. Call this at start-up, before any gRPC channel
    is created; later calls add hosts. A call that starts after the budget is spent is taken
    for cleanup and goes ahead under its own timeout, unless `strict`, which makes it raise.
    """
    if not hosts:
        raise ValueError("name at least one host to propagate to")
    _hosts[:0] = [_parse(host, strict) for host in hosts]
    watch_libraries()


def stop_propagating() -> None:
    """Forget every host named so far."""
    _hosts.clear()


def _parse(host: str, strict: bool) -> _Host:
    if not isinstance(host, str):
        raise TypeError(f"pass each host as its own string, not {host!r}")
    bare_ipv6 = host.count(":") > 1 and "[" not in host and "/" not in host
    parts = urlsplit(host if "://" in host else f"//[{host}]" if bare_ipv6 else f"//{host}")
    name = _normal(parts.hostname or "")
    if not re.fullmatch(r"(\*\.)?[\w.:-]+", name) or parts.path not in ("", "/"):
        raise ValueError(f"a host looks like 'name', 'name:port' or '*.suffix', not {host!r}")
    return _Host(name, parts.port, strict)


def _normal(name: str) -> str:
    return name.lower().strip("[]").rstrip(".")


def named(host: str | None, port: int | None) -> _Host | None:
    name = _normal(host or "")
    return next((each for each in _hosts if each.matches(name, port)), None)


def is_strict(host: str | None, port: int | None) -> bool:
    match = named(host, port)
    return match is not None and match.strict


def default_port(scheme: str | None) -> int:
    return 443 if scheme in ("https", "wss") else 80


class Outbound:
    """One HTTP request or RPC that is made for a request."""

    def __init__(self, call: Call, is_named: bool) -> None:
        self.call = call
        self.is_named = is_named and not call.deadline.hidden
        self.offered = inf
        self.is_timely = has_time(call.deadline)

    def headers(self, attempt: int = 1) -> dict[str, str]:
        """What to add as it is sent. Only time left goes out: a timeout may be for each read."""
        if not self.is_named:
            return {}
        headers = {_headers.ATTEMPT: str(max(attempt, current_attempt()))}
        self.offered = self.call.offer()
        if self.offered < inf:
            headers[_headers.TIME_LEFT] = str(max(1, int(self.offered * 1000)))
        return headers

    def on_status(self, status: int) -> None:
        # The next hop keeps its own margin, so its 504 arrives while there is time left here.
        if status == 504 and self.offered < inf:
            self.call.deadline.note_refusal(Cause.DOWNSTREAM_REJECTED, self.call.event())


def prepare(
    method: str,
    host: str | None,
    port: int | None,
    timeout: object,
    raises: Raises = None,
    *,
    writes: bool | None = None,
) -> Outbound | None:
    """Start a call that has `timeout`, or refuse it. None outside a request."""
    match, deadline = named(host, port) if _hosts else None, current()
    if match and match.strict and deadline and not has_time(deadline):
        raise deadline.refuse(raises=raises)
    if writes is None:
        writes = method.upper() not in _READ_METHODS
    address = host and f"{host}:{port}"
    call = begin(method, address, writes=writes, timeout=timeout, raises=raises)
    return None if call is None else Outbound(call, match is not None)
