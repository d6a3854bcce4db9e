"""asyncpg and its pool."""

import asyncio
import importlib
from collections.abc import Callable
from typing import Any

from . import around
from .postgres import AsyncPostgres
from .sql import WATCHED, Execute, Statement, run_async
from .sql_text import Kind
from .waits import new_wait, until_deadline


class _Asyncpg(AsyncPostgres):
    def address(self, connection: Any) -> str:
        place = connection._addr
        return place if isinstance(place, str) else f"{place[0]}:{place[1]}"

    def in_transaction(self, connection: Any) -> bool:
        return not connection.is_closed() and connection.is_in_transaction()

    def can_undo(self, connection: Any, sql: Any) -> bool:
        return self.in_transaction(connection)

    def execute(self, statement: Statement, execute: Execute) -> Any:
        return self.wait(statement, execute)

    def roll_back(self, connection: Any) -> Any:
        return connection.execute("ROLLBACK")

    async def cancel(self, connection: Any) -> None:
        # Unlike cancelling the task, this leaves the statement to say how it ended.
        await connection._cancel(asyncio.get_running_loop().create_future())
        task = asyncio.current_task()
        if task is not None and task.cancelling():  # It swallows that.
            raise asyncio.CancelledError

    def abandon(self, connection: Any) -> None:
        if not connection.is_closed():
            connection._transport.abort()


def patch(asyncpg: Any) -> None:
    driver = _Asyncpg()
    driver.error = asyncpg.QueryCanceledError
    setattr(asyncpg.Connection, WATCHED, True)

    def watch(owner: Any, names: str, sql_of: Callable[..., Any]) -> None:
        def hook(original: Any, sender: Any, /, *args: Any, **kwargs: Any) -> Any:
            connection = sender if owner is asyncpg.Connection else sender._connection
            sql = sql_of(sender, args[0] if args else kwargs.get("query"))
            return run_async(driver, connection, sql, lambda: original(sender, *args, **kwargs))

        for name in names.split():
            around(owner, name, always=True)(hook)

    def preparing(connection: Any, sql: Any) -> Kind:
        # It can wait for a lock, but changes nothing.
        kind = driver.kind_of(sql)
        may_be_undone = kind is Kind.WRITE and driver.in_transaction(connection)
        return Kind.READ if may_be_undone or kind in (Kind.READ, Kind.CALL) else Kind.SETTING

    prepared = importlib.import_module("asyncpg.prepared_stmt").PreparedStatement
    watch(asyncpg.Connection, "execute _execute _executemany _copy_out", lambda _, sql: sql)
    watch(asyncpg.Connection, "_copy_in copy_records_to_table", lambda *_: Kind.WRITE)
    watch(asyncpg.Connection, "_get_statement", preparing)
    watch(prepared, "_PreparedStatement__do_execute", lambda sender, _: sender._query)
    watch(asyncpg.cursor.BaseCursor, "_bind_exec _exec", lambda sender, _: sender._query)

    @around(asyncpg.Pool, "_acquire")
    def acquire(original: Any, *args: Any, **kwargs: Any) -> Any:
        # Its own timeout would also limit the connection's reset.
        return until_deadline(new_wait("pool"), lambda: original(*args, **kwargs), None)

    @around(asyncpg.connect_utils, "_connect")
    def connect(original: Any, *args: Any, **kwargs: Any) -> Any:
        return until_deadline(new_wait("SQL"), lambda: original(*args, **kwargs), None)
