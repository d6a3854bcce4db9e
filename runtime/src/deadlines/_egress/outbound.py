"""Which hosts are told about the deadline, and what they are told."""

import re
from collections.abc import Iterable
from math import inf
from typing import NamedTuple
from urllib.parse import urlsplit

from .. import _headers
from .._attempts import current_attempt
from .._deadline import SHORTEST_WAIT, Deadline, active
from .._errors import Cause


class _Host(NamedTuple):
    name: str
    port: int | None
    strict: bool

    def matches(self, name: str, port: int | None) -> bool:
        if self.port is not None and self.port != port:
            return False
        return name.endswith(self.name[1:]) if self.name[0] == "*" else name == self.name


_hosts: list[_Host] = []


def allow(hosts: Iterable[str], strict: bool) -> None:
    _hosts[:0] = [_parse(host, strict) for host in hosts]


def forget() -> None:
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


def default_port(scheme: str | None) -> int:
    return 443 if scheme in ("https", "wss") else 80


class Outbound(NamedTuple):
    """One request to a named host."""

    deadline: Deadline
    seconds: float  # How long the caller will wait for it.
    spent: bool

    def headers(self, attempt: int = 1) -> dict[str, str]:
        headers = {_headers.ATTEMPT: str(max(attempt, current_attempt()))}
        if self.seconds < inf:
            headers[_headers.TIME_LEFT] = str(max(1, int(self.seconds * 1000)))
        return headers

    def on_status(self, status: int) -> None:
        # The next hop keeps its own margin, so its 504 arrives while there is time left here.
        if status == 504:
            self.deadline.note_refusal(Cause.DOWNSTREAM_REJECTED)


def prepare(
    host: str | None, port: int | None, timeout: object, raises: type[BaseException] | None = None
) -> Outbound | None:
    """What to tell `host` about a call that has `timeout`, or None to leave the call alone."""
    deadline = active.get()
    if deadline is None or (match := named(host, port)) is None:
        return None
    left = deadline.usable()
    if left == inf and deadline.released:
        return None
    cap = timeout if isinstance(timeout, int | float) and timeout > 0 else inf
    if left >= SHORTEST_WAIT:
        return Outbound(deadline, min(left, cap), spent=False)
    if match.strict:
        raise deadline.refuse(raises=raises)
    return Outbound(deadline, cap, spent=True)
