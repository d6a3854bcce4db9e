"""SQLAlchemy, blocking and async: its pools, sessions, and connections that no driver hook sees."""

import asyncio
import functools
import importlib
import sys
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .._deadline import active
from .._progress import Progress
from .._writes import is_watching, note_write, turned_down
from . import around
from .orms import driver_for
from .sql import run
from .sql_text import Kind
from .waits import check_out, new_wait, until_deadline


def patch(module: Any) -> None:
    pools = importlib.import_module("sqlalchemy.pool")
    if not hasattr(pools._ConnectionFairy, "driver_connection"):
        raise ImportError("it is older than 1.4.24")
    _bound_checkouts(importlib.import_module("sqlalchemy.util.queue"), module.exc.TimeoutError)

    def send(fairy: Any, sql: Any, execute: Any, *, many: bool = False) -> Any:
        connection, record = fairy.driver_connection, fairy._connection_record
        if connection is None or record is None:
            return execute()
        shared = isinstance(getattr(fairy, "_pool", None), pools.StaticPool)
        driver = driver_for(connection, many=many, shared=shared)
        return execute() if driver is None else run(driver, connection, sql, execute, record)

    def execute(
        original: Any, dialect: Any, cursor: Any, sql: Any, *args: Any, **kwargs: Any
    ) -> Any:
        call = functools.partial(original, dialect, cursor, sql, *args, **kwargs)
        fairy = getattr(
            kwargs.get("context", args[-1] if args else None), "_dbapi_connection", None
        )
        many = original.__name__ == "do_executemany"
        return call() if fairy is None else send(fairy, sql, call, many=many)

    @functools.cache
    def watch(dialect_class: type) -> None:
        # Each dialect may have its own. An event would come before the service's listeners.
        for name in ("do_execute", "do_executemany", "do_execute_no_params"):
            around(dialect_class, name)(execute)

    @around(module.Connection, "_execute_context")
    def execute_context(original: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        watch(connection.dialect.__class__)
        return original(connection, *args, **kwargs)

    def commit(fairy: Any) -> Any:
        method = fairy.dbapi_connection.commit
        return method() if active.get() is None else send(fairy, Kind.COMMIT, method)

    pools._ConnectionFairy.commit = commit

    @around(pools._ConnectionFairy, "cursor")
    def cursor(original: Any, fairy: Any, *args: Any, **kwargs: Any) -> Any:
        is_raw = not sys._getframe(2).f_globals.get("__name__", "").startswith("sqlalchemy")
        if is_raw and fairy.driver_connection and driver_for(fairy.driver_connection):
            note_write("SQL")  # What it is given cannot be seen.
        return original(fairy, *args, **kwargs)


def patch_sessions(module: Any) -> None:
    """A session holds changes back until it commits, when they would pass for cleanup's own."""
    begun: WeakKeyDictionary[Progress, WeakSet[Any]] = WeakKeyDictionary()
    cut_short: WeakSet[Any] = WeakSet()

    def note_unflushed(transactions: WeakSet[Any]) -> None:
        cut_short.update(each for each in [*transactions] if not each.session._is_clean())

    @around(module.SessionTransaction, "__init__")
    def begin(original: Any, transaction: Any, *args: Any, **kwargs: Any) -> None:
        original(transaction, *args, **kwargs)
        if (deadline := active.get()) and is_watching():
            progress = deadline.progress
            if progress not in begun:
                begun[progress] = WeakSet()
                progress.on_cut += (functools.partial(note_unflushed, begun[progress]),)
            begun[progress].add(transaction)

    @around(module.Session, "commit")
    def commit(original: Any, session: Any) -> Any:
        deadline = active.get()
        if deadline and session.get_transaction() in cut_short and (cause := turned_down(deadline)):
            session.rollback()
            deadline.nearest().refused_write = cause
            raise deadline.refuse(cause)
        return original(session)


def _bound_checkouts(queues: Any, error: type[Exception]) -> None:
    @around(queues.Queue, "get")
    def get(original: Any, queue: Any, block: bool = True, timeout: float | None = None) -> Any:
        take = functools.partial(original, queue)
        return check_out(take, timeout, queues.Empty, error) if block else take(block, timeout)

    async def take_async(queue: Any, timeout: float | None) -> Any:
        # This runs outside the greenlet, where the service's stack and exception can be seen.
        try:
            async with asyncio.timeout(timeout):
                return await until_deadline(new_wait("pool"), queue._queue.get, error)
        except TimeoutError as timed_out:
            if isinstance(timed_out, error):
                raise
            raise queues.Empty from timed_out

    @around(queues.AsyncAdaptedQueue, "get")
    def get_async(original: Any, queue: Any, block: bool = True, timeout: Any = None) -> Any:
        if not block or not queue._queue.empty():
            return original(queue, block, timeout)
        return importlib.import_module("sqlalchemy.util").await_only(take_async(queue, timeout))
