"""PyMySQL, mysqlclient and aiomysql.

A table may have no transactions, and a statement does not say, so every write lasts.
"""

import functools
import importlib
import re
from collections.abc import Callable
from math import ceil, inf
from time import monotonic
from typing import Any

from .._deadline import SHORTEST_WAIT, TIMER_SLACK, Using
from . import around
from .sql import WATCHED, Driver, Statement, run, run_async, running, unsupported
from .sql_text import Kind

_TIMED_OUT = (1969, 3024, 1028)  # MariaDB's code, MySQL's, and either's during a sort.
_SELECT = re.compile(r"\s*(?:/\*[^+!].*?\*/\s*)?select\b(?!\s*/\*\+)", re.I | re.S)
_QUERY = re.compile(r"(?:[\s(]|/\*.*?\*/|--[^\n]*)*+(?:select|with)\b", re.I | re.S)
_SETS_LIMIT = re.compile(r"\s*set\b.*max_execution_time", re.I | re.S)
_OWN_LIMIT = "_deadlines_own_limit"


class _Mysql(Driver):
    dialect = "mysql"

    def address(self, connection: Any) -> str:
        host = getattr(connection, "host", None) or connection.get_host_info().split()[0]
        return f"{host}:{connection.port}"

    def kind_of(self, sql: Any) -> Kind:
        kind = super().kind_of(sql)
        return Kind.LASTING if kind is Kind.CALL else kind

    def can_cut(self, statement: Statement) -> bool:
        return statement.kind is Kind.READ


def patch(module: Any) -> None:
    library = module.__name__.partition(".")[0]
    connection_class = importlib.import_module(f"{library}.connections").Connection
    cursors = importlib.import_module(f"{library}.cursors")
    error = importlib.import_module(library).OperationalError
    driver = _Mysql()
    driver.error = functools.partial(error, _TIMED_OUT[1])
    setattr(connection_class, WATCHED, True)

    @around(connection_class, "query", always=True)
    def query(original: Any, connection: Any, sql: Any, *args: Any, **kwargs: Any) -> Any:
        if _OWN_LIMIT in vars(connection) and _SETS_LIMIT.match(_as_text(sql[:1000])):
            del vars(connection)[_OWN_LIMIT]
        return run(driver, connection, sql, lambda: original(connection, sql, *args, **kwargs))

    @around(getattr(cursors, "BaseCursor", cursors.Cursor), "_query")
    def query_rows(original: Any, cursor: Any, sql: Any) -> Any:
        def execute() -> Any:
            statement = running.get()
            # A limit on the server would go on while an unbuffered result is read.
            is_buffered = not isinstance(cursor, getattr(cursors, "CursorUseResultMixIn", ()))
            if statement is None or statement.left() == inf or not is_buffered:
                return original(cursor, sql)
            return _limited(statement, functools.partial(original, cursor), sql, error)

        return run(driver, cursor._get_db(), sql, execute)


def _limited(statement: Statement, send: Any, sql: Any, error: type[Exception]) -> Any:
    connection = statement.connection
    limit: Callable[[Any, float], Any]
    is_mariadb = "mariadb" in connection.get_server_info().lower()
    if is_mariadb and _QUERY.match(_as_text(sql)):
        limit = _for_mariadb
    elif not is_mariadb and _SELECT.match(_as_text(sql)):
        limit = functools.partial(_for_mysql, _own_limit(connection))
    else:
        return send(sql)
    seconds, started_at = max(statement.left(), SHORTEST_WAIT), monotonic()
    try:
        rows = send(limit(sql, seconds))
        # MySQL's SLEEP swallows the interruption.
        if monotonic() - started_at >= seconds and "sleep" in _as_text(sql).lower():
            raise error(_TIMED_OUT[1], "Query execution was interrupted")
        return rows
    except error as failure:
        if failure.args[0] not in _TIMED_OUT:
            raise
        if statement.left() < inf:
            statement.was_cut = statement.left() < TIMER_SLACK
            raise
    return send(sql)  # The deadline was lifted meanwhile.


def _for_mariadb(sql: Any, seconds: float) -> Any:
    stricter = f"LEAST({seconds:.3f}, COALESCE(NULLIF(@@max_statement_time, 0), {seconds:.3f}))"
    return _inserted(sql, 0, f"SET STATEMENT max_statement_time = {stricter} FOR ")


def _for_mysql(own: int, sql: Any, seconds: float) -> Any:
    select, limit = _SELECT.match(_as_text(sql)), ceil(seconds * 1000)
    if select is None or 0 < own <= limit:
        return sql
    return _inserted(sql, select.end(), f" /*+ MAX_EXECUTION_TIME({limit}) */")


def _own_limit(connection: Any) -> int:
    """MySQL's hint would override it. It is asked for once, and again after it is set."""
    if _OWN_LIMIT not in vars(connection):
        with Using(None), connection.cursor() as cursor:
            cursor.execute("SHOW VARIABLES LIKE 'max_execution_time'")
            row = cursor.fetchone() or (0,)
        vars(connection)[_OWN_LIMIT] = int(row["Value"] if isinstance(row, dict) else row[-1])
    return int(vars(connection)[_OWN_LIMIT])


def _as_text(sql: Any) -> str:
    return sql if isinstance(sql, str) else sql.decode("latin-1")


def _inserted(sql: Any, at: int, text: str) -> Any:
    return sql[:at] + (text if isinstance(sql, str) else text.encode()) + sql[at:]


def patch_aiomysql(module: Any) -> None:
    driver = _Mysql()
    setattr(module.Connection, WATCHED, True)

    @around(module.Connection, "query")
    def query(original: Any, connection: Any, sql: Any, *args: Any, **kwargs: Any) -> Any:
        unsupported("aiomysql")
        return run_async(
            driver, connection, sql, lambda: original(connection, sql, *args, **kwargs)
        )
