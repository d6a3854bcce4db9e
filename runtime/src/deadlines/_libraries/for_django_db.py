"""Django's ORM, for the connections that no driver hook sees."""

import functools
import importlib
from typing import Any

from . import around
from .orms import driver_for
from .sql import run
from .sql_text import Kind


def patch(module: Any) -> None:
    cursor_class = importlib.import_module("django.db.backends.utils").CursorWrapper

    def send(database: Any, sql: Any, execute: Any, *, many: bool = False) -> Any:
        connection, shared = database.connection, database.allow_thread_sharing
        driver = None if connection is None else driver_for(connection, many=many, shared=shared)
        if driver is None:
            return execute()
        with database.wrap_database_errors:
            return run(driver, connection, sql, execute, database)

    def execute(original: Any, cursor: Any, sql: Any, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(original, cursor, sql, *args, **kwargs)
        sql = Kind.CALL if original.__name__ == "callproc" else sql
        return send(cursor.db, sql, call, many=original.__name__ == "_executemany")

    for name in ("_execute", "_executemany", "callproc"):
        around(cursor_class, name)(execute)

    @around(module.BaseDatabaseWrapper, "_commit")
    def commit(original: Any, database: Any) -> Any:
        return send(database, Kind.COMMIT, lambda: original(database))
