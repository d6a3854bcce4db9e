"""One connection through each driver and ORM, behind one blocking interface.

`run` is in autocommit outside `transaction`. An "early" client's connection is a bare C object,
as one opened before the ingress is.
"""

import asyncio
import contextlib
import contextvars
import itertools
import sqlite3
from types import SimpleNamespace
from unittest import mock

import asyncpg
import django.db
import psycopg
import psycopg2
import sqlalchemy
from django.conf import settings
from django.db import transaction
from sqlalchemy.ext.asyncio import create_async_engine

POSTGRES = [
    *("psycopg", "psycopg-async", "psycopg2", "asyncpg", "django-psycopg"),
    *("sqlalchemy-psycopg", "sqlalchemy-psycopg2-early", "sqlalchemy-asyncpg"),
]
SQLITE = [
    *("sqlite3", "django-sqlite", "django-sqlite-early"),
    *("sqlalchemy-pysqlite", "sqlalchemy-pysqlite-early", "sqlalchemy-aiosqlite"),
]
_aliases = itertools.count()


def url(port, scheme="postgresql"):
    return f"{scheme}://test@127.0.0.1:{port}/postgres"


@contextlib.contextmanager
def client(name, place):
    """`place` is PostgreSQL's port, or SQLite's file."""
    library, _, driver = name.removesuffix("-early").partition("-")
    with contextlib.ExitStack() as closing:
        runner = closing.enter_context(asyncio.Runner())

        def wait(awaitable):
            async def awaited():
                return await awaitable

            return runner.run(awaited(), context=contextvars.copy_context())

        with contextlib.ExitStack() as early:
            if name.endswith("early"):
                early.enter_context(mock.patch("sqlite3.dbapi2.connect", sqlite3.Connection))
                early.enter_context(mock.patch("psycopg2._connect", psycopg2._psycopg._connect))
            run, block, error = _MAKERS[library](driver, place, wait, closing)
            run("select 1")
        yield SimpleNamespace(run=run, transaction=block, error=error)


def _first(cursor):
    rows = cursor.fetchall() if cursor.description else None
    return rows[0][0] if rows else None


@contextlib.contextmanager
def _blocking(wait, manager):
    wait(manager.__aenter__())
    try:
        yield
    except BaseException as error:
        wait(manager.__aexit__(type(error), error, None))
        raise
    wait(manager.__aexit__(None, None, None))


def _psycopg(driver, port, wait, closing):
    if not driver:
        link = psycopg.connect(url(port), autocommit=True, prepare_threshold=None)
        closing.callback(link.close)
        return lambda sql: _first(link.execute(sql)), link.transaction, psycopg.OperationalError
    link = wait(psycopg.AsyncConnection.connect(url(port), autocommit=True))
    closing.callback(lambda: wait(link.close()))

    async def run(sql):
        cursor = await link.execute(sql)
        return (await cursor.fetchone())[0] if cursor.description else None

    block = lambda: _blocking(wait, link.transaction())  # noqa: E731
    return lambda sql: wait(run(sql)), block, psycopg.OperationalError


def _dbapi(link, closing, begin):
    closing.callback(link.close)

    def run(sql):
        cursor = link.cursor()
        cursor.execute(sql)
        return _first(cursor)

    @contextlib.contextmanager
    def block():
        with link:
            run(begin)
            yield

    return run, block, link.OperationalError


def _psycopg2(driver, port, wait, closing):
    link = psycopg2.connect(url(port))
    link.autocommit = True
    return _dbapi(link, closing, "set local lock_timeout = 0")


def _sqlite3(driver, path, wait, closing):
    return _dbapi(sqlite3.connect(path, isolation_level=None, timeout=30), closing, "begin")


def _asyncpg(driver, port, wait, closing):
    link = wait(asyncpg.connect(url(port)))
    closing.callback(lambda: wait(link.close()))
    block = lambda: _blocking(wait, link.transaction())  # noqa: E731
    return lambda sql: wait(link.fetchval(sql)), block, asyncpg.PostgresError


def django_database(closing, **given):
    if not settings.configured:
        settings.configure(ALLOWED_HOSTS=["127.0.0.1"], LOGGING_CONFIG=None)
    django.setup()
    alias = f"store{next(_aliases)}"
    complete = django.db.connections.configure_settings({"default": given})["default"]
    closing.enter_context(mock.patch.dict(django.db.connections.settings, {alias: complete}))
    closing.callback(django.db.connections[alias].close)
    return django.db.connections[alias]


def django_postgres(port):
    place = {"NAME": "postgres", "USER": "test", "HOST": "127.0.0.1", "PORT": port}
    return {"ENGINE": "django.db.backends.postgresql", **place}


def _django(driver, place, wait, closing):
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": place, "OPTIONS": {"timeout": 30}}
    link = django_database(closing, **sqlite if driver == "sqlite" else django_postgres(place))

    def run(sql):
        with link.cursor() as cursor:
            cursor.execute(sql)
            return _first(cursor)

    return run, lambda: transaction.atomic(link.alias), django.db.OperationalError


def _sqlalchemy(driver, place, wait, closing):
    is_sqlite = "sqlite" in driver
    address = (
        f"sqlite+{driver}:///{place}?timeout=30"
        if is_sqlite
        else url(place, f"postgresql+{driver}")
    )
    options = {"pool_size": 1, "max_overflow": 0, "pool_pre_ping": True}
    if driver in ("asyncpg", "aiosqlite"):
        engine = create_async_engine(address, **options)
        link = wait(engine.connect())
    else:
        engine, wait = sqlalchemy.create_engine(address, **options), lambda result: result
        link = engine.connect()
    closing.callback(lambda: wait(engine.dispose()))
    closing.callback(lambda: wait(link.close()))
    default = link.default_isolation_level
    wait(link.execution_options(isolation_level="AUTOCOMMIT"))

    def run(sql):
        result = wait(link.exec_driver_sql(sql))
        return result.scalars().all()[0] if result.returns_rows else None

    @contextlib.contextmanager
    def block():
        wait(link.rollback())
        wait(link.execution_options(isolation_level=default))
        try:
            yield
            wait(link.commit())
        finally:
            wait(link.rollback())
            wait(link.execution_options(isolation_level="AUTOCOMMIT"))

    return run, block, sqlalchemy.exc.DBAPIError


_MAKERS = {
    "psycopg": _psycopg,
    "psycopg2": _psycopg2,
    "sqlite3": _sqlite3,
    "asyncpg": _asyncpg,
    "django": _django,
    "sqlalchemy": _sqlalchemy,
}
