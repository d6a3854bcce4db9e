"""The same promises through every driver and ORM, on PostgreSQL and SQLite."""

import contextlib
import contextvars
import threading
import time

import pytest

import deadlines
from sql_clients import POSTGRES, SQLITE, client

SOON = 0.1
COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n where i < {}) "
on_postgres = pytest.mark.parametrize("db", POSTGRES, indirect=True)
# What the shared state machine decides needs only one client of each kind.
KINDS = ["psycopg", "psycopg2", "sqlalchemy-asyncpg", "django-sqlite-early", "sqlalchemy-aiosqlite"]
on_each_kind = pytest.mark.parametrize("db", KINDS, indirect=True)
on_drivers = pytest.mark.parametrize("db", POSTGRES[:4], indirect=True)
on_sqlite = pytest.mark.parametrize("db", SQLITE, indirect=True)


@pytest.fixture(params=POSTGRES + SQLITE)
def db(request, tmp_path):
    is_sqlite = request.param in SQLITE
    place = str(tmp_path / "db") if is_sqlite else request.getfixturevalue("postgres")
    with client("sqlite3" if is_sqlite else "psycopg", place) as other:
        other.run("drop table if exists orders")
        other.run("create table orders (n int)")
        with client(request.param, place) as db:
            db.other, db.is_sqlite = other, is_sqlite
            db.host = None if is_sqlite else f"127.0.0.1:{place}"
            db.rows = lambda: other.run("select count(*) from orders")
            db.stalled, db.slow = "select pg_sleep(30)", "select pg_sleep(0.15)"
            if is_sqlite:
                db.stalled, db.slow = (
                    COUNTING.format(count) + "select count(*) from n" for count in (10**9, 400_000)
                )
            yield db


def cut(serve, db, sql):
    serve.spend(but=SOON)
    return db.run(sql)


def busy_backends(db):
    return db.other.run(
        "select count(*) from pg_stat_activity where backend_type = 'client backend'"
        " and state != 'idle' and pid != pg_backend_pid()"
    )


def test_a_stalled_query_is_stopped_and_the_next_request_is_unaffected(serve, db):
    answer = serve(lambda: cut(serve, db, db.stalled + " -- a secret"))
    assert (answer.status, answer.seconds < 10) == (504, True)
    assert isinstance(answer.error, db.error)
    assert db.is_sqlite or busy_backends(db) == 0
    assert answer.log.deadline_file.endswith("sql_clients.py")
    assert (answer.log.deadline_call, answer.log.deadline_host) == ("SQL", db.host)
    assert "secret" not in str(vars(answer.log))
    assert serve(lambda: db.run(db.slow)).status == 200


def test_a_transaction_that_waits_for_a_lock_is_cut_and_leaves_no_row(serve, db):
    def handler():
        with db.transaction():
            cut(serve, db, "insert into orders values (1)")

    with db.other.transaction():
        db.other.run("delete from orders" if db.is_sqlite else "lock table orders")
        answer = serve(handler)
        assert db.is_sqlite or busy_backends(db) == 0
    assert (answer.status, answer.seconds < 10, db.rows()) == (504, True, 0)
    assert not db.is_sqlite or db.run("pragma busy_timeout") == 30_000


def test_uncommitted_sql_is_no_write(serve, db):
    def handler():
        with db.transaction():
            db.run("insert into orders values (1)")
            cut(serve, db, db.stalled)

    assert (serve(handler).status, db.rows()) == (504, 0)


def test_a_commit_is_never_refused_and_lifts_only_if_its_transaction_wrote(serve, db):
    def commit(sql):
        with db.transaction():
            db.run(sql)
            serve.spend()
        return db.run("select 7")

    assert serve(lambda: commit("select count(*) from orders")).status == 504
    assert (serve(lambda: commit("insert into orders values (1)")).value, db.rows()) == (7, 1)


def test_a_write_that_was_rolled_back_lifts_nothing(serve, db):
    def handler():
        with contextlib.suppress(ZeroDivisionError), db.transaction():
            db.run("insert into orders values (1)")
            raise ZeroDivisionError
        with db.transaction():
            db.run("select 1")

    assert not serve(handler).is_lifted


def test_a_write_in_autocommit_is_the_point_of_no_return(serve, db):
    def handler():
        serve.spend()
        db.run("insert into orders values (1)")
        db.run("insert into orders select count(*) from orders")

    answer = serve(handler)
    assert (answer.status, answer.is_lifted, db.rows()) == (200, True, 2)
    assert (answer.write.what, answer.write.host) == ("SQL", db.host)


@on_each_kind
def test_cleanup_runs_after_the_deadline(serve, db):
    seen = []

    class Audit:
        def __enter__(self):
            pass

        def __exit__(self, *failure):
            seen.append(db.run("select 3"))

    def report():
        seen.append(db.run("select 1"))

    def handler():
        with Audit():
            serve.spend()
            try:
                db.run("select 0")
            except db.error:
                report()
            try:
                pass
            finally:
                seen.append(db.run("select 2"))
        db.run("select 4")

    assert (serve(handler).status, seen) == (504, [1, 2, 3])


@on_each_kind
def test_cleanup_that_starts_in_time_is_not_cut(serve, db):
    def handler():
        try:
            pass
        finally:
            serve.spend(but=0.02)
            db.run(db.slow)

    assert serve(handler).status == 200


@on_each_kind
def test_a_fallback_is_not_stored_but_an_error_handler_may_write(serve, db):
    def handler():
        serve.spend()
        with contextlib.suppress(db.error):
            db.run("select 1")
        try:
            db.run("insert into orders values (0)")
        except db.error:
            db.run("insert into orders values (504)")
            raise

    assert serve(handler).status == 504
    assert (db.rows(), db.other.run("select n from orders")) == (1, 504)


def test_half_of_a_transaction_is_not_committed(serve, db):
    def handler():
        with db.transaction():
            db.run("insert into orders values (1)")
            serve.spend()
            with contextlib.suppress(db.error):
                db.run("insert into orders values (2)")

    assert (serve(handler).status, db.rows()) == (504, 0)
    assert serve(lambda: db.run("insert into orders values (3)")).status == 200
    assert db.rows() == 1


@on_each_kind
def test_cleanup_commits_its_own_writes_but_not_half_of_the_requests(serve, db):
    def handler(rows):
        with contextlib.ExitStack() as transaction:
            transaction.enter_context(db.transaction())
            try:
                for row in rows:
                    db.run(f"insert into orders values ({row})")
                serve.spend()
                deadlines.check()
            finally:
                db.run("insert into orders values (504)")
                transaction.close()

    assert (serve(lambda: handler([1])).status, db.rows()) == (504, 0)
    assert (serve(lambda: handler([])).status, db.rows()) == (504, 1)


@on_each_kind
def test_bookkeeping_keeps_the_deadline_and_detached_work_is_free_of_it(serve, db):
    def handler():
        with deadlines.bookkeeping():
            db.run("insert into orders values (1)")
            with db.transaction():
                db.run("insert into orders values (2)")
        serve.spend()
        with deadlines.detached():
            assert db.run("select 1") == 1
        db.run("select 1")

    assert (serve(handler).status, db.rows()) == (504, 2)


@on_each_kind
def test_a_route_may_choose_to_stop_after_writes(serve, db):
    def handler():
        db.run("insert into orders values (1)")
        serve.spend()
        db.run("select 1")

    assert (serve(handler, stop_after_writes=["POST /"]).status, db.rows()) == (504, 1)


@on_each_kind
def test_observing_changes_nothing(serve, db):
    def handler():
        serve.spend(but=0.02)
        db.run(db.slow)
        with db.transaction():
            db.run("insert into orders values (1)")

    answer = serve(handler, mode="observe")
    assert (answer.status, db.rows()) == (200, 1)
    assert (answer.log.deadline_outcome, answer.log.deadline_call) == ("would_cut", "SQL")


@on_drivers
def test_a_query_goes_on_if_another_branch_writes_meanwhile(serve, db):
    def write():
        with deadlines.writing(refuse=False):
            pass

    def handler():
        serve.spend(but=0.4)
        threading.Timer(0.02, contextvars.copy_context().run, [write]).start()
        db.run("select pg_sleep(0.5)")

    assert serve(handler).status == 200


@on_postgres
def test_a_slow_commit_finishes(serve, db):
    db.other.run(
        "create or replace function stall() returns trigger language plpgsql"
        " as $$ begin perform pg_sleep(0.15); return new; end $$;"
        " create constraint trigger slow after insert on orders initially deferred"
        " for each row execute function stall()"
    )

    def handler():
        with db.transaction():
            db.run("insert into orders values (1)")
            serve.spend(but=0.02)

    assert (serve(handler, stop_after_writes=["POST /"]).status, db.rows()) == (200, 1)


@on_drivers
def test_a_stricter_limit_of_the_services_own_stays(serve, db):
    db.run("set statement_timeout = 100")
    with pytest.raises(db.error, match="statement timeout"):
        serve(lambda: db.run(db.stalled))


@on_drivers
def test_an_unknown_function_is_limited_and_then_counts_as_a_write(serve, db):
    db.other.run(
        "create or replace function place(pause float) returns void language sql"
        " as 'insert into orders values (1); select pg_sleep(pause)'"
    )
    assert (serve(lambda: cut(serve, db, "select place(30)")).status, db.rows()) == (504, 0)
    assert (serve(lambda: db.run("select place(0)")).is_lifted, db.rows()) == (True, 1)


@on_drivers
def test_an_advisory_lock_is_waited_for_until_the_deadline_and_lifts_it_once_held(serve, db):
    def handler():
        with db.transaction():
            db.run("select pg_advisory_lock(2)")
            serve.spend()
            db.run("select 1")
        db.run("select pg_advisory_unlock(2)")

    db.other.run("select pg_advisory_lock(1)")
    assert serve(lambda: cut(serve, db, "select pg_advisory_lock(1)")).status == 504
    assert serve(handler).status == 200


@on_drivers
def test_a_cancel_never_hits_the_next_statement(db):
    for step in range(12):
        with contextlib.suppress(db.error), deadlines.within(0.006 + step / 2000):
            db.run("select pg_sleep(0.008)")
        db.run("select pg_sleep(0.008)")


@on_drivers
def test_work_that_an_optional_step_aborted_is_not_lost_in_silence(serve, db):
    def handler():
        with db.transaction():
            db.run("insert into orders values (1)")
            with deadlines.optional(SOON):
                db.run(db.stalled)

    assert (serve(handler).status, db.rows()) == (504, 0)


@pytest.mark.parametrize("name", POSTGRES[:4])
def test_a_silent_server_is_given_up_on(serve, relay, postgres, name):
    with client(name, relay.to(postgres)) as db:
        relay.is_silent = True
        answer = serve(lambda: cut(serve, db, "select 1"))
    assert (answer.status, answer.seconds < 10) == (504, True)


@pytest.mark.parametrize("name", ["psycopg", "psycopg2"])
def test_nothing_leaks_through_pgbouncer(serve, pgbouncer, name):
    with client(name, pgbouncer) as db, client(name, pgbouncer) as other:
        answer = serve(lambda: cut(serve, db, "select pg_sleep(30)"))
        assert other.run("show statement_timeout") == "0"
        started_at = time.monotonic()
        other.run("select pg_sleep(0.2)")
    assert (answer.status, answer.seconds + time.monotonic() - started_at < 10) == (504, True)


@on_sqlite
def test_rows_that_are_computed_as_they_are_fetched_end_at_the_deadline(serve, db):
    answer = serve(lambda: cut(serve, db, COUNTING.format(10**9) + "select i from n where i < 3"))
    assert (answer.status, answer.seconds < 10) == (504, True)


@on_sqlite
def test_an_optional_step_leaves_the_rest_of_a_transaction(serve, db):
    def handler():
        with db.transaction():
            db.run("insert into orders values (1)")
            with deadlines.optional(0.02):
                db.run(db.stalled)

    assert (serve(handler).status, db.rows()) == (200, 1)
