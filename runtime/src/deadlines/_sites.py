"""Where in the service's own code something happened."""

import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")

# A service may be installed beside its libraries, so a frame's folder does not tell them apart.
_LIBRARIES = sys.stdlib_module_names | frozenset(
    """
    aiohttp aiomysql aiosqlite amqp anthropic anyio asgiref asyncpg azure backoff boto3 botocore
    celery deadlines django elastic_transport elasticsearch fastapi filelock flask flask_sqlalchemy
    gevent google grpc gunicorn httpcore httpcore2 httpx httpx2 kombu MySQLdb openai opensearchpy
    opentelemetry psycopg psycopg2 psycopg_pool pymongo pymysql redis requests rest_framework
    sentry_sdk slack_sdk sqlalchemy sqlmodel stamina starlette stripe tenacity urllib3 uvicorn
    waitress werkzeug wrapt
    """.split()  # noqa: SIM905
)


# Not a context variable, since an executor's job may enter a context that was copied before.
_waiting = threading.local()


def waiting_frames() -> Sequence[FrameType]:
    """The stack of whoever is waiting for this thread's job."""
    return getattr(_waiting, "frames", ())


def handed_over(work: Callable[[], _T]) -> Callable[[], _T]:
    """Lets another thread see where its work came from, and so whether that is cleanup."""
    frames = (*stack(), *waiting_frames())

    def run() -> _T:
        outside, _waiting.frames = waiting_frames(), frames
        try:
            return work()
        finally:
            _waiting.frames = outside

    return run


class Site(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def here() -> Site | None:
    """The innermost line of the service's own code that is running."""
    if site := site_in(sys._getframe(1)):
        return site
    return site_in(next((each for each in waiting_frames() if not is_library(each)), None))


def caller() -> Site | None:
    """Like `here`, but quicker, for a function that the service's own code usually calls."""
    frame = sys._getframe(2)
    file = frame.f_globals.get("__file__")
    if file is None or frame.f_globals.get("__package__") == __package__:
        return here()
    return tuple.__new__(Site, (file, frame.f_lineno))


def stack() -> list[FrameType]:
    """The caller's frames, innermost first."""
    frames = [sys._getframe(1)]
    while (frame := frames[-1].f_back) is not None:
        frames.append(frame)
    return frames


def package_of(frame: FrameType) -> str:
    name: str = frame.f_globals.get("__name__", "")
    return name.partition(".")[0]


def is_library(frame: FrameType) -> bool:
    return package_of(frame) in _LIBRARIES


def site_in(frame: FrameType | None) -> Site | None:
    while frame is not None:
        if not is_library(frame):
            return Site(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None
