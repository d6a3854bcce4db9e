"""Where in the service's own code something happened."""

import sys
from types import FrameType
from typing import NamedTuple

# A service may be installed beside its libraries, so a frame's folder does not tell them apart.
_LIBRARIES = sys.stdlib_module_names | frozenset(
    """
    deadlines aiohttp aiosqlite amqp anthropic anyio asgiref asyncpg backoff boto3 botocore celery
    django elastic_transport elasticsearch fastapi filelock flask flask_sqlalchemy gevent google
    grpc gunicorn httpcore httpcore2 httpx httpx2 kombu MySQLdb openai opensearchpy opentelemetry
    psycopg psycopg2 psycopg_pool pymongo pymysql redis requests rest_framework sentry_sdk
    sqlalchemy sqlmodel stamina starlette stripe tenacity urllib3 uvicorn waitress werkzeug wrapt
    """.split()  # noqa: SIM905
)


class Site(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def here() -> Site | None:
    """The innermost line of the service's own code that is running."""
    return site_in(sys._getframe(1))


def site_in(frame: FrameType | None) -> Site | None:
    while frame is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            return Site(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None
