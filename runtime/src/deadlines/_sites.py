"""Where in the service's own code something happened."""

import sys
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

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


# The stack of the task that is waiting for this thread, which runs only a library's code.
handed_over: ContextVar[Sequence[FrameType]] = ContextVar("deadlines.handed_over", default=())
# The same for an executor's job, which may go on to enter a context that was copied before.
job = threading.local()


def waiting_frames() -> tuple[FrameType, ...]:
    return (*handed_over.get(), *getattr(job, "frames", ()))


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


def is_library(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES


def site_in(frame: FrameType | None) -> Site | None:
    while frame is not None:
        if not is_library(frame):
            return Site(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None
