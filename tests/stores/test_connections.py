"""Connections that are long-lived, shared, made early or made by the service's own factory."""

import asyncio
import contextlib
import contextvars
import gc
import socket
import sqlite3
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import flask
import httpx
import psycopg
import psycopg2.extras
import psycopg2.sql
import pytest
import sqlalchemy
from asgiref.sync import sync_to_async
from sqlalchemy import orm, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import deadlines
from sql_clients import client, django_database, url

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"


@pytest.fixture(params=["sqlite3", "psycopg", "psycopg2"])
def kept(request, tmp_path):
    """A module's own connection, in its default mode, which no code ever rolls back."""
    if request.param == "sqlite3":
        place = str(tmp_path / "db")
        link = sqlite3.connect(place, check_same_thread=False)
    else:
        place = request.getfixturevalue("postgres")
        link = sys.modules[request.param].connect(url(place))
    with client(request.param, place) as other, contextlib.closing(link):
        other.run("drop table if exists orders")
        other.run("create table orders (n int)")
        other.link, other.send = link, lambda sql: link.cursor().execute(sql)
        other.stalled = ENDLESS if request.param == "sqlite3" else "select pg_sleep(30)"
        yield other


def store(kept, number):
    kept.send(f"insert into orders values ({number})")
    kept.link.commit()


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("by_query", [False, True])
def test_what_a_cut_request_left_open_does_not_reach_the_next(serve, kept, in_thread, by_query):
    def work():
        kept.send("insert into orders values (1)")
        serve.spend(but=0.05 * by_query)
        return kept.send(kept.stalled) if by_query else deadlines.check()

    with ThreadPoolExecutor(1) as pool:
        assert serve(lambda: pool.submit(work).result() if in_thread else work()).status == 504
    if not in_thread:
        kept.run("drop table orders")  # It holds no lock.
        kept.run("create table orders (n int)")
    assert serve(lambda: store(kept, 2)).status == 200
    assert kept.run("select sum(n) from orders") == 2


def test_work_that_was_pending_before_the_request_is_not_rolled_back(serve, kept):
    assert serve(lambda: (kept.send("select 1"), serve.spend(), deadlines.check())).status == 504
    kept.send("insert into orders values (1)")
    assert serve(lambda: (kept.send("select 1"), serve.spend(), deadlines.check())).status == 504
    assert serve(lambda: kept.send("insert into orders values (2)")).is_lifted
    kept.link.commit()
    assert kept.run("select sum(n) from orders") == 3


def test_a_request_whose_transaction_another_commits_runs_to_its_end(serve, kept):
    def stranger():
        with deadlines.within(60):
            kept.link.commit()

    def handler():
        kept.send("insert into orders values (1)")
        thread = threading.Thread(target=contextvars.Context().run, args=[stranger])
        thread.start()
        thread.join()
        serve.spend()
        store(kept, 2)

    assert (serve(handler).status, kept.run("select sum(n) from orders")) == (200, 3)


def test_threads_that_share_a_sqlite_connection_do_not_deadlock():
    script = f"""
import sqlite3, threading, deadlines
link = deadlines.watched(sqlite3.connect)(":memory:", check_same_thread=False)
def chatter():
    while True:
        list(link.execute("select ?, 'text'", ["bound"]))
threading.Thread(target=chatter, daemon=True).start()
try:
    with deadlines.within(0.2):
        link.execute({ENDLESS!r})
except sqlite3.OperationalError as error:
    print(error)
"""
    assert run(script) == "interrupted"


def run(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).strip()


def test_connections_made_before_the_ingress_are_watched_if_marked(postgres):
    script = f"""
from sqlite3 import connect
from psycopg2.pool import SimpleConnectionPool
import deadlines
first = deadlines.watched(connect)(":memory:")
second = deadlines.watched(SimpleConnectionPool)(1, 1, {url(postgres)!r}).getconn()
for link in first, second:
    with deadlines.within(60), link:
        link.cursor().execute("create temp table t (n int)")
        link.commit()
        print(deadlines.remaining())
"""
    assert run(script).split() == ["None", "None"]


def test_under_gevent_and_after_a_fork(postgres):
    script = f"""
from gevent import monkey; monkey.patch_all()
import os, gevent, psycopg, psycopg2, deadlines
def query(driver, seconds, budget):
    link = deadlines.watched(driver.connect)({url(postgres)!r})
    try:
        with deadlines.within(budget):
            link.cursor().execute(f"select pg_sleep({{seconds}})")
    except driver.OperationalError:
        return "cut"
    return "whole"
def both(driver):
    jobs = [gevent.spawn(query, driver, 0.2, 30), gevent.spawn(query, driver, 30, 0.1)]
    print(*(job.get() for job in jobs), flush=True)
both(psycopg), both(psycopg2)
os.wait() if os.fork() else both(psycopg2)
"""
    assert run(script).splitlines() == ["whole cut"] * 3


def test_the_services_own_sqlite_classes_and_progress_handler_stay(serve):
    class Rows(sqlite3.Cursor):
        def execute(self, sql):
            return super().execute(sql.replace("ADD", "insert into"))

    class Link(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Rows)

    link = sqlite3.connect(":memory:", factory=Link, isolation_level=None)
    link.row_factory = lambda cursor, row: {"row": row}
    link.execute("create table t (n)")
    assert isinstance(link, Link) and isinstance(link.cursor(), Rows)
    assert serve(lambda: link.cursor().execute("ADD t values (1)")).is_lifted
    link.set_progress_handler(lambda: True, 1000)
    with pytest.raises(sqlite3.OperationalError, match="interrupted"):
        serve(lambda: link.execute(ENDLESS))


@pytest.mark.parametrize(
    ("steps", "lifts"),
    [
        (["insert into t values (1)"], False),
        (["create table u (n)"], True),
        (["with a as (select 1) insert into t select * from a"], True),
        (["savepoint a", "insert into t values (1)"], False),
        (["savepoint a", "insert into t values (1)", "release a"], True),
    ],
)
def test_sqlite_lifts_exactly_when_it_has_committed(serve, steps, lifts):
    link = sqlite3.connect(":memory:")
    link.execute("create table t (n)")
    assert serve(lambda: [link.execute(sql) for sql in steps]).is_lifted == lifts
    assert link.in_transaction != lifts


def test_a_sqlite_script_lifts(serve):
    assert serve(lambda: sqlite3.connect(":memory:").executescript("create table t (n)")).is_lifted


def test_psycopg2s_own_factories_and_helpers_work(serve, postgres):
    link = psycopg2.connect(url(postgres), connection_factory=psycopg2.extras.RealDictConnection)

    def handler():
        cursor = link.cursor()
        cursor.execute(
            psycopg2.sql.SQL("create temp table {} (n int)").format(psycopg2.sql.Identifier("t"))
        )
        psycopg2.extras.execute_values(cursor, "insert into t values %s", [(1,), (2,)])
        cursor.execute("select sum(n) as total from t where n > %s", [0])
        assert cursor.fetchall() == [{"total": 3}]
        named = link.cursor("rows", cursor_factory=psycopg2.extras.NamedTupleCursor)
        named.execute("select pg_sleep(30)")
        serve.spend(but=0.05)
        named.fetchone()

    with contextlib.closing(link):
        answer = serve(handler)
    assert (answer.status, answer.is_lifted, answer.seconds < 10) == (504, False, True)


def _copied(link, query):
    with link.cursor().copy(f"copy ({query}) to stdout") as rows:
        return list(rows.rows())


def _iterated(link, query):
    with link.transaction(), link.cursor("rows") as cursor:
        return list(cursor.execute(query))


PACED_READS = {
    "copy": _copied,
    "stream": lambda link, query: list(link.cursor().stream(query)),
    "server cursor": _iterated,
}
# The stall comes after enough rows for the server to have sent some.
STALLS = [
    "select pg_sleep(30)",
    "select repeat('x', 999), pg_sleep(n / 300 * 30) from generate_series(1, 300) as s(n)",
]


@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("stall", STALLS)
@pytest.mark.parametrize("read", PACED_READS.values(), ids=PACED_READS)
def test_psycopgs_other_ways_to_read(serve, postgres, read, stall, autocommit):
    def handler():
        assert len(read(link, "select 1")) == 1
        serve.spend(but=0.1)
        read(link, stall)

    with psycopg.connect(url(postgres), autocommit=autocommit) as link:
        answer = serve(handler)
        assert (answer.status, answer.is_lifted, answer.seconds < 10) == (504, False, True)
        assert serve(lambda: read(link, "select 1")).status == 200


@pytest.mark.parametrize("way", ["copy", "stream"])
def test_psycopgs_other_ways_to_read_when_async(postgres, way):
    async def read(link, query):
        if way == "stream":
            return [row async for row in link.cursor().stream(query)]
        async with link.cursor().copy(f"copy ({query}) to stdout") as rows:
            return [row async for row in rows.rows()]

    async def main():
        async with await psycopg.AsyncConnection.connect(url(postgres), autocommit=True) as link:
            for stall in STALLS:
                with pytest.raises(psycopg.errors.QueryCanceled), deadlines.within(0.2):
                    await read(link, stall)
                with deadlines.within(60):
                    assert len(await read(link, "select 1")) == 1

    asyncio.run(main())


def test_a_cut_request_does_not_wait_for_the_stream_that_it_left_open(serve, postgres):
    def handler():
        link.execute("select 1")
        next(rows)
        serve.spend()
        deadlines.check()

    with psycopg.connect(url(postgres)) as link:
        with contextlib.closing(link.cursor().stream("select generate_series(1, 9)")) as rows:
            assert serve(handler).status == 504
        assert serve(lambda: link.execute("select 1")).status == 200


@pytest.mark.parametrize("autocommit", [True, False])
@pytest.mark.parametrize("left", [0, 0.2])
@pytest.mark.parametrize("wait", ["fetch", "sync", "exit"])
def test_a_pipeline_of_reads_ends_at_the_deadline(serve, postgres, wait, left, autocommit):
    def handler():
        with link.pipeline() as pipeline:
            link.execute("select pg_sleep(30)")
            last = link.execute("select pg_sleep(30)")
            serve.spend(but=left)
            {"fetch": last.fetchone, "sync": pipeline.sync, "exit": bool}[wait]()

    with psycopg.connect(url(postgres), autocommit=autocommit) as link:
        answer = serve(handler)
        assert answer.status == 504 and answer.seconds < 10
        assert serve(lambda: link.execute("select 1").fetchone()).value == (1,)


def test_an_async_pipeline_of_reads_ends_at_the_deadline(serve, postgres):
    async def handler():
        async with await psycopg.AsyncConnection.connect(url(postgres)) as link, link.pipeline():
            await link.execute("select pg_sleep(30)")
            serve.spend(but=0.2)

    answer = serve(lambda: asyncio.run(handler()))
    assert answer.status == 504 and answer.seconds < 10


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_pipeline_commits_all_or_nothing(serve, postgres, is_inside):
    def handler():
        if not is_inside:
            link.execute("insert into t values (1)")
        with contextlib.suppress(psycopg.Error), link.pipeline():
            link.execute("insert into t values (1)" if is_inside else "select 1")
            serve.spend(but=0.05)
            link.execute("select pg_sleep(0.5)")
        link.commit()

    with psycopg.connect(url(postgres)) as link:
        link.execute("create temp table t (n int)")
        link.commit()
        assert serve(handler).status == (200 if is_inside else 504)
        assert link.execute("select count(*) from t").fetchone() == (int(is_inside),)


def test_psycopgs_other_ways_to_write(serve, postgres):
    def copy():
        with link.cursor().copy("copy t from stdin") as rows:
            rows.write_row([1])

    def pipeline():
        with link.pipeline():
            link.execute("insert into t values (1)")

    def many():
        with link.transaction():
            serve.spend(but=0.05)
            link.cursor().executemany("insert into t select 1 from pg_sleep(%s)", [[0], [30], [30]])

    with psycopg.connect(url(postgres), autocommit=True) as link:
        link.execute("create temp table t (n int)")
        assert serve(copy).is_lifted and serve(pipeline).is_lifted
        assert serve(many).status == 504
        assert link.execute("select count(*) from t").fetchone() == (2,)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "asyncpg"])
def test_opening_a_connection_is_no_write(serve, postgres, driver):
    def handler():
        with client(f"sqlalchemy-{driver}", postgres), client("django-psycopg", postgres):
            pass

    assert not serve(handler).is_lifted


@pytest.mark.parametrize("driver", ["psycopg", "psycopg-async", "psycopg2", "asyncpg"])
def test_connecting_to_a_silent_server_ends_at_the_deadline(serve, driver):
    connect = {
        "psycopg": psycopg.connect,
        "psycopg-async": lambda dsn: asyncio.run(psycopg.AsyncConnection.connect(dsn)),
        "psycopg2": psycopg2.connect,
        "asyncpg": lambda dsn: asyncio.run(asyncpg.connect(dsn)),
    }[driver]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        answer = serve(lambda: (serve.spend(but=0.1), connect(url(silent.getsockname()[1]))))
    assert (answer.status, answer.is_lifted, answer.seconds < 10) == (504, False, True)


def test_the_fallback_of_a_query_is_not_written_to_a_file(serve, tmp_path, monkeypatch):
    def handler():
        serve.spend()
        with contextlib.suppress(sqlite3.Error):
            rows.extend(link.execute("select 1"))
        try:
            (tmp_path / "export").write_text(repr(rows))
        finally:
            (tmp_path / "cleaned").touch()

    monkeypatch.chdir(tmp_path)
    with contextlib.closing(sqlite3.connect(":memory:")) as link:
        rows = []
        assert serve(handler).status == 504
    assert [each.name for each in tmp_path.iterdir()] == ["cleaned"]


def test_an_unsupported_driver_is_named_once_and_its_writes_lift(serve, caplog):
    class Unknown:
        __module__ = "exotic.dbapi"

        def __getattr__(self, name, link=sqlite3.Connection(":memory:")):  # noqa: B008
            return getattr(link, name)

    engine = sqlalchemy.create_engine("sqlite://", creator=Unknown)
    with engine.connect() as link:
        answer = serve(lambda: (serve.spend(), [link.scalar(text("select 1")) for _ in "ab"]))
        assert (answer.status, answer.is_lifted) == (200, False)
        assert sum("through exotic" in each for each in caplog.messages) == 1
        assert serve(lambda: link.execute(text("create table t (n)"))).is_lifted


def test_a_raw_cursor_of_an_early_connection_counts_as_a_write(serve):
    engine = sqlalchemy.create_engine("sqlite://", creator=lambda: sqlite3.Connection(":memory:"))
    assert serve(lambda: engine.raw_connection().cursor()).is_lifted


class Base(orm.DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "taxed_orders"
    tax: orm.Mapped[int] = orm.mapped_column(primary_key=True)


@pytest.mark.parametrize(
    ("is_changed", "rolls_back", "stored"),
    [(True, False, [1]), (True, True, [1, 504]), (False, False, [1, 504])],
)
def test_cleanup_does_not_commit_what_a_session_had_yet_to_flush(
    is_changed, rolls_back, stored, serve, tmp_path
):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session, session.begin():
        session.add(Order(tax=1))

    def handler():
        with orm.Session(engine) as session:
            try:
                order = session.get(Order, 1)
                if is_changed:
                    order.tax = 2
                serve.spend()
                deadlines.check()
            finally:
                if rolls_back:
                    session.rollback()
                session.add(Order(tax=504))
                session.commit()

    assert serve(handler).status == 504
    with orm.Session(engine) as session:
        assert sorted(session.scalars(sqlalchemy.select(Order.tax))) == stored
    engine.dispose()


def test_flask_tears_down_in_full_and_stores_no_fallback(tmp_path):
    engine, app, seen = (
        sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db"),
        flask.Flask("shop"),
        [],
    )
    Base.metadata.create_all(engine)
    app.wsgi_app = deadlines.wsgi.DeadlineMiddleware(app.wsgi_app, 0.1)

    @contextlib.contextmanager
    def unit_of_work():
        with orm.Session(engine) as session:
            yield session
            session.commit()

    @app.post("/")
    def order():
        with unit_of_work() as session:
            try:
                tax = session.scalar(text(ENDLESS))
            except sqlalchemy.exc.OperationalError:
                tax = 0
            session.add(Order(tax=tax))
        return "stored"

    @app.teardown_request
    def count(error):
        with engine.connect() as link:
            seen.append(link.scalar(text("select count(*) from taxed_orders")))

    assert (app.test_client().post("/").status_code, seen) == (504, [0])


def test_djangos_lazy_load_of_a_related_row_is_not_taken_for_error_handling(serve, tmp_path):
    with contextlib.ExitStack() as closing:
        link = django_database(closing, ENGINE="django.db.backends.sqlite3", NAME=tmp_path / "db")
        from django.db import models

        class Part(models.Model):
            whole = models.ForeignKey("self", models.CASCADE)

            class Meta:
                app_label = "shop"

        with link.schema_editor() as schema:
            schema.create_model(Part)
        part = Part.objects.using(link.alias).create(id=1, whole_id=1)
        assert serve(lambda: (serve.spend(), part.whole)).status == 504


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg", "aiosqlite"])
def test_an_async_session_under_asgi(request, driver, tmp_path, caplog):
    address, stalled = f"sqlite+aiosqlite:///{tmp_path}/db", ENDLESS
    if driver != "aiosqlite":
        address = url(request.getfixturevalue("postgres"), f"postgresql+{driver}")
        stalled = "select pg_sleep(30)"
    engine, seen = create_async_engine(address, pool_size=1, max_overflow=0), []

    async def app(scope, receive, send):
        try:
            async with AsyncSession(engine) as session:
                seen.append(sys._getframe().f_lineno + 1)
                await session.execute(text(stalled))
        finally:
            async with AsyncSession(engine) as session:
                seen.append(await session.scalar(text("select 7")))

    async def main():
        transport = httpx.ASGITransport(deadlines.asgi.DeadlineMiddleware(app, 0.3))
        async with httpx.AsyncClient(transport=transport) as browser:
            answer = await browser.get("http://shop/")
        await engine.dispose()
        return answer.status_code

    assert asyncio.run(main()) == 504
    (record,) = caplog.records
    assert (record.deadline_file, [record.deadline_line, 7]) == (__file__, seen)


def test_work_in_asgirefs_thread_has_its_callers_place_and_cleanup(serve, postgres):
    link, seen = psycopg2.connect(url(postgres)), []
    link.autocommit = True
    execute = sync_to_async(link.cursor().execute)

    async def handler():
        try:
            serve.spend(but=0.05)
        finally:
            await execute("select pg_sleep(0.1)")
        seen.append(sys._getframe().f_lineno + 1)
        await execute("select 1")

    with contextlib.closing(link):
        answer = serve(lambda: asyncio.run(handler()))
    assert (answer.status, [answer.log.deadline_line]) == (504, seen)


def test_a_cut_request_does_not_keep_its_connection_alive(serve, postgres):
    def app(environ, start_response):
        link = psycopg2.connect(url(postgres))
        link.cursor().execute("select 1")
        made.append(weakref.ref(link))
        with engine.connect(), deadlines.within(0.01):
            engine.connect()

    made = []
    engine = sqlalchemy.create_engine(
        url(postgres, "postgresql+psycopg"), pool_size=1, max_overflow=0
    )
    deadlines.wsgi.DeadlineMiddleware(app, 60)({"REQUEST_METHOD": "GET"}, lambda *answer: None)
    engine.dispose()
    gc.collect()
    assert made[0]() is None


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 has this mode from Python 3.12")
def test_a_connection_that_is_always_in_a_transaction(serve):
    link = sqlite3.connect(":memory:", autocommit=False)
    serve(lambda: (link.execute("create table t (n)"), link.commit()))
    insert = "insert into t values (1)"
    assert not serve(lambda: (link.execute(insert), link.rollback(), link.commit())).is_lifted
    assert serve(lambda: (link.execute(insert), link.commit())).is_lifted
