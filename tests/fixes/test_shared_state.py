"""A request that is out of time leaves nothing wrong for the next, and nothing half done."""

import contextlib
import sqlite3
import textwrap

import pytest

import deadlines

HEAD = """
import functools
import queue
import sqlite3
import threading

import pybreaker
import requests
from flask import Flask

app = Flask(__name__)
LOCK = threading.Lock()
db = sqlite3.connect(":memory:")
"""
ROUTE = """

@app.get("/<path:url>")
def handler(url):
    return work(url)
"""
# Each gives a true value while it is in order.
SHARED = {
    "bare lock": """
        def fetch(url):
            return requests.get(url, timeout=60).ok

        def work(url):
            LOCK.acquire()
            is_ok = fetch(url)
            LOCK.release()
            return is_ok
    """,
    "query under a bare lock": """
        def work(url):
            LOCK.acquire()
            rows = db.execute("select 1").fetchall()
            LOCK.release()
            return rows
    """,
    "context manager without finally": """
        import contextlib

        @contextlib.contextmanager
        def locked():
            LOCK.acquire()
            yield
            LOCK.release()

        def work(url):
            with locked():
                return requests.get(url, timeout=60).ok
    """,
    "connection that an error would not put back": """
        class Pool(list):
            getconn, putconn = list.pop, list.append

        POOL = Pool([1])

        def work(url):
            place = POOL.getconn()
            rows = db.execute("select 1").fetchall()
            POOL.putconn(place)
            return rows
    """,
    "flag set before the loading": """
        loaded, status = False, None

        def work(url):
            global loaded, status
            if not loaded:
                loaded = True
                status = requests.get(url, timeout=60).ok
            return status
    """,
    "own breaker": """
        DOWN = set()

        def work(url):
            if url in DOWN:
                return False
            try:
                return requests.get(url, timeout=60).ok
            except requests.RequestException:
                DOWN.add(url)
                raise
    """,
    "own breaker behind methods": """
        class Breaker:
            failures = 0

            def is_open(self):
                return self.failures > 0

            def note_failure(self):
                self.failures += 1

        BREAKER = Breaker()

        def work(url):
            if BREAKER.is_open():
                return False
            try:
                return requests.get(url, timeout=60).ok
            except Exception:
                BREAKER.note_failure()
                raise
    """,
    "own breaker that an error's constructor trips": """
        STATE = {"down": False}

        class Failure(sqlite3.Error):
            def __init__(self):
                STATE["down"] = True

        def work(url):
            if STATE["down"]:
                return False
            try:
                return requests.get(url, timeout=60).ok
            except Exception:
                raise Failure()
    """,
    "a library's breaker": """
        BREAKER = pybreaker.CircuitBreaker(fail_max=1)

        @BREAKER
        def work(url):
            return requests.get(url, timeout=60).ok
    """,
    "memoised fallback of a query": """
        @functools.cache
        def work(url):
            try:
                return db.execute("select 1").fetchall()
            except sqlite3.Error:
                return []
    """,
}


def service(work):
    return HEAD + textwrap.dedent(work) + ROUTE


@pytest.mark.parametrize("work", SHARED.values(), ids=SHARED)
def test_a_late_request_does_not_harm_the_next(migrate, upstream, work):
    _, after = migrate(service(work), "--budget", "30")

    with upstream.budget(), contextlib.suppress(deadlines.DeadlineExceeded, sqlite3.Error):
        upstream.deadline.cancel()
        after.work(upstream.url)

    assert not after.LOCK.locked()
    assert after.work(upstream.url)


def test_an_error_that_is_only_translated_is_no_breaker(migrate, upstream):
    work = """
        class Failure(Exception):
            def __init__(self, url):
                self.url = url

        def work(url):
            if not url:
                return None
            try:
                return requests.get(url, timeout=60).ok
            except Exception:
                raise Failure(url)
    """
    _, after = migrate(service(work), "--budget", "30")

    with upstream.budget(), pytest.raises(after.Failure):
        upstream.deadline.cancel()
        after.work(upstream.url)


def test_a_refusal_is_raised_again_in_place_of_a_pass(migrate, upstream):
    work = """
        KEPT = {}

        def work(url):
            status = None
            try:
                status = requests.get(url, timeout=60).ok
                requests.get(url, timeout=60)
            except Exception:
                pass  # it is optional
            KEPT[url] = status
    """
    _, after = migrate(service(work), "--budget", "30")

    with upstream.budget(), pytest.raises(deadlines.DeadlineExceeded):
        upstream.deadline.cancel()
        after.work(upstream.url)
    assert after.source.count("reraise") == 1 and "reraise()  # it is optional" in after.source


def test_a_read_is_still_bounded_where_an_error_releases_the_lock(migrate):
    work = """
        def work(url):
            LOCK.acquire()
            try:
                return requests.get(url, timeout=60).ok
            finally:
                LOCK.release()
    """
    _, after = migrate(service(work), "--budget", "30")

    assert "timeout=deadlines.remaining(cap=60)" in after.source


@pytest.mark.parametrize(
    ("made", "first", "is_write"),
    [
        ("KEPT = open('ledger', 'a')", "KEPT.write('debit')", True),
        ("KEPT = queue.Queue()", "KEPT.put('job')", True),
        ("KEPT = queue.SimpleQueue()", "KEPT.put_nowait('job')", True),
        ("KEPT = None", "own = queue.Queue(); own.put('job')", False),
    ],
)
def test_a_file_or_queue_that_outlives_the_request_is_written(migrate, made, first, is_write):
    versions = migrate(service(f"{made}\ndef work(url):\n    {first}\n"), "--budget", "30")

    with deadlines.within(60):
        versions[1].work("")
        assert (deadlines.remaining() is None) is is_write
    for each in versions:
        getattr(each.KEPT, "close", bool)()


def test_a_fallback_is_not_handed_to_work_that_runs_later(migrate, upstream):
    work = """
        def work(url):
            try:
                status = requests.get(url, timeout=60).status_code
            except requests.Timeout:
                status = None
            threading.Timer(0, print, [status]).start()
    """
    _, after = migrate(service(work), "--budget", "30")

    with upstream.budget(), pytest.raises(deadlines.DeadlineExceeded):
        upstream.deadline.cancel()
        after.work(upstream.url)


def test_a_read_that_only_a_thread_makes_keeps_its_finding(migrate):
    work = """
        def work(url):
            thread = threading.Thread(target=lambda: requests.get(url, timeout=60))
            thread.start()
            thread.join()
    """
    _, after = migrate(service(work), "--budget", "30")

    assert "requests.get(url, timeout=60)" in after.source
    assert "only the thread at" in after.printed


def test_cleanup_that_finds_its_object_in_a_table_still_polls(migrate, upstream):
    work = """
        class Lease:
            def update(self, url):
                while not requests.get(url, timeout=60).ok:
                    time.sleep(0.1)

        LEASES = {"none": {}}
        LEASES["own"] = Lease()

        def work(url):
            Lease().update(url)

        def finish(url):
            try:
                pass
            finally:
                LEASES["own"].update(url)
    """
    _, after = migrate("import time" + service(work), "--budget", "30")

    with upstream.budget():
        upstream.deadline.cancel()
        after.finish(f"{upstream.url}/release")
    assert upstream.seen == ["release"]


# What is made at import, what a request does with it, and whether that is a write in a POST and
# in a GET.
MEMORY = {
    "queue": ("KEPT = queue.Queue(); KEPT.put(1)", "job = KEPT.get_nowait()", True, True),
    "waiting": ("KEPT = queue.Queue(); KEPT.put(1)", "return KEPT.get(timeout=9)", True, True),
    "deque": ("KEPT = collections.deque([1])", "job = KEPT.popleft()", True, True),
    "token": ("KEPT = {'a': 1}", "return KEPT.pop('a', None)", True, True),
    "no token": ("KEPT = {}", "return KEPT.pop('a', None)", False, False),
    "append": ("KEPT = []", "KEPT.append(url)", True, False),
    "nested": ("KEPT = collections.defaultdict(list)", "KEPT[url].append(1)", True, False),
    "set": ("KEPT = {}", "KEPT[url] = 1", True, False),
    "delete": ("KEPT = {'a': 1}", "del KEPT['a']", True, False),
    "stock": ("KEPT = {'a': 1}", "KEPT['a'] -= 1", True, False),
    "item": ("KEPT = {'a': {}}", "order = KEPT.get('a')\n    order['paid'] = 1", True, False),
    "cart": ("KEPT = {'a': [1]}", "cart = KEPT['a']\n    cart.clear()", True, False),
    "field": ("KEPT = {'a': Exception()}", "KEPT['a'].status = 'paid'", True, False),
    "copy": ("KEPT = {'a': {}}", "order = KEPT['a'].copy()\n    order['paid'] = 1", False, False),
    "global": ("KEPT = 9", "global KEPT\n    KEPT -= 3", True, False),
    "tally": ("KEPT = {'a': 1}", "KEPT['a'] += 1", False, False),
    "look-up": ("KEPT = {'a': 1}", "return KEPT.get('a')", False, False),
    "own": ("KEPT = None", "own = [1]; own.append(2); return own.pop()", False, False),
    "cache": (
        "KEPT = {}",
        "if url not in KEPT:\n        KEPT[url] = 1\n    return KEPT[url]",
        False,
        False,
    ),
    "job that is only ticked off": (
        "KEPT = queue.Queue(); KEPT.put(1)",
        "job = KEPT.get()\n    try:\n        return job\n    finally:\n        KEPT.task_done()",
        True,
        True,
    ),
    "pool": (
        "KEPT = queue.Queue(); KEPT.put(1)",
        "link = KEPT.get()\n    try:\n        return link\n    finally:\n        KEPT.put(link)",
        False,
        False,
    ),
}


@pytest.mark.parametrize("method", ["post", "get"])
@pytest.mark.parametrize("name", MEMORY)
def test_a_change_to_shared_memory_is_a_write(migrate, name, method):
    made, change, in_post, in_get = MEMORY[name]
    source = service(f"import collections\n{made}\ndef work(url):\n    {change}\n")
    before, after = migrate(source.replace("app.get", f"app.{method}"), "--budget", "30")

    with deadlines.within(60):
        result = after.work("")
        assert (deadlines.remaining() is None) is (in_post if method == "post" else in_get)
    assert result == before.work("")


def test_a_request_that_took_a_job_from_a_shared_object_finishes_it(migrate, upstream):
    work = """
        class Backlog:
            def __init__(self):
                self.jobs = ["ship"]

            def next_job(self):
                return self.jobs.pop()

        BACKLOG = Backlog()

        def work(url):
            job = BACKLOG.next_job()
            requests.get(f"{url}/spend", timeout=60)
            requests.post(f"{url}/{job}", timeout=60)
    """
    for each in migrate(service(work), "--budget", "30"):
        with upstream.budget():
            each.work(upstream.url)
        assert upstream.seen == ["spend", "ship"]


@pytest.mark.parametrize(
    ("lookup", "may_reach"),
    [("'undo_' + step", True), ("f'undo_{step}'", True), ("f'show_{step}'", False)],
)
def test_cleanup_that_is_found_by_getattr_still_runs(migrate, upstream, lookup, may_reach):
    work = f"""
        class Steps:
            def undo_hold(self, url):
                requests.get(url, timeout=60)

            def show_hold(self, url):
                requests.head(url)

            def call(self, step, url):
                method = getattr(self, {lookup})
                method(url)

        def work(url):
            Steps().undo_hold(url)

        def finish(url):
            try:
                pass
            finally:
                Steps().call("hold", url)
    """
    before, after = migrate(service(work), "--budget", "30")

    for each in (before, after):
        with upstream.budget():
            upstream.deadline.cancel()
            each.finish(f"{upstream.url}/release")
        assert upstream.seen == ["release"]
    assert ("remaining(cap=60)" in after.source) is not may_reach
    with upstream.budget(), pytest.raises(deadlines.DeadlineExceeded):
        upstream.deadline.cancel()
        after.work(upstream.url)


def test_a_read_whose_result_is_to_be_kept_in_memory_still_ends(migrate, upstream):
    work = """
        SEEN = {}

        def work(url):
            SEEN["status"] = requests.get(url, timeout=60).ok
    """
    before, after = migrate(service(work).replace("app.get", "app.post"), "--budget", "30")

    with upstream.budget():
        upstream.deadline.cancel()
        before.work(upstream.url)
        with pytest.raises(deadlines.DeadlineExceeded):
            after.work(upstream.url)
    assert before.SEEN and not after.SEEN


def test_what_a_hook_or_a_plain_route_notes_is_no_write(migrate):
    source = """
        SEEN = []

        @app.before_request
        def note():
            SEEN.append("hook")

        @app.route("/")
        def page():
            SEEN.append("page")
    """
    for each in migrate(HEAD + textwrap.dedent(source), "--budget", "30"):
        with deadlines.within(60):
            each.note()
            each.page()
            assert deadlines.remaining() is not None


def test_a_collection_on_the_apps_state_is_shared(migrate):
    source = """
        import fastapi

        app = fastapi.FastAPI()
        app.state.orders = []

        @app.post("/")
        def order(request: fastapi.Request):
            request.app.state.orders.append(1)
    """
    _, after = migrate(textwrap.dedent(source), "--budget", "30")

    with deadlines.within(60):
        after.order(after.fastapi.Request({"type": "http", "app": after.app}))
        assert deadlines.remaining() is None
