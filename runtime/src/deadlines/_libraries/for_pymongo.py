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

from .._writes import note_write
from . import around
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

    def begin(work: Any, args: Any, kwargs: dict[str, Any]) -> Wait | None:
        operation = args[2] if len(args) > 2 else kwargs.get("operation", "")
        name = getattr(operation, "value", operation).lower()
        if _only_reads(name, work, kwargs):
            wait = new_wait("MongoDB")
            wait.check(error)
            return wait
        if name not in _CLEANUP:
            note_write("MongoDB", raises=error)
        return None

    def write(original: Any, *args: Any, **kwargs: Any) -> Any:
        note_write("MongoDB", raises=error)
        return original(*args, **kwargs)

    @around(pymongo.MongoClient, "_retry_internal")
    def send(original: Any, client: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        wait = begin(func, args, kwargs)
        token = _reading.set(wait)
        try:
            with wait or contextlib.nullcontext():
                return original(client, func, *args, **kwargs)
        finally:
            _reading.reset(token)

    around(pymongo.MongoClient, "_conn_for_writes")(write)
    if not hasattr(pymongo, "AsyncMongoClient"):
        return
    around(pymongo.AsyncMongoClient, "_conn_for_writes")(write)

    @around(pymongo.AsyncMongoClient, "_retry_internal")
    def send_async(original: Any, client: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        wait = begin(func, args, kwargs)
        start = functools.partial(original, client, func, *args, **kwargs)
        return until_deadline(wait, start, error) if wait else start()

    network = importlib.import_module("pymongo.network_layer")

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

    topology_class = importlib.import_module("pymongo.synchronous.topology").Topology

    @around(topology_class, "_select_servers_loop")
    def select(
        original: Any, topology: Any, selector: Any, own: float, *args: Any, **kwargs: Any
    ) -> Any:
        def attempt(seconds: float) -> Any:
            return original(topology, selector, seconds, *args, **kwargs)

        wait, timed_out = _reading.get(), pymongo.errors.ServerSelectionTimeoutError
        return wait.wait(own, attempt, timed_out, timed_out) if wait else attempt(own)


def _only_reads(name: str, work: Any, options: dict[str, Any]) -> bool:
    if name != "aggregate":
        return name in _READS
    # An aggregation knows whether it ends in $out or $merge. A bare command does not say.
    writes = getattr(getattr(work, "__self__", None), "_performs_write", False)
    return not (writes or options.get("is_run_command"))
