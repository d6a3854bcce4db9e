"""A wait for a pooled connection or a shared lock gets the time left."""

import asyncio
import contextlib
import contextvars
import threading
from types import SimpleNamespace

import asyncpg
import django.db
import filelock
import psycopg_pool
import pytest
import redis.asyncio
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

import deadlines
from sql_clients import django_database, django_postgres, url

POOLS = [
    *("sqlalchemy", "sqlalchemy_async", "psycopg", "psycopg_async", "asyncpg", "django"),
    *("redis", "redis_async"),
]
LOCKS = ["redis_lock", "redis_lock_async", "file_lock", "file_lock_async"]


class Makers:
    """Each gives a way to take the only one of something, to give it back, and its error."""

    def __init__(self, request, closing, own):
        self.get, self.closing, self.own = request.getfixturevalue, closing, own
        self.loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self.loop.run_forever)
        thread.start()
        closing.callback(self.loop.close)
        closing.callback(thread.join)
        closing.callback(self.loop.call_soon_threadsafe, self.loop.stop)

    def wait(self, start, *args):
        async def awaited():
            return await start(*args)

        return asyncio.run_coroutine_threadsafe(awaited(), self.loop).result()

    def blocking(self, take, give, error, close=None):
        if close:
            self.closing.callback(self.wait, close)
        return lambda: self.wait(take), lambda held: self.wait(give, held), error

    def sqlalchemy(self):
        options = {"pool_size": 1, "max_overflow": 0, "pool_timeout": self.own}
        engine = sqlalchemy.create_engine(f"sqlite:///{self.get('tmp_path')}/db", **options)
        return engine.connect, lambda held: held.close(), sqlalchemy.exc.TimeoutError

    def sqlalchemy_async(self):
        options = {"pool_size": 1, "max_overflow": 0, "pool_timeout": self.own}
        engine = create_async_engine(f"sqlite+aiosqlite:///{self.get('tmp_path')}/db", **options)
        error = sqlalchemy.exc.TimeoutError
        return self.blocking(engine.connect, lambda held: held.close(), error, engine.dispose)

    def psycopg(self):
        pool = psycopg_pool.ConnectionPool(url(self.get("postgres")), min_size=1, open=False)
        self.closing.enter_context(pool).wait()
        return lambda: pool.getconn(self.own), pool.putconn, psycopg_pool.PoolTimeout

    def psycopg_async(self):
        pool = psycopg_pool.AsyncConnectionPool(url(self.get("postgres")), min_size=1, open=False)
        self.wait(pool.open, True)
        pool.timeout = self.own
        return self.blocking(pool.getconn, pool.putconn, psycopg_pool.PoolTimeout, pool.close)

    def asyncpg(self):
        address = url(self.get("postgres"))
        pool = self.wait(lambda: asyncpg.create_pool(address, min_size=1, max_size=1))
        take = lambda: pool.acquire(timeout=self.own)  # noqa: E731
        return self.blocking(take, pool.release, TimeoutError, pool.close)

    def django(self):
        options = {"pool": {"min_size": 1, "timeout": self.own}}
        first = django_database(
            self.closing, **django_postgres(self.get("postgres")), OPTIONS=options
        )
        first.pool.open(wait=True)
        self.closing.callback(first.close_pool)

        def take():
            link = django.db.connections.create_connection(first.alias)
            link.inc_thread_sharing()
            link.ensure_connection()
            return link

        return take, lambda held: held.close(), django.db.OperationalError

    def place(self):
        return {"host": "127.0.0.1", "port": self.get("redis_port")}

    def redis(self):
        pool = redis.BlockingConnectionPool(1, self.own, **self.place())
        return pool.get_connection, pool.release, redis.ConnectionError

    def redis_async(self):
        pool = redis.asyncio.BlockingConnectionPool(1, self.own, **self.place())
        return self.blocking(pool.get_connection, pool.release, redis.ConnectionError, pool.aclose)

    def redis_lock(self):
        client = redis.Redis(**self.place())
        client.flushall()
        return self.lock(lambda: client.lock("a", blocking_timeout=self.own, thread_local=False))

    def redis_lock_async(self):
        client = redis.asyncio.Redis(**self.place())
        self.wait(client.flushall)
        self.closing.callback(self.wait, client.aclose)
        return self.lock_async(lambda: client.lock("a", blocking_timeout=self.own))

    def file_lock(self):
        path = self.get("tmp_path") / "a"
        self.get("monkeypatch").chdir(path.parent)  # There, a file is the service's data.
        return self.lock(
            lambda: filelock.FileLock(path, self.own, thread_local=False), filelock.Timeout
        )

    def file_lock_async(self):
        path = self.get("tmp_path") / "a"
        self.get("monkeypatch").chdir(path.parent)
        return self.lock_async(lambda: filelock.AsyncFileLock(path, self.own), filelock.Timeout)

    def lock(self, new, error=None):
        def take():
            (lock := new()).__enter__()
            return lock

        return take, lambda lock: lock.__exit__(None, None, None), error or LOCK_ERROR

    def lock_async(self, new, error=None):
        async def take():
            await (lock := new()).__aenter__()
            return lock

        return self.blocking(
            take, lambda lock: lock.__aexit__(None, None, None), error or LOCK_ERROR
        )


LOCK_ERROR = redis.exceptions.LockError


@pytest.fixture(params=POOLS + LOCKS)
def scarce(request):
    with contextlib.ExitStack() as closing:

        def taken(own=30):
            take, give, error = getattr(Makers(request, closing, own), request.param)()
            return SimpleNamespace(take=take, give=give, error=error, held=take())

        yield taken


def test_the_wait_ends_at_the_deadline_and_loses_nothing(serve, scarce):
    one = scarce()
    answer = serve(lambda: (serve.spend(but=0.05), one.take()))
    one.give(one.held)
    assert (answer.status, answer.seconds < 10) == (504, True)
    assert isinstance(answer.error, one.error)
    answer = serve(lambda: one.give(one.take()))
    assert (answer.status, answer.is_lifted) == (200, False)


def test_a_stricter_limit_of_the_services_own_stays(serve, scarce):
    one = scarce(own=0.2)
    with pytest.raises(one.error) as raised:
        serve(one.take)
    one.give(one.held)
    assert not isinstance(raised.value, deadlines.DeadlineExceeded)


def test_the_wait_goes_on_if_another_branch_writes_meanwhile(serve, scarce):
    def write():
        with deadlines.writing(refuse=False):
            threading.Timer(0.3, one.give, [one.held]).start()

    def handler():
        serve.spend(but=0.25)
        threading.Timer(0.01, contextvars.copy_context().run, [write]).start()
        one.give(one.take())

    one = scarce()
    assert serve(handler).status == 200


def test_observing_only_records(serve, scarce):
    one = scarce()
    threading.Timer(0.1, one.give, [one.held]).start()
    answer = serve(lambda: (serve.spend(), one.give(one.take())), mode="observe")
    assert answer.status == 200


@pytest.mark.parametrize(
    "scarce", ["sqlalchemy", "psycopg", "redis_lock", "file_lock"], indirect=True
)
def test_cleanup_waits_as_long_as_it_used_to(serve, scarce):
    def handler():
        try:
            serve.spend()
        finally:
            threading.Timer(0.05, one.give, [one.held]).start()
            one.give(one.take())

    one = scarce()
    assert serve(handler).status == 200


def test_a_lock_taken_without_a_block_is_a_write_once_it_is_held(serve, redis_port, tmp_path):
    client = redis.Redis("127.0.0.1", redis_port)
    for new in (lambda: client.lock("bare"), lambda: filelock.FileLock(tmp_path / "a", 30)):
        first, second = new(), new()
        assert serve(first.acquire).is_lifted
        assert serve(lambda: (serve.spend(but=0.05), second.acquire())).status == 504  # noqa: B023
        first.release()
    assert serve(lambda: (serve.spend(), client.lock("once").acquire(blocking=False))).value[1]
