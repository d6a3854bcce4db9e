"""Queries, locks and blocking calls, run before and after their fixes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest
import redis

import deadlines
import servers

# Far longer than the budget, and short enough to wait for.
LONG = 1.5

QUERIES = """
import sqlite3
import time

from flask import Flask
from sqlalchemy import create_engine, text

app = Flask(__name__)
engine = create_engine("sqlite:///shop.db")
early = sqlite3.connect("early.db", check_same_thread=False)
SLOW = '''with recursive n(i) as (select 1 union all select i + 1 from n where now() < {})
          select count(*) from n'''


@app.get("/engine")
def through_the_engine():
    with engine.connect() as link:
        link.connection.create_function("now", 0, time.monotonic)
        return str(link.scalar(text(SLOW.format(time.monotonic() + 1.5))))


@app.get("/early")
def through_a_connection():
    early.create_function("now", 0, time.monotonic)
    return str(early.execute(SLOW.format(time.monotonic() + 1.5)).fetchone())
"""


@pytest.mark.parametrize("route", ["/engine", "/early"])
def test_a_budget_ends_a_slow_query_with_no_edit_to_it(route, migrate):
    before, after = migrate(QUERIES, "--budget", "0.3")
    assert "2  DL110" in after.printed
    assert after.source.partition("SLOW =")[2] == QUERIES.partition("SLOW =")[2]
    assert before.app.test_client().get(route).status_code == 200
    assert after.app.test_client().get(route).status_code == 504


LOCKS = """
import redis
from filelock import FileLock
from flask import Flask

app = Flask(__name__)
store = redis.Redis(port=PORT)


@app.get("/file")
def with_a_file():
    with FileLock("report.lock"):
        return "held"


@app.get("/redis")
def with_redis():
    with store.lock("report", timeout=30):
        return "held"
"""


@pytest.fixture(params=["file", "redis"])
def contended(request, root):
    """A route, its service, and a way for another process to hold its lock for a while."""

    def holder(lock):
        def hold():
            # filelock refuses to wait for a lock that the same thread took.
            with ThreadPoolExecutor(1) as elsewhere:
                elsewhere.submit(lock.acquire)
            timer = threading.Timer(LONG, lock.release)
            timer.start()
            return timer

        return hold

    if request.param == "file":
        lock = filelock.FileLock("report.lock", thread_local=False)
        yield "/file", LOCKS.replace("PORT", "1"), holder(lock)
        return
    try:
        with servers.redis() as port:
            lock = redis.Redis(port=port).lock("report", thread_local=False)
            yield "/redis", LOCKS.replace("PORT", str(port)), holder(lock)
    except servers.NotInstalled as missing:
        pytest.skip(str(missing))


def test_a_budget_ends_the_wait_for_a_lock(contended, migrate):
    route, source, hold = contended
    before, after = migrate(source, "--budget", "0.3")
    assert "remaining" not in after.source
    holder = hold()
    assert after.app.test_client().get(route).status_code == 504
    assert holder.is_alive()
    assert before.app.test_client().get(route).text == "held"
    holder.join()


def test_a_lock_that_is_given_the_time_left_still_waits_with_no_deadline(contended, migrate):
    route, source, hold = contended
    _, after = migrate(source)
    view = after.with_a_file if route == "/file" else after.with_redis
    assert after.source.count("deadlines.remaining()") == 2
    holder = hold()
    with pytest.raises((TimeoutError, redis.exceptions.LockError)), deadlines.within(0.3):
        view()
    assert holder.is_alive()
    assert view() == "held"
    holder.join()


def test_a_budget_refuses_a_read_that_waited_too_long_for_a_thread(migrate, upstream):
    source = f"""
import asyncio

import requests
from fastapi import FastAPI

app = FastAPI()


def fetch():
    return requests.get("{upstream.url}/late", timeout=5).status_code


@app.get("/")
async def view():
    return await asyncio.get_running_loop().run_in_executor(None, fetch)
"""
    before, after = migrate(source, "--budget", "2")
    assert "deadlines.check" not in after.source
    with deadlines.within(600) as deadline:
        deadline.cancel()
        with pytest.raises(TimeoutError):
            asyncio.run(after.view())
    assert upstream.seen == []
    assert asyncio.run(before.view()) == asyncio.run(after.view()) == 200


def test_a_call_that_is_moved_to_a_thread_lets_other_requests_run(migrate):
    source = """
import subprocess
import sys

from fastapi import FastAPI

app = FastAPI()


def render(text, *, pause):
    code = f"import time; time.sleep({pause}); print({text!r})"
    return subprocess.check_output([sys.executable, "-c", code], timeout=20, text=True)


@app.post("/")
async def view():
    return render("page", pause=0.2).strip()
"""

    async def first_to_finish(view):
        tasks = [asyncio.create_task(each) for each in (view(), asyncio.sleep(0.01, "probe"))]
        return [await each for each in asyncio.as_completed(tasks)]

    before, after = migrate(source, "--unsafe")
    assert asyncio.run(first_to_finish(before.view)) == ["page", "probe"]
    assert asyncio.run(first_to_finish(after.view)) == ["probe", "page"]
