"""What each string of SQL is taken to do."""

import pytest

from deadlines._libraries.sql_text import Kind, classify

POSTGRESQL = {
    Kind.READ: [
        "SELECT 1",
        b"select a from t where b in (1, 2) and not (c) order by (d)",
        "/* insert */ -- delete\n (select 1) union (select 2);",
        "select 'insert into; delete', \"update\", $x$ ; drop $x$, e'\\' ; drop'",
        "select count(*), coalesce(max(a), 0)::numeric(10, 2), pg_catalog.version() from t",
        "with recursive n(i) as (select 1) select cast(i as varchar(3)) from n as m(i)",
        "select a from t for update skip locked",
        "select a from t for no key update",
        "select pg_sleep(1), pg_advisory_xact_lock(1)",
        'SELECT "t"."a" FROM "t" WHERE UPPER("t"."b"::text) LIKE UPPER(%s) AND c = %(c)s LIMIT 21',
        "set local work_mem = '1GB'; select 1",
        "lock table t",
        "copy (select a from t) to stdout",
        "explain (analyze) select 1",
        "select " + "1, " * 5000 + "1",
    ],
    Kind.CALL: [
        "select place_order(1)",
        "select nextval('s')",
        "select * from billing.count(1)",
        'select "Charge" (1)',
        "select count(charge(a)) from t",
        "select 1; select pg_notify('a', 'b')",
        "select charge(a) as total from t",
        "select charge(a) as material from t",
        "select f(a => charge(b))",
    ],
    Kind.WRITE: [
        "insert into t values (1) returning id",
        "with gone as (delete from t returning *) select * from gone",
        "with a as (select 1) update t set b = 1",
        "select * into copy from t",
        "select 'a\\'; delete from t; select ''",
        "select 1 -- \n; update t set a = 1",
        "explain analyze insert into t values (1)",
        "copy t from stdin",
        "call transfer(1)",
        "do $$ begin perform 1; end $$",
        "notify orders",
        "frobnicate",
        "insert into t values " + "(1), " * 5000 + "(1)",
    ],
    Kind.HOLD: ["select pg_advisory_lock(%s)", "SELECT pg_try_advisory_lock(hashtext($1)) AS got"],
    Kind.LASTING: [
        "select pg_advisory_lock(1), pg_sleep(9)",
        "select pg_advisory_lock(id) from t",
        "select pg_advisory_lock(1); select pg_advisory_lock(2)",
        "begin; insert into t values (1); commit",
        "commit; select 1",
        "select 1 /* a /* nested */ ' */; delete from t; --'",
        object(),
    ],
    Kind.SETTING: [
        "",
        ";",
        "BEGIN ISOLATION LEVEL SERIALIZABLE;",
        'SAVEPOINT "s1"',
        "RELEASE SAVEPOINT s1",
        "set search_path to shop",
        "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;",
        "select pg_advisory_unlock(hashtext('a'))",
    ],
    Kind.COMMIT: ["COMMIT;", "end"],
    Kind.ROLLBACK: ["rollback", "ROLLBACK TO SAVEPOINT s1; RELEASE s1"],
}
CASES = [
    *(("postgresql", sql, kind) for kind, each in POSTGRESQL.items() for sql in each),
    ("sqlite", "select django_date_trunc('day', [delete]) from t", Kind.READ),
    ("sqlite", "begin immediate", Kind.READ),
    ("sqlite", "pragma journal_mode = wal", Kind.SETTING),
    ("sqlite", "pragma main.user_version = 3", Kind.WRITE),
    ("sqlite", "replace into t values (1)", Kind.WRITE),
    ("mysql", "select 'a\\'; delete', `into` from t # update", Kind.READ),
    ("mysql", "select 1 /*!50000 into outfile 'x' */", Kind.LASTING),
    ("mysql", "lock tables t write", Kind.LASTING),
    ("mysql", "select get_lock('a', 10)", Kind.CALL),
    ("mysql", "set @a = charge(1)", Kind.CALL),
    ("mysql", "set global max_connections = 1", Kind.WRITE),
    ("other", "begin charge(1); end;", Kind.LASTING),
    ("other", "declare @a int exec charge @a", Kind.WRITE),
    ("other", "set nocount on insert t values (1)", Kind.WRITE),
    ("other", "select a from t", Kind.READ),
]


@pytest.mark.parametrize(
    ("dialect", "sql", "kind"),
    CASES,
    ids=lambda each: repr(each)[:40] if isinstance(each, str | Kind) else "",
)
def test_classify(dialect, sql, kind):
    assert classify(sql, dialect) is kind
