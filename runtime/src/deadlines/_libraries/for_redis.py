"""redis-py: commands, pipelines, blocking pools and locks, blocking and async."""

import asyncio
import contextlib
import functools
import importlib
import inspect
import queue
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from .._calls import Call, begin
from .._deadline import TIMER_SLACK, Using
from . import around
from .locks import note_held, watch_blocks
from .waits import check_out, new_wait, refusal, until_deadline

# Any other command writes. Some of these change only the connection.
_READS = frozenset(
    """
    BITCOUNT BITFIELD_RO BITPOS DBSIZE DUMP ECHO EVAL_RO EVALSHA_RO EXISTS EXPIRETIME FCALL_RO
    GEODIST GEOHASH GEOPOS GEORADIUS_RO GEORADIUSBYMEMBER_RO GEOSEARCH GET GETBIT GETRANGE HEXISTS
    HGET HGETALL HKEYS HLEN HMGET HPTTL HRANDFIELD HSCAN HSTRLEN HTTL HVALS INFO KEYS LCS LINDEX
    LLEN LPOS LRANGE MEMORY MGET OBJECT PEXPIRETIME PFCOUNT PING PTTL PUBSUB RANDOMKEY SCAN SCARD
    SDIFF SINTER SINTERCARD SISMEMBER SMEMBERS SMISMEMBER SORT_RO SRANDMEMBER SSCAN STRLEN SUBSTR
    SUNION TIME TTL TYPE XINFO XLEN XPENDING XRANGE XREAD XREVRANGE ZCARD ZCOUNT ZDIFF ZINTER
    ZINTERCARD ZLEXCOUNT ZMSCORE ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE
    ZREVRANGEBYLEX ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE ZUNION BF.EXISTS BF.MEXISTS FT.AGGREGATE
    FT.INFO FT.SEARCH JSON.GET JSON.MGET JSON.TYPE TS.GET TS.MGET TS.MRANGE TS.RANGE TS.REVRANGE
    VSIM
    ASKING CLIENT CLUSTER COMMAND READONLY SCRIPT SENTINEL UNWATCH WATCH
    """.split()  # noqa: SIM905
)
_errors: Any = importlib.import_module("redis.exceptions")
_bounded: ContextVar[Call | None] = ContextVar("deadlines.redis", default=None)


def _begin(client: Any, commands: Iterable[Any]) -> Call | None:
    names = (each.decode("latin-1") if isinstance(each, bytes) else str(each) for each in commands)
    writes = any(name.partition(" ")[0].upper() not in _READS for name in names)
    call = begin("Redis", _address(client), writes=writes, raises=_errors.TimeoutError)
    return call if call and call.bounded and not call.writes else None


def _address(client: Any) -> str | None:
    options = getattr(getattr(client, "connection_pool", None), "connection_kwargs", {})
    return f"{options['host']}:{options.get('port', 6379)}" if "host" in options else None


def _queued(pipeline: Any) -> Iterator[Any]:
    stack = getattr(pipeline, "command_stack", getattr(pipeline, "_command_stack", None))
    if not stack and hasattr(pipeline, "_execution_strategy"):  # A cluster's.
        stack = getattr(pipeline._execution_strategy, "_command_queue", None)
    for command in ["unknown"] if stack is None else stack:
        yield (command.args if hasattr(command, "args") else command[0])[0]


def _watch_commands(package: str, send: Any) -> None:
    def command(original: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
        return send(_begin(client, args[:1]), lambda: original(client, *args, **kwargs))

    def pipeline(original: Any, pipe: Any, /, *args: Any, **kwargs: Any) -> Any:
        return send(_begin(pipe, _queued(pipe)), lambda: original(pipe, *args, **kwargs))

    client, cluster = (
        importlib.import_module(f"{package}.{name}") for name in ("client", "cluster")
    )
    around(client.Redis, "execute_command")(command)
    around(client.Pipeline, "immediate_execute_command")(command)
    around(client.Pipeline, "execute")(pipeline)
    around(cluster.RedisCluster, "execute_command")(command)
    around(cluster.ClusterPipeline, "execute")(pipeline)


def patch(redis: Any) -> None:
    def send(call: Call | None, execute: Any) -> Any:
        token = _bounded.set(call)
        try:
            with call or contextlib.nullcontext():
                return execute()
        finally:
            _bounded.reset(token)

    _watch_commands("redis", send)

    @around(redis.BlockingConnectionPool, "get_connection")
    def get_connection(original: Any, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if "get" not in vars(pool.pool):  # The class is the standard library's.
            around(pool.pool, "get")(take)
        return original(pool, *args, **kwargs)

    def take(original: Any, block: bool = True, timeout: float | None = None) -> Any:
        if not block:
            return original(block, timeout)
        return check_out(original, timeout, queue.Empty, _errors.ConnectionError)

    lock_class = importlib.import_module("redis.lock").Lock

    @around(lock_class, "acquire")
    def acquire(original: Any, lock: Any, /, *args: Any, **kwargs: Any) -> bool:
        turns = _Turns(original, lock, args, kwargs)
        for pause in turns:
            time.sleep(pause)
            with Using(None):  # An attempt that was cut might hold the lock all the same.
                turns.is_held = turns.attempt()
        return turns.is_held

    watch_blocks(lock_class)
    _bound_sockets(redis)


def _bound_sockets(redis: Any) -> None:
    def receive(original: Any, reader: Any, /, *args: Any, **kwargs: Any) -> Any:
        call, socket = _bounded.get(), reader._sock
        if call is None or socket is None:
            return original(reader, *args, **kwargs)
        reader._sock = stand_in = _Socket(socket, call)
        try:
            return original(reader, *args, **kwargs)
        finally:
            if reader._sock is stand_in:
                reader._sock = socket

    parsers = importlib.import_module("redis._parsers")
    around(parsers.socket.SocketBuffer, "_read_from_socket")(receive)
    around(parsers._HiredisParser, "read_from_socket")(receive)

    @around(redis.Connection, "_connect")
    def connect(original: Any, connection: Any) -> Any:
        call, own = _bounded.get(), connection.socket_connect_timeout

        def attempt(seconds: float | None) -> Any:
            connection.socket_connect_timeout = seconds
            try:
                return original(connection)
            finally:
                connection.socket_connect_timeout = own

        return original(connection) if call is None else call.wait(own, attempt, TimeoutError)

    retry = importlib.import_module("redis.retry")

    @around(retry.Retry, "call_with_retry")
    def retrying(original: Any, policy: Any, do: Any, fail: Any, *args: Any, **kwargs: Any) -> Any:
        call = _bounded.get()

        def fail_or_stop(*details: Any) -> None:
            fail(*details)
            if call is not None and call.left() < TIMER_SLACK:
                raise refusal(call, _errors.TimeoutError)

        return original(policy, do, fail_or_stop, *args, **kwargs)

    @around(retry, "sleep")
    def pause(original: Any, seconds: float) -> None:
        if call := _bounded.get():
            call.check(_errors.TimeoutError, need=seconds)
        original(seconds)


class _Socket:
    """Gives each read of a reply the time that is left then."""

    def __init__(self, socket: Any, call: Call) -> None:
        self._socket, self._call = socket, call

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._socket, name)
        return functools.partial(self._receive, found) if name.startswith("recv") else found

    def _receive(self, method: Any, *args: Any) -> Any:
        own = self._socket.gettimeout()

        def attempt(seconds: float | None) -> Any:
            self._socket.settimeout(seconds)
            try:
                return method(*args)
            finally:
                self._socket.settimeout(own)

        return method(*args) if own == 0 else self._call.wait(own, attempt, TimeoutError)


def patch_async(module: Any) -> None:
    async def send(call: Call | None, execute: Any) -> Any:
        return await (until_deadline(call, execute, _errors.TimeoutError) if call else execute())

    _watch_commands("redis.asyncio", send)

    @around(module.BlockingConnectionPool, "get_connection")
    def get_connection(original: Any, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        take = functools.partial(original, pool, *args, **kwargs)
        if pool.can_get_connection():
            return take()
        return until_deadline(new_wait("pool"), take, _errors.ConnectionError)

    lock_class = importlib.import_module("redis.asyncio.lock").Lock

    @around(lock_class, "acquire")
    async def acquire(original: Any, lock: Any, /, *args: Any, **kwargs: Any) -> bool:
        turns = _Turns(original, lock, args, kwargs)
        for pause in turns:
            await asyncio.sleep(pause)
            with Using(None):
                turns.is_held = await turns.attempt()
        return turns.is_held

    watch_blocks(lock_class)


class _Turns:
    """The pause before each attempt at a lock. It raises at the deadline: False may go unread."""

    is_held = False

    def __init__(self, acquire: Any, lock: Any, args: Any, kwargs: Any) -> None:
        given = _signature(acquire).bind(lock, *args, **kwargs).arguments
        self._blocks, self._own, self._pause = (
            getattr(lock, name) if given.get(name) is None else given[name]
            for name in ("blocking", "blocking_timeout", "sleep")
        )
        self._host = _address(lock.redis)
        self.attempt = functools.partial(acquire, lock, blocking=False, token=given.get("token"))

    def __iter__(self) -> Iterator[float]:
        wait, started_at = new_wait("lock", self._host), time.monotonic()
        yield 0
        while not self.is_held and self._blocks:
            if self._own is not None and time.monotonic() + self._pause > started_at + self._own:
                return
            wait.check(_errors.LockError)
            yield max(min(self._pause, wait.left()), 0)
        if self.is_held:
            note_held()


_signature = functools.cache(inspect.signature)
