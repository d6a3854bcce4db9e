"""One deadline per request, kept across calls, retries, queues and services."""

import importlib
from typing import TYPE_CHECKING

from ._admission import Limit
from ._attempts import attempt, may_retry
from ._backlog import check_queue
from ._budget import check, fits, remaining, remaining_ms, remaining_of, remaining_whole_seconds
from ._deadline import Deadline, current
from ._detached import detached
from ._errors import Cause, DeadlineExceeded
from ._hedge import hedge, hedge_in_threads
from ._hosts import propagate, stop_propagating
from ._imports import watched
from ._marks import bookkeeping, capped, reading, sending, taken, writing, wrote
from ._scopes import optional, within
from ._sleep import async_sleep, sleep
from ._threads import ThreadPoolExecutor, bind, follow_into_executors
from ._writes import reraise

__all__ = [
    "Cause",
    "Deadline",
    "DeadlineExceeded",
    "Limit",
    "ThreadPoolExecutor",
    "async_sleep",
    "attempt",
    "bind",
    "bookkeeping",
    "capped",
    "check",
    "check_queue",
    "current",
    "detached",
    "fits",
    "follow_into_executors",
    "hedge",
    "hedge_in_threads",
    "may_retry",
    "optional",
    "propagate",
    "reading",
    "remaining",
    "remaining_ms",
    "remaining_of",
    "remaining_whole_seconds",
    "reraise",
    "sending",
    "sleep",
    "stop_propagating",
    "taken",
    "watched",
    "within",
    "writing",
    "wrote",
]

# Each integration imports its library, so it loads on first use.
_INTEGRATIONS = frozenset(
    {"aiohttp", "asgi", "aws_lambda", "django", "grpc", "wsgi"}
    | {"backoff", "stamina", "tenacity", "urllib3"}
)

if TYPE_CHECKING:
    from . import aiohttp as aiohttp
    from . import asgi as asgi
    from . import aws_lambda as aws_lambda
    from . import backoff as backoff
    from . import django as django
    from . import grpc as grpc
    from . import stamina as stamina
    from . import tenacity as tenacity
    from . import urllib3 as urllib3
    from . import wsgi as wsgi
else:

    def __getattr__(name: str) -> object:
        if name in _INTEGRATIONS:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
