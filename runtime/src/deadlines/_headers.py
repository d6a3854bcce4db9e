"""The wire format: time left as a duration, never as a timestamp."""

import re
from collections.abc import Iterable
from math import inf
from time import time

TIME_LEFT = "X-Deadline-Ms"
ATTEMPT = "X-Deadline-Attempt"
EXCEEDED = "X-Deadline-Exceeded"
CACHE_CONTROL = "Cache-Control"

_TIME_LEFT = TIME_LEFT.lower()
_ATTEMPT = ATTEMPT.lower()
_REQUEST_START = "x-request-start"
_GRPC_TIMEOUT = "grpc-timeout"
_GRPC_UNITS = {"H": 3600.0, "M": 60.0, "S": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9}

INBOUND = frozenset(
    {_TIME_LEFT, _ATTEMPT, _GRPC_TIMEOUT, "connect-timeout-ms", "x-envoy-expected-rq-timeout-ms"}
    | {_REQUEST_START}
)

# No proxy holds a request for longer; a time further back comes from a clock that is wrong.
_LONGEST_QUEUE = 600


def read(headers: Iterable[tuple[str, str]]) -> tuple[float, int, float]:
    """The shortest time offered, the attempt number and the time queued. Names are lower case."""
    shortest, attempt, queued = inf, 1, 0.0
    for name, joined in headers:
        for value in joined.split(","):  # Proxies join repeated headers with commas.
            if name == _ATTEMPT:
                attempt = _whole_number(value.strip(), 4) or 1
            elif name == _REQUEST_START:
                queued = max(queued, _seconds_since(value.strip()))
            elif (offer := _seconds(name, value.strip())) is not None and offer < shortest:
                shortest = offer
    return shortest, attempt, queued


def _seconds_since(stamp: str) -> float:
    # Proxies write seconds, or thousandths of them and less, with or without a point.
    parts = re.fullmatch(r"(?:t=)?([0-9]{10})\.?([0-9]{0,9})", stamp)
    waited = time() - float(f"{parts[1]}.{parts[2]}") if parts else 0.0
    return waited if 0 < waited < _LONGEST_QUEUE else 0.0


def _seconds(name: str, value: str) -> float | None:
    if name == _GRPC_TIMEOUT:
        count, unit = _whole_number(value[:-1], 8), _GRPC_UNITS.get(value[-1:])
        return None if count is None or unit is None else count * unit
    milliseconds = _whole_number(value, 10)
    # Zero means "spent" in our header; Connect and Envoy never use it to mean that.
    if milliseconds is None or (milliseconds == 0 and name != _TIME_LEFT):
        return None
    return milliseconds / 1000


def _whole_number(text: str, most_digits: int) -> int | None:
    return int(text) if len(text) <= most_digits and text.isascii() and text.isdigit() else None
