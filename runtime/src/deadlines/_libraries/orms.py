"""An ORM's hooks matter only where its connection is not watched already."""

from typing import Any

from .sql import WATCHED, Driver, unsupported


def driver_for(connection: Any, *, many: bool = False, shared: bool = False) -> Driver | None:
    if getattr(connection, WATCHED, False):
        return None
    modules = [each.__module__.partition(".")[0] for each in connection.__class__.__mro__]
    if "aiosqlite" in modules and getattr(connection._connection, WATCHED, False):
        return None
    # These were opened before the ingress was built.
    if "sqlite3" in modules:
        from .for_sqlite import DRIVER, MANY, UNGUARDED

        return UNGUARDED if shared else MANY if many else DRIVER
    if "psycopg2" in modules:
        from . import for_psycopg2

        return for_psycopg2.DRIVER
    return unsupported(modules[0])
