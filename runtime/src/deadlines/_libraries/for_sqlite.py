"""sqlite3 and aiosqlite."""

import contextvars
import functools
import re
import sqlite3
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from .._deadline import SHORTEST_WAIT, active, free_of
from .._sites import handed_over
from . import around
from .cleanup import is_handling_error
from .sql import WATCHED, Driver, Execute, Statement, run, running
from .sql_text import Kind, classify
from .subclasses import beneath
from .waits import refusal

# A few milliseconds of work. Each look at the clock needs the interpreter's lock.
_STEPS = 100_000
_LOCK_WAIT_MS = 25
# Outside a transaction, the module begins one before these alone.
_BEGINS = re.compile(r"\s*(?:insert|update|delete|replace)\b", re.I)
_bare = sqlite3.Connection


class Sqlite(Driver):
    dialect = "sqlite"
    error = sqlite3.OperationalError

    def __init__(self, *, repeats: bool = True, interrupts: bool = True) -> None:
        self._repeats, self._interrupts = repeats, interrupts

    def in_transaction(self, connection: Any) -> bool:
        try:
            return bool(connection.in_transaction)
        except sqlite3.ProgrammingError:  # Closed.
            return False

    def can_undo(self, connection: Any, sql: Any) -> bool:
        if self.in_transaction(connection):
            return True
        is_legacy = getattr(connection, "autocommit", -1) == -1
        return is_legacy and connection.isolation_level is not None and bool(_BEGINS.match(sql))

    def can_cut(self, statement: Statement) -> bool:
        # Interrupting a write silently ends its whole transaction.
        return self._interrupts and not (
            statement.kind is Kind.WRITE and statement.transaction.wrote
        )

    def execute(self, statement: Statement, execute: Execute) -> Any:
        connection = statement.connection
        _look_for_deadline(connection, statement)
        if not self._repeats:
            return execute()
        # Nothing interrupts SQLite's wait for a lock, so it is made of short ones.
        pragma = _bare.cursor(connection)
        pragma.row_factory = None
        (own,) = pragma.execute("PRAGMA busy_timeout").fetchone()
        if own < 1000 * statement.left():
            return execute()
        ends_at = monotonic() + own / 1000
        pragma.execute(f"PRAGMA busy_timeout = {min(own, _LOCK_WAIT_MS)}")
        try:
            return _while_locked(statement, execute, ends_at)
        finally:
            pragma.execute(f"PRAGMA busy_timeout = {own}").close()


DRIVER, MANY = Sqlite(), Sqlite(repeats=False)
# For a connection that threads share, and that has no lock of ours. See `_Connection`.
UNGUARDED = Sqlite(interrupts=False)


def _while_locked(statement: Statement, execute: Execute, ends_at: float) -> Any:
    while True:
        started_at = monotonic()
        try:
            return execute()
        except Exception as error:
            code = getattr(error.__cause__ or error, "sqlite_errorcode", 0)
            # SQLite does not wait where that could deadlock.
            has_waited = monotonic() - started_at > 0.8 * _LOCK_WAIT_MS / 1000
            if code & 0xFF != sqlite3.SQLITE_BUSY or not has_waited or monotonic() > ends_at:
                raise
            if statement.left() < SHORTEST_WAIT:
                statement.was_cut = True
                raise


def _look_for_deadline(connection: Any, statement: Statement) -> None:
    """The handler stays until the next statement, since rows are computed as they are fetched."""
    own, steps = getattr(connection, "_own_handler", (None, _STEPS))

    def must_stop() -> Any:
        is_its_turn = statement.connection or not (running.get() or is_handling_error())
        if is_its_turn and statement.deadline is active.get() and statement.left() < SHORTEST_WAIT:
            statement.was_cut = True
            if statement.connection is None:
                refusal(statement)
            return True
        return own and own()

    _bare.set_progress_handler(connection, must_stop, steps)


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def guarded(cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
        with cursor.connection._guard:
            return method(cursor, *args, **kwargs)

    return guarded


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return _run(self.connection, DRIVER, sql, super().execute, sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return _run(self.connection, MANY, sql, super().executemany, sql, parameters)

    def executescript(self, script: str, /) -> Any:
        # It commits first.
        kind = Kind.COMMIT if classify(script, "sqlite") is Kind.SETTING else Kind.LASTING
        return _run(self.connection, MANY, kind, super().executescript, script)

    fetchone = _guarded(sqlite3.Cursor.fetchone)
    fetchmany = _guarded(sqlite3.Cursor.fetchmany)
    fetchall = _guarded(sqlite3.Cursor.fetchall)
    __next__ = _guarded(sqlite3.Cursor.__next__)


def _run(connection: Any, driver: Driver, sql: Any, method: Any, *args: Any, **kwargs: Any) -> Any:
    with connection._guard:
        _bare.set_progress_handler(connection, *connection._own_handler)
        return run(driver, connection, sql, lambda: method(*args, **kwargs))


class _Connection(sqlite3.Connection):
    _own_handler: tuple[Any, int] = (None, _STEPS)

    def __new__(cls, *args: Any, **kwargs: Any) -> "_Connection":
        connection = super().__new__(cls)
        # A second thread would wait for SQLite's own lock while it holds the interpreter's,
        # which the progress handler needs.
        connection._guard = threading.RLock()
        return connection

    _guard: threading.RLock

    def cursor(self, factory: Any = None) -> Any:
        return super().cursor(beneath(factory, _Cursor))

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return _bare.cursor(self, _Cursor).execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return _bare.cursor(self, _Cursor).executemany(sql, parameters)

    def executescript(self, script: str, /) -> Any:
        return _bare.cursor(self, _Cursor).executescript(script)

    def commit(self) -> None:
        _run(self, DRIVER, Kind.COMMIT, super().commit)

    def rollback(self) -> None:
        _run(self, DRIVER, Kind.ROLLBACK, super().rollback)

    def __exit__(self, *failure: Any) -> Any:
        kind = Kind.ROLLBACK if failure[0] else Kind.COMMIT
        return _run(self, DRIVER, kind, super().__exit__, *failure)

    def blobopen(self, *args: Any, **kwargs: Any) -> Any:
        kind = Kind.SETTING if kwargs.get("readonly") else Kind.LASTING
        return _run(self, DRIVER, kind, super().blobopen, *args, **kwargs)

    def backup(self, *args: Any, **kwargs: Any) -> None:
        _run(self, MANY, Kind.LASTING, super().backup, *args, **kwargs)

    def set_progress_handler(self, progress_handler: Any, n: int) -> None:
        with self._guard:
            super().set_progress_handler(progress_handler, n)
            self._own_handler = (
                (progress_handler, n) if progress_handler and n > 0 else (None, _STEPS)
            )


setattr(_Connection, WATCHED, True)


def patch(module: Any) -> None:
    @around(module, "connect", always=True)
    def connect(original: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 5:
            return original(*args[:5], beneath(args[5], _Connection), *args[6:], **kwargs)
        return original(*args, **kwargs | {"factory": beneath(kwargs.get("factory"), _Connection)})

    module.dbapi2.connect = module.connect


def patch_aiosqlite(module: Any) -> None:
    @around(module.Connection, "_execute")
    async def execute(original: Any, connection: Any, work: Any, *args: Any, **kwargs: Any) -> Any:
        context = contextvars.copy_context()  # Its thread serves each request in turn.
        if is_handling_error():
            context.run(active.set, free_of(active.get()))
        job = handed_over(functools.partial(work, *args, **kwargs))
        return await original(connection, context.run, job)
