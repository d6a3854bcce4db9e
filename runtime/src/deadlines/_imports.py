"""Loads the integration for a library when, and only if, the service imports that library."""

import functools
import importlib
import logging
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from ._wrapping import Function

# The module to wait for, and the function in `_libraries` that is then given it.
_waiting = {
    "sys": "system.patch",
    "asyncio.subprocess": "children.patch",
    "concurrent.futures.process": "children.patch",
    "multiprocessing.pool": "children.patch",
    "threading": "threads.patch_threading",
    "concurrent.futures.thread": "threads.patch_executors",
    "asgiref.current_thread_executor": "threads.patch_asgiref",
    "asyncio": "threads.patch_gather",
    "gevent.greenlet": "threads.patch_gevent",
    "socket": "sockets.patch",
    "ssl": "sockets.patch",
    "asyncio.streams": "sockets.patch",
    "http.client": "for_http_client.patch",
    "urllib3.connectionpool": "for_urllib3.patch",
    "httpx": "for_httpx.patch",
    "httpx2": "for_httpx.patch",
    "httpcore": "for_httpx.patch_core",
    "httpcore2": "for_httpx.patch_core",
    "aiohttp.client": "for_aiohttp.patch",
    "grpc": "for_grpc.patch",
    "sqlalchemy.engine.base": "for_sqlalchemy.patch",
    "sqlalchemy.orm.session": "for_sqlalchemy.patch_sessions",
    "django.db.backends.base.base": "for_django_db.patch",
    "sqlite3": "for_sqlite.patch",
    "aiosqlite": "for_sqlite.patch_aiosqlite",
    "psycopg": "for_psycopg.patch",
    "psycopg_pool": "for_psycopg.patch_pool",
    "psycopg2": "for_psycopg2.patch",
    "asyncpg": "for_asyncpg.patch",
    "pymysql": "for_mysql.patch",
    "MySQLdb.connections": "for_mysql.patch",
    "aiomysql": "for_mysql.patch_aiomysql",
    "pymongo": "for_pymongo.patch",
    "redis": "for_redis.patch",
    "redis.asyncio": "for_redis.patch_async",
    "filelock": "for_filelock.patch",
    "kombu.messaging": "for_kombu.patch",
    "openai._base_client": "sdk_pauses.patch_choice",
    "anthropic._base_client": "sdk_pauses.patch_choice",
    "stripe._http_client": "sdk_pauses.patch_choice",
    "azure.core.pipeline.transport._base": "sdk_pauses.patch_sleep",
    "botocore.endpoint": "sdk_pauses.patch_sleep",
    "botocore.paginate": "sdk_pages.patch_botocore",
    "botocore.waiter": "sdk_pauses.patch_sleep",
    "elastic_transport._transport": "sdk_pauses.patch_sleep",
    "google.api_core.retry.retry_unary": "sdk_pauses.patch_sleep",
    "slack_sdk.http_retry.builtin_handlers": "sdk_pauses.patch_sleep",
    "slack_sdk.http_retry.handler": "sdk_pauses.patch_sleep",
    "starlette.responses": "frameworks.patch_starlette",
    "django.middleware.cache": "frameworks.patch_django_cache",
}


@functools.cache
def watch_libraries() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in list(_waiting):
        if name in sys.modules:
            _patch(name, importlib.import_module(name))  # Waits, if another thread is importing it.


def watched(connect: Function) -> Function:
    """Watch a connection that opens before the ingress: `watched(sqlite3.connect)(path)`.

    The connections of `sqlite3` and `psycopg2` are C objects, which cannot be hooked later.
    """
    watch_libraries()
    replaced = getattr(sys.modules.get("sqlite3"), "connect", None)
    return cast(Function, replaced) if connect is getattr(replaced, "__wrapped__", ()) else connect


def _patch(name: str, module: ModuleType) -> None:
    if (integration := _waiting.pop(name, None)) is None:
        return
    file, function = integration.split(".")
    try:
        getattr(importlib.import_module(f"deadlines._libraries.{file}"), function)(module)
    except (ImportError, AttributeError) as error:
        # One unfamiliar version of a library, perhaps unused, must not stop the service starting.
        logging.getLogger("deadlines").warning("cannot watch %s: %s", name, error)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__name__  # Running it may change that.
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _patch(name, module)
