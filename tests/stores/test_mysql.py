"""MariaDB or MySQL, whichever is installed."""

import asyncio
import contextlib
import contextvars
import threading

import aiomysql
import pytest

import deadlines

STALLED = "select sum(a.n + b.n + c.n + d.n + e.n) from " + ", ".join(
    f"digits {t}" for t in "abcde"
)


@pytest.fixture(params=["pymysql", "MySQLdb"])
def db(request, mysql):
    driver = pytest.importorskip(request.param)
    link = driver.connect(host="127.0.0.1", port=mysql, user="root", autocommit=True)

    def run(sql):
        with link.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    with contextlib.closing(link):
        run("create database if not exists shop")
        run("use shop")
        run("create table if not exists digits (n int) engine = MyISAM")
        run("delete from digits")
        run("insert into digits values " + ", ".join(f"({n})" for n in range(200)))
        run.error, run.is_mariadb = driver.OperationalError, "Maria" in link.get_server_info()
        yield run


@pytest.mark.parametrize("stalled", [STALLED, "select sleep(30)"])
def test_a_stalled_query_is_stopped_and_nothing_stays_set(serve, db, stalled, mysql):
    answer = serve(lambda: (serve.spend(but=0.1), db(stalled)))
    assert (answer.status, answer.seconds < 10) == (504, True)
    assert isinstance(answer.error, db.error)
    assert answer.log.deadline_host == f"127.0.0.1:{mysql}"
    assert db("select sleep(0.15)") == ((0,),)
    assert serve(lambda: db("select n from digits order by n limit 2")).value == ((0,), (1,))


def test_a_stricter_limit_of_the_services_own_stays(serve, db):
    serve(lambda: db("select 1"))
    db("set max_statement_time = 0.1" if db.is_mariadb else "set max_execution_time = 100")
    with pytest.raises(db.error):
        serve(lambda: db(STALLED))


def test_any_write_lifts_since_its_table_may_have_no_transactions(serve, db):
    def handler():
        db("begin")
        db("delete from digits")
        serve.spend()
        return db("select count(*) from digits")

    assert serve(handler).value == ((0,),)
    assert serve(lambda: db("select get_lock('a', 1)")).is_lifted


def test_a_query_that_was_cut_short_runs_again_if_the_deadline_was_lifted(serve, db):
    def write():
        with deadlines.writing(refuse=False):
            pass

    def handler():
        serve.spend(but=0.3)
        threading.Timer(0.02, contextvars.copy_context().run, [write]).start()
        return db("select sleep(0.4) from digits limit 1")

    assert serve(handler).value == ((0,),)


def test_aiomysql_is_only_watched(serve, mysql):
    async def run(sql):
        async with aiomysql.connect("127.0.0.1", "root", port=mysql) as link:
            serve.spend()
            await link.query(sql)

    assert not serve(lambda: asyncio.run(run("select 1"))).is_lifted
    assert serve(lambda: asyncio.run(run("create database if not exists shop"))).is_lifted
