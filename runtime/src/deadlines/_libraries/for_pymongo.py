"""pymongo, blocking and async.

A read ends by closing its connection, at which the server stops it. `maxTimeMS` would replace the
service's own, and would go on limiting the cursor after a write has lifted the deadline.
"""

import contextlib
import functools
import importlib
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import Any

from .._wrapping import is_async
from .._writes import note_write
from . import around
from .sql import unsupported
from .waits import Wait, new_wait, until_deadline

_READS = frozenset(
    """
    buildinfo collstats count dbstats distinct explain find getmore hello ismaster listcollections
    listdatabases listindexes listsearchindexes ping serverstatus
    """.split()  # noqa: SIM905
)
_CLEANUP = frozenset({"aborttransaction", "endsessions", "killcursors"})
_reading: ContextVar[Wait | None] = ContextVar("deadlines.mongodb", default=None)


def patch(pymongo: Any) -> None:
    error = pymongo.errors.NetworkTimeout

    def begin(client: Any, work: Any, args: Any, kwargs: dict[str, Any]) -> Wait | None:
        operation = args[2] if len(args) > 2 else kwargs.get("operation", "")
        name = getattr(operation, "value", operation).lower()
        # An aggregation knows whether it ends in $out or $merge.
        has_output = getattr(getattr(work, "__self__", None), "_performs_write", False)
        if name in _READS or (name == "aggregate" and not has_output):
            wait = new_wait("MongoDB", _address(client))
            wait.check(error)
            return wait
        if name not in _CLEANUP:
            note_write("MongoDB", _address(client), error)
        return None

    def send(original: Any, client: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        wait = begin(client, func, args, kwargs)
        start = functools.partial(original, client, func, *args, **kwargs)
        if is_async(original):
            return until_deadline(wait, start, error) if wait else start()
        token = _reading.set(wait)
        try:
            with wait or contextlib.nullcontext():
                return start()
        finally:
            _reading.reset(token)

    # Unconfirmed writes take another way, and in some versions so do bare commands.
    def write(original: Any, client: Any, *args: Any, **kwargs: Any) -> Any:
        note_write("MongoDB", _address(client), error)
        return original(client, *args, **kwargs)

    def send_bare(original: Any, database: Any, /, command: Any, *args: Any, **kwargs: Any) -> Any:
        if (command if isinstance(command, str) else next(iter(command), "")).lower() not in _READS:
            note_write("MongoDB", _address(database.client), error)
        return original(database, command, *args, **kwargs)

    pairs = [(pymongo.MongoClient, importlib.import_module("pymongo.database").Database)]
    if hasattr(pymongo, "AsyncMongoClient"):
        pairs.append((pymongo.AsyncMongoClient, pymongo.asynchronous.database.AsyncDatabase))
    for client_class, database_class in pairs:
        around(client_class, "_retry_internal")(send)
        around(client_class, "_conn_for_writes")(write)
        around(database_class, "command")(send_bare)
    if hasattr(getattr(pymongo, "network_layer", None), "receive_data"):
        _bound_blocking_reads(pymongo, pymongo.network_layer)
    else:
        unsupported("this version of pymongo")


def _address(client: Any) -> str | None:
    seeds = getattr(vars(client).get("_topology_settings"), "seeds", ())
    return next((f"{host}:{port}" for host, port in seeds), None)


def _bound_blocking_reads(pymongo: Any, network: Any) -> None:
    @around(network, "receive_data")
    def receive(original: Any, connection: Any, length: int, ends_at: float | None) -> Any:
        # A failed handshake would close every connection of the pool.
        if (wait := _reading.get()) and connection.ready and wait.left() < inf:
            own = None if ends_at is None else max(ends_at - monotonic(), 0)
            wait.wait(
                own,
                lambda seconds: network.wait_for_read(
                    connection, seconds and monotonic() + seconds
                ),
                TimeoutError,
            )
        return original(connection, length, ends_at)

    @around(pymongo.synchronous.topology.Topology, "_select_servers_loop")
    def select(
        original: Any, topology: Any, selector: Any, own: float, *args: Any, **kwargs: Any
    ) -> Any:
        def attempt(seconds: float) -> Any:
            return original(topology, selector, seconds, *args, **kwargs)

        wait, timed_out = _reading.get(), pymongo.errors.ServerSelectionTimeoutError
        return wait.wait(own, attempt, timed_out, timed_out) if wait else attempt(own)
