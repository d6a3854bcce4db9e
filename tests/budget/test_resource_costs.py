"""Queries, checkouts, locks and child processes in a handler's worst case."""

from functools import partial
from math import inf

import pytest

from commands import write_project
from deadline_lint import engine
from deadline_lint.budget.costs import descendants
from deadline_lint.budget.handlers import file_budgets

SERVICE = """\
import subprocess

import deadlines
from django.db import models
from filelock import FileLock
from flask import Flask
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

app = Flask(__name__)
{ingress}
engine = create_engine({url!r})
LOCK, BRIEF = FileLock("a.lock"), FileLock("a.lock", timeout=1)


class Order(models.Model):
    pass


@app.get("/")
def view():
    {body}
"""
INGRESS = "app.wsgi_app = deadlines.wsgi.DeadlineMiddleware(app.wsgi_app, budget=2)"


@pytest.fixture
def budget_of(tmp_path):
    def run(body, ingress="", url="postgresql://db.internal/shop"):
        source = SERVICE.format(body=body, ingress=ingress, url=url)
        root = write_project(tmp_path, {"service.py": source})
        options = engine.Options(use_cache=False, jobs=1)
        return next(iter(engine.map_files([root], options, partial(file_budgets, default=None))))

    return run


@pytest.mark.parametrize(
    ("body", "alone", "under_ingress"),
    [
        ("Session(engine).query(Order).filter_by(paid=True).all()", inf, 2),
        ("for order in Order.objects.filter(paid=True): pass", inf, 2),
        ("engine.connect()", 30, 2),
        ("with LOCK: pass", inf, 2),
        ("with BRIEF: pass", 1, 1),
        ("subprocess.run(['pdflatex'], timeout=20)", 20, 20),
        ("subprocess.run(['pdflatex'])", inf, inf),
    ],
)
def test_the_ingress_ends_all_but_a_child_process(body, alone, under_ingress, budget_of):
    assert budget_of(body).worst_case == alone
    assert budget_of(body, INGRESS).worst_case == under_ingress


def test_a_driver_that_the_runtime_leaves_alone_stays_unbounded(budget_of):
    found = budget_of("Session(engine).execute('select 1')", INGRESS, "mssql+pyodbc://db/shop")
    assert found.worst_case == inf


@pytest.mark.parametrize(
    ("body", "url", "worst_case", "is_known"),
    [
        ("sqlite3.connect('a.db').execute('select 1')", "", 2, True),
        ("sqlite3.connect('a.db').executescript('select 1')", "", inf, True),
        ("sqlite3.connect(':memory:').execute('select 1')", "", 0, True),
        ("pymongo.MongoClient().shop.orders.find_one()", "", 2, True),
        ("pymongo.MongoClient().shop.orders.insert_one({})", "", inf, True),
        ("pymysql.connect().cursor().execute('SELECT 1')", "", 2, True),
        ("pymysql.connect().cursor().execute(f'UPDATE a SET b = {app}')", "", inf, True),
        ("pymysql.connect().cursor().execute(app.config['SQL'])", "", 0, False),
        ("Session(engine).execute(select(Order))", "mysql+pymysql://db/shop", 2, True),
        ("Session(engine).execute(text('delete from a'))", "mysql+pymysql://db/shop", inf, True),
        ("Session(engine).query(Order).delete()", "mariadb://db/shop", inf, True),
        ("Session(engine).query(Order).delete()", "postgresql://db/shop", 2, True),
    ],
)
def test_the_ingress_ends_only_what_the_runtime_cuts(body, url, worst_case, is_known, budget_of):
    imports = "import pymongo, pymysql, sqlite3\nfrom sqlalchemy import select, text\n"
    found = budget_of(body, imports + INGRESS, url)
    assert (found.worst_case, found.tree.complete) == (worst_case, is_known)


def test_each_query_is_laid_to_its_own_database(budget_of):
    body = "Session(engine).execute('select 1'), other.execute('select 1')"
    found = budget_of(body, "import psycopg; other = psycopg.connect('postgresql://other')")
    assert [each.client.line for each in descendants(found.tree) if each.client] == [12, 11]


def test_queries_share_their_engine_as_one_cause(budget_of):
    found = budget_of("Session(engine).execute('select 1'), Session(engine).get(Order, 1)")
    assert [each.client.line for each in descendants(found.tree) if each.client] == [12, 12]


def test_a_commit_and_a_limit_of_the_services_own_are_unresolved(budget_of):
    limited = "postgresql://db.internal/shop?options=-c statement_timeout=900"
    found = budget_of("Session(engine).execute('select 1'), Session(engine).commit()", url=limited)
    doubts = {each.doubt for each in descendants(found.tree)}
    assert doubts == {"", "its timeout is not known", "a commit is never cut"}
