"""psycopg2. It waits inside C, so each bounded statement has a thread to cancel it."""

import _thread
import contextlib
import ctypes
import functools
import importlib
import sys
from math import inf
from time import monotonic
from typing import Any

from .._deadline import SHORTEST_WAIT
from .._writes import note_write
from . import around
from .postgres import AGAIN, GRACE, Postgres, shut_down
from .sql import WATCHED, Execute, Statement, run, unsupported
from .sql_text import Kind
from .subclasses import beneath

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
        over, stopping = _native("allocate_lock")(), _native("allocate_lock")()
        over.acquire()
        statement.remember_stack()
        with contextlib.suppress(RuntimeError):  # Out of threads: the statement runs as it used to.
            _native("start_new_thread")(_stop_at_deadline, (statement, over, stopping))
        try:
            return execute()
        finally:
            over.release()
            stopping.acquire()


DRIVER = _Psycopg2()


def _native(name: str) -> Any:
    """A greenlet would not run while the driver blocks."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else getattr(_thread, name)


def _stop_at_deadline(statement: Statement, over: Any, stopping: Any) -> None:
    while SHORTEST_WAIT <= (left := statement.left()) < inf:
        if over.acquire(timeout=left):
            return
    if left == inf or not stopping.acquire(blocking=False):
        return
    try:
        statement.was_cut, give_up_at = True, monotonic() + GRACE
        is_over = over.acquire(blocking=False)
        while not is_over:
            if monotonic() > give_up_at or not _cancel(statement.connection, give_up_at):
                with contextlib.suppress(_psycopg2.Error):
                    shut_down(statement.connection.fileno())
                return
            is_over = over.acquire(timeout=AGAIN) or statement.transaction.is_shared
    finally:
        stopping.release()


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
        return original(dsn, connection_factory=beneath(connection_factory, _Connection), **kwargs)
