"""One deadline per request, kept across calls, retries, queues and services."""

from ._budget import check, fits, remaining, remaining_ms, remaining_whole_seconds
from ._deadline import Deadline, current
from ._detached import detached
from ._errors import Cause, DeadlineExceeded
from ._scopes import optional, within

__all__ = [
    "Cause",
    "Deadline",
    "DeadlineExceeded",
    "check",
    "current",
    "detached",
    "fits",
    "optional",
    "remaining",
    "remaining_ms",
    "remaining_whole_seconds",
    "within",
]
