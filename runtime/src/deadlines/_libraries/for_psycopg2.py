"""psycopg2. It waits inside C, so a thread cancels a statement at the deadline."""

import _thread
import contextlib
import ctypes
import functools
import importlib
import os
import sys
from contextvars import ContextVar
from math import ceil, inf
from time import monotonic
from typing import Any

from .._deadline import SHORTEST_WAIT, active
from .._writes import note_write
from . import around
from .postgres import AGAIN, GRACE, Postgres, shut_down
from .sql import WATCHED, Execute, Statement, run, unsupported
from .sql_text import Kind
from .subclasses import beneath
from .waits import new_wait

_IDLE, _UNKNOWN = 0, 4
_psycopg2: Any = importlib.import_module("psycopg2._psycopg")


class _Psycopg2(Postgres):
    error = _psycopg2.QueryCanceledError

    def in_transaction(self, connection: Any) -> bool:
        return not connection.closed and connection.info.transaction_status not in (_IDLE, _UNKNOWN)

    def can_undo(self, connection: Any, sql: Any) -> bool:
        return not connection.autocommit or self.in_transaction(connection)

    def can_cut(self, statement: Statement) -> bool:
        return not (statement.connection.async_ or statement.connection.closed) and bool(_libpq())

    def execute(self, statement: Statement, execute: Execute) -> Any:
        statement.remember_stack()
        watch = _latest_watch.get()
        if watch is None or not watch.takes(statement):
            _latest_watch.set(watch := _Watch(statement))
        try:
            return execute()
        finally:
            watch.let_go()


DRIVER = _Psycopg2()


def _native(name: str) -> Any:
    """A greenlet would not run while the driver blocks."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else getattr(_thread, name)


class _Watch:
    """A thread for one request's statements in quick succession. It ends when it finds none."""

    def __init__(self, statement: Statement) -> None:
        self._deadline, self._is_awake, self._is_over = statement.deadline, True, False
        self._statement: Statement | None = statement
        self._lock, self._pause = _native("allocate_lock")(), _native("allocate_lock")()
        self._pause.acquire()
        with contextlib.suppress(RuntimeError):  # Out of threads: the statement runs as it used to.
            _native("start_new_thread")(self._keep, ())

    def takes(self, statement: Statement) -> bool:
        if statement.deadline is not self._deadline or not self._lock.acquire(blocking=False):
            return False
        is_free = self._is_awake and self._statement is None
        if is_free:
            self._statement, self._is_over = statement, False
        self._lock.release()
        return is_free

    def let_go(self) -> None:
        self._is_over = True
        if self._statement is not None and self._statement.was_cut:
            self._pause.release()
        with self._lock:  # Waits for a cancel request that is on its way.
            self._statement = None

    def _keep(self) -> None:
        while self._is_awake:
            self._pause.acquire(timeout=min(max(self._deadline.usable(), 0), AGAIN))
            with self._lock:
                left = inf if self._statement is None else self._statement.left()
                self._is_awake = SHORTEST_WAIT <= left < inf
                if self._statement is not None and left < SHORTEST_WAIT:
                    self._stop(self._statement)

    def _stop(self, statement: Statement) -> None:
        statement.was_cut, give_up_at = True, monotonic() + GRACE
        while not (self._is_over or statement.transaction.is_shared):
            if monotonic() > give_up_at or not _cancel(statement.connection, give_up_at):
                with contextlib.suppress(_psycopg2.Error):
                    shut_down(statement.connection.fileno())
                return
            self._pause.acquire(timeout=AGAIN)


_latest_watch: ContextVar[_Watch | None] = ContextVar("deadlines.psycopg2", default=None)


def _cancel(connection: Any, give_up_at: float) -> bool:
    # `connection.cancel()` holds the interpreter's lock, so a silent server would stop all threads.
    libpq, done, sent = _libpq(), _native("allocate_lock")(), []
    request = ctypes.c_void_p(libpq.PQgetCancel(ctypes.c_void_p(connection.pgconn_ptr)))

    def send() -> None:
        sent.append(libpq.PQcancel(request, ctypes.create_string_buffer(256), 256))
        libpq.PQfreeCancel(request)
        done.release()

    done.acquire()
    _native("start_new_thread")(send, ())
    return bool(done.acquire(timeout=max(give_up_at - monotonic(), 0)) and sent[0])


@functools.cache
def _libpq() -> Any:
    try:
        libpq = ctypes.CDLL(_psycopg2.__file__)
        libpq.PQgetCancel.restype = ctypes.c_void_p
    except (AttributeError, OSError):
        unsupported("this build of psycopg2")
        return None
    return libpq


class _Cursor(_psycopg2.cursor):  # type: ignore[misc]
    def _run(self, name: str, sql: Any, args: Any, kwargs: Any) -> Any:
        if hasattr(sql, "as_string"):
            sql = sql.as_string(self)
        method = getattr(super(), name)
        return run(DRIVER, self.connection, sql, lambda: method(*args, **kwargs))


def _sending(name: str, kind: Kind | None) -> Any:
    def method(cursor: _Cursor, /, *args: Any, **kwargs: Any) -> Any:
        sql = kind or (args[0] if args else kwargs.get("query", kwargs.get("sql")))
        if name.startswith("fetch") and cursor.name is None:  # Its rows are here already.
            return getattr(super(_Cursor, cursor), name)(*args, **kwargs)
        return cursor._run(name, sql, args, kwargs)

    return method


for _name, _kind in {
    **dict.fromkeys(("execute", "executemany", "copy_expert")),
    **dict.fromkeys(("copy_to", "fetchone", "fetchmany", "fetchall"), Kind.READ),
    "copy_from": Kind.WRITE,
    "callproc": Kind.CALL,
}.items():
    setattr(_Cursor, _name, _sending(_name, _kind))


class _Connection(_psycopg2.connection):  # type: ignore[misc]
    def cursor(
        self, name: Any = None, cursor_factory: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        factory = beneath(cursor_factory or self.cursor_factory, _Cursor)
        return super().cursor(name, factory, *args, **kwargs)

    def commit(self) -> Any:
        return run(DRIVER, self, Kind.COMMIT, super().commit)

    def rollback(self) -> Any:
        return run(DRIVER, self, Kind.ROLLBACK, super().rollback)

    def tpc_begin(self, xid: Any) -> Any:
        note_write("SQL", raises=_psycopg2.OperationalError)
        return super().tpc_begin(xid)

    def lobject(self, *args: Any, **kwargs: Any) -> Any:
        return run(DRIVER, self, Kind.CALL, functools.partial(super().lobject, *args, **kwargs))


setattr(_Connection, WATCHED, True)


def patch(psycopg2: Any) -> None:
    # Below `connect`, so it covers pools and `from psycopg2 import connect`.
    @around(psycopg2, "_connect", always=True)
    def connect(original: Any, dsn: Any, connection_factory: Any = None, **kwargs: Any) -> Any:
        def attempt(seconds: float | None) -> Any:
            return original(_limited(dsn, seconds), connection_factory=factory, **kwargs)

        factory, error = beneath(connection_factory, _Connection), psycopg2.OperationalError
        if active.get() is None or any(kwargs.values()):  # An async connection does not wait here.
            return attempt(None)
        return new_wait("SQL").wait(None, attempt, error, error)


def _limited(dsn: str, seconds: float | None) -> str:
    """libpq counts whole seconds, and may stop up to one early."""
    if seconds is None:
        return dsn
    own = _psycopg2.parse_dsn(dsn).get("connect_timeout") or os.environ.get("PGCONNECT_TIMEOUT", "")
    limit = ceil(seconds) + 1
    if own.isdigit() and 0 < int(own) <= limit:
        return dsn
    return str(importlib.import_module("psycopg2.extensions").make_dsn(dsn, connect_timeout=limit))
