"""The wire format: time left as a duration, never as a timestamp."""

from collections.abc import Iterable
from math import inf

TIME_LEFT = "X-Deadline-Ms"
ATTEMPT = "X-Deadline-Attempt"
EXCEEDED = "X-Deadline-Exceeded"

_TIME_LEFT = TIME_LEFT.lower()
_ATTEMPT = ATTEMPT.lower()
_GRPC_TIMEOUT = "grpc-timeout"
_GRPC_UNITS = {"H": 3600.0, "M": 60.0, "S": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9}

INBOUND = frozenset(
    {_TIME_LEFT, _ATTEMPT, _GRPC_TIMEOUT, "connect-timeout-ms", "x-envoy-expected-rq-timeout-ms"}
)


def read(headers: Iterable[tuple[str, str]]) -> tuple[float, int]:
    """The shortest time offered, in seconds, and the attempt number. Names are in lower case."""
    shortest, attempt = inf, 1
    for name, joined in headers:
        for value in joined.split(","):  # Proxies join repeated headers with commas.
            if name == _ATTEMPT:
                attempt = _whole_number(value.strip(), 4) or 1
            elif (offer := _seconds(name, value.strip())) is not None and offer < shortest:
                shortest = offer
    return shortest, attempt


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
