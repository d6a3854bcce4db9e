"""psycopg 3 and its pool."""

import copy
import functools
from collections.abc import Generator
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import Any

from .._deadline import SHORTEST_WAIT, active
from .._writes import note_write
from . import around
from .postgres import AGAIN, GRACE, AsyncPostgres, Postgres, shut_down
from .sql import WATCHED, Driver, Statement, run, run_async, running, unsupported
from .sql_text import Kind, classify
from .waits import new_wait, refusing, until_deadline

_IDLE, _UNKNOWN = 0, 4
_LOOK_EVERY = 0.02
# The steps of `copy`, `stream`, a pipeline and a server cursor's iteration, which run at their
# reader's pace. One that belongs to a write comes after the deadline was lifted.
_LATER_STEPS = frozenset(
    """
    _fetch_gen _read_gen _read_row_gen _start_copy_gen _stream_fetchone_gen _stream_send_gen
    _exit_gen _sync_gen
    """.split()  # noqa: SIM905
)
_connect_within: ContextVar[float] = ContextVar("deadlines.connect", default=inf)


class _Psycopg(Postgres):
    def in_transaction(self, connection: Any) -> bool:
        return connection.pgconn.transaction_status not in (_IDLE, _UNKNOWN)

    def can_undo(self, connection: Any, sql: Any) -> bool:
        is_atomic = not connection.autocommit or self.in_transaction(connection)
        return is_atomic and connection._pipeline is None

    def is_busy(self, connection: Any) -> bool:
        return bool(connection.lock.locked())

    def can_cut(self, statement: Statement) -> bool:
        if not hasattr(statement.connection, "cancel_safe"):
            unsupported("psycopg before 3.2")
            return False
        # In a pipeline, what the server is running may be an earlier statement.
        has_written = statement.deadline.progress.first_write is not None
        return statement.connection._pipeline is None or not has_written

    def can_refuse(self, connection: Any) -> bool:
        # Its results have to be read whatever happens, so only the server can end the wait.
        return connection._pipeline is None


class _AsyncPsycopg(_Psycopg, AsyncPostgres):
    async def cancel(self, connection: Any) -> None:
        await connection.cancel_safe()

    def abandon(self, connection: Any) -> None:
        if not connection.closed:
            shut_down(connection.fileno())


def patch(psycopg: Any) -> None:
    blocking, asynchronous = _Psycopg(), _AsyncPsycopg()
    blocking.error = asynchronous.error = psycopg.errors.QueryCanceled
    _watch(psycopg, "", blocking, run)
    _watch(psycopg, "Async", asynchronous, run_async)

    # These run with the connection's lock held, so they can only cancel their own statement.
    @around(psycopg.Connection, "wait")
    def wait(original: Any, connection: Any, steps: Any, *args: Any, **kwargs: Any) -> Any:
        def start() -> Any:
            if statement := _bounded(connection):
                often = {} if args else {"interval": _LOOK_EVERY}
                return original(connection, _cancelling(statement, steps), *args, **kwargs | often)
            return original(connection, steps, *args, **kwargs)

        return run(locked, connection, Kind.READ, start) if _is_later_step(steps) else start()

    @around(psycopg.AsyncConnection, "wait")
    def wait_async(original: Any, connection: Any, steps: Any, *args: Any, **kwargs: Any) -> Any:
        def start() -> Any:
            plain = functools.partial(original, connection, steps, *args, **kwargs)
            statement = _bounded(connection)
            return asynchronous.wait(statement, plain) if statement else plain()

        if _is_later_step(steps):
            return run_async(locked_async, connection, Kind.READ, start)
        return start()

    locked, locked_async = _holding_lock(blocking), _holding_lock(asynchronous)
    _bound_connecting(psycopg)


def _is_later_step(steps: Any) -> bool:
    deadline = active.get()
    is_later = getattr(steps, "__name__", None) in _LATER_STEPS and running.get() is None
    return is_later and deadline is not None and deadline.usable() < inf


def _holding_lock(driver: Driver) -> Driver:
    """The driver for a caller that has the connection's lock, which `rollback` would wait for."""
    inside = copy.copy(driver)
    vars(inside)["roll_back"] = lambda connection: connection.wait(connection._rollback_gen())
    return inside


def _bound_connecting(psycopg: Any) -> None:
    error = psycopg.errors.ConnectionTimeout

    @around(psycopg.Connection, "connect")
    def connect(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        def attempt(seconds: float | None) -> Any:
            token = _connect_within.set(seconds or inf)
            try:
                return original(*args, **kwargs)
            finally:
                _connect_within.reset(token)

        return new_wait("SQL").wait(None, attempt, error, error)

    # `connect_timeout` itself takes whole seconds, and at least two.
    @around(psycopg.connection, "timeout_from_conninfo")
    def timeout(original: Any, *args: Any) -> Any:
        return min(original(*args), _connect_within.get())

    @around(psycopg.AsyncConnection, "connect")
    def connect_async(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return until_deadline(new_wait("SQL"), lambda: original(*args, **kwargs), error)

    psycopg.connect = psycopg.Connection.connect


def _bounded(connection: Any) -> Statement | None:
    statement = running.get()
    is_bounded = statement and statement.connection is connection and statement.left() < inf
    return statement if is_bounded else None


def _cancelling(statement: Statement, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    connection, ready, again_at, give_up_at = statement.connection, None, 0.0, inf
    while True:
        try:
            wanted = steps.send(ready)
        except StopIteration as stop:
            return stop.value
        if statement.left() < SHORTEST_WAIT and (now := monotonic()) > again_at:
            statement.was_cut, again_at = True, now + AGAIN
            give_up_at = min(give_up_at, now + GRACE)
            try:
                connection.cancel_safe(timeout=max(give_up_at - now, SHORTEST_WAIT))
            except Exception:
                give_up_at = now
            if now >= give_up_at:
                shut_down(connection.fileno())
        ready = yield wanted


def _watch(psycopg: Any, prefix: str, driver: Driver, send: Any) -> None:
    connection_class, cursor_class, named_class, block_class = (
        getattr(psycopg, prefix + name)
        for name in ("Connection", "Cursor", "ServerCursor", "Transaction")
    )
    setattr(connection_class, WATCHED, True)

    def text(cursor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        query = args[0] if args else kwargs.get("query", kwargs.get("statement"))
        if isinstance(query, psycopg.sql.Composable):
            return query.as_string(cursor)
        if hasattr(query, "interpolations"):  # A template string.
            return psycopg.sql.as_string(query, cursor)
        return query

    def execute(original: Any, cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
        sql = text(cursor, args, kwargs)
        return send(driver, cursor.connection, sql, lambda: original(cursor, *args, **kwargs))

    def announce(original: Any, cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
        # These do their work later, at their caller's pace.
        if classify(text(cursor, args, kwargs), driver.dialect) is not Kind.READ:
            note_write("SQL", driver.address(cursor.connection), psycopg.OperationalError)
        return original(cursor, *args, **kwargs)

    def as_kind(kind: Kind) -> Any:
        def hook(original: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            connection = owner if isinstance(owner, connection_class) else owner.connection
            return send(driver, connection, kind, lambda: original(owner, *args, **kwargs))

        return hook

    enter, leave = ("__aenter__", "__aexit__") if prefix else ("__enter__", "__exit__")
    hooks = [
        (cursor_class, "execute executemany", execute),
        (cursor_class, "copy stream", announce),
        (named_class, "execute", execute),
        (named_class, "fetchone fetchmany fetchall", as_kind(Kind.READ)),
        (connection_class, "commit tpc_prepare tpc_commit", as_kind(Kind.COMMIT)),
        (connection_class, "rollback", as_kind(Kind.ROLLBACK)),
        (block_class, enter, as_kind(Kind.SETTING)),
    ]
    for owner, names, hook in hooks:
        for name in names.split():
            around(owner, name, always=True)(hook)

    @around(block_class, leave)
    def leave_block(original: Any, block: Any, *failure: Any) -> Any:
        sql = "COMMIT" if block._outer_transaction else "RELEASE"
        sql = "ROLLBACK" if failure[1] or block.force_rollback else sql
        # Only the block itself may end its transaction.
        inside = copy.copy(driver)
        vars(inside)["roll_back"] = lambda _: original(block, None, psycopg.Rollback(), None)
        return send(inside, block.connection, sql, lambda: original(block, *failure))


def patch_pool(module: Any) -> None:
    timeout_error = module.PoolTimeout

    @around(module.ConnectionPool, "getconn")
    def getconn(original: Any, pool: Any, timeout: float | None = None) -> Any:
        wait, own = new_wait("pool"), pool.timeout if timeout is None else timeout
        with refusing(wait, timeout_error, timeout_error):
            return wait.wait(own, functools.partial(original, pool), timeout_error, timeout_error)

    @around(module.AsyncConnectionPool, "getconn")
    async def getconn_async(original: Any, pool: Any, timeout: float | None = None) -> Any:
        wait, own = new_wait("pool"), pool.timeout if timeout is None else timeout
        with refusing(wait, timeout_error, timeout_error):
            attempt = functools.partial(original, pool)
            return await wait.wait_async(own, attempt, timeout_error, timeout_error)
