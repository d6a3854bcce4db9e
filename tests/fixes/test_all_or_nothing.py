"""Seeded: wherever the budget ends, a fixed handler makes none of its writes or all of them."""

import itertools
import random
import sqlite3
import tempfile
import textwrap
import time

import pytest

import deadlines

HELPERS = """
import sqlite3
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import httpx
import requests
import sqlalchemy

URL = "{url}"
SESSION = requests.Session()
CLIENT = httpx.Client(verify=False)
POOL = ThreadPoolExecutor(1)
DB = sqlite3.connect("shop.db", isolation_level=None, check_same_thread=False)
ENGINE = sqlalchemy.create_engine("sqlite:///shop.db")


def fetch(path):
    return requests.get(f"{{URL}}/{{path}}", timeout=60).status_code


def fetch_or_guess():
    try:
        return fetch("read")
    except requests.RequestException:
        return "guess"


def post(path):
    requests.post(f"{{URL}}/{{path}}", timeout=60)


def send(method, path):
    return SESSION.request(method, f"{{URL}}/{{path}}", timeout=60).status_code


def post_if_possible(path):
    try:
        post(path)
    except Exception:
        pass


def look_up_and_post(path):
    fetch("read")
    post(path)


def insert(row):
    DB.execute("insert into rows values (?)", (row,))


def commit(row):
    with ENGINE.begin() as link:
        link.exec_driver_sql("insert into rows values (?)", (row,))
"""
# Each read gives `value`, and each write stores it under a name of its own.
READS = [
    'value = requests.get(f"{URL}/read", timeout=60).status_code',
    'value = CLIENT.get(f"{URL}/read").status_code',
    'value = requests.post(f"{URL}/search").status_code',
    'value = fetch("read")',
    'value = send("GET", "read")',
    'value = POOL.submit(fetch, "read").result()',
    "value = fetch_or_guess()",
    'try:\n    value = fetch("read")\nexcept Exception:\n    value = "guess"',
]
WRITES = [
    'requests.post(f"{URL}/{ROW}", timeout=60)',
    'SESSION.put(f"{URL}/{ROW}")',
    'CLIENT.delete(f"{URL}/{ROW}")',
    'urllib.request.urlopen(f"{URL}/{ROW}", b"", 60).close()',
    'post(f"{ROW}")',
    'send("POST", f"{ROW}")',
    'post_if_possible(f"{ROW}")',
    'try:\n    look_up_and_post(f"{ROW}")\nexcept Exception:\n    pass',
    'POOL.submit(post, f"{ROW}").result()',
    'POOL.submit(insert, f"{ROW}")',
    'insert(f"{ROW}")',
    'commit(f"{ROW}")',
    'with open(f"{ROW}", "w"):\n    pass',
    'subprocess.run(["touch", f"{ROW}"], timeout=60)',
]
HANDLERS = 12


def steps(chance, numbers, helpers, depth=0):
    """Statements, each after a `tick()` at which the budget may end."""
    lines = []
    for _ in range(chance.randint(1, 4 - depth)):
        kind = chance.choice(["read", "read", "write", "write", "finally", "helper"])
        if kind == "read" or (depth > 1 and kind != "write"):
            step = chance.choice(READS)
        elif kind == "write":
            step = chance.choice(WRITES).replace("{ROW}", f"write-{next(numbers)}-{{value}}")
        elif kind == "finally":
            body = textwrap.indent(steps(chance, numbers, helpers, depth + 1), "    ")
            step = f'ENTERED.append(1)\ntry:\n{body}\nfinally:\n    fetch("cleanup")'
        else:
            body = textwrap.indent(steps(chance, numbers, helpers, depth + 1), "    ")
            helpers.append(f"def helper_{len(helpers)}(value):\n{body}\n    return value\n")
            step = f"value = helper_{len(helpers) - 1}(value)"
        lines += ["tick()", step]
    return "\n".join(lines)


def service(chance):
    helpers, handlers = [], []
    for number in range(HANDLERS):
        body = textwrap.indent(steps(chance, itertools.count(), helpers), "    ")
        head = f'@app.post("/{number}")\ndef handler_{number}():\n    value = 200'
        handlers.append(f'{head}\n{body}\n    return "done"\n')
    head = """\
import subprocess
import urllib.request

import requests
from flask import Flask

from helpers import CLIENT, POOL, SESSION, URL, commit, fetch, fetch_or_guess, insert, post
from helpers import look_up_and_post, post_if_possible, send

app = Flask(__name__)
ENTERED = []
tick = print
"""
    return "\n\n".join([head, *helpers, *handlers])


@pytest.mark.parametrize("seed", range(4))
def test_the_writes_are_none_or_all(seed, root, migrate, upstream, monkeypatch):
    (elsewhere := root.parent / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(elsewhere))
    database = sqlite3.connect(root / "shop.db", isolation_level=None)
    database.execute("create table rows (name)")
    source, helpers = service(random.Random(seed)), HELPERS.format(url=upstream.url)
    before, after = migrate(source, "--budget", "600", helpers=helpers)

    def request(module, number, last_tick=None):
        """The status, the writes and the number of ticks."""
        ticks = itertools.count()

        def tick():
            if next(ticks) == last_tick and (deadline := deadlines.current()):
                deadline.move_to(time.monotonic())

        module.tick = tick
        status = module.app.test_client().post(f"/{number}").status_code
        module.POOL.submit(int).result()
        files = list(root.glob("write-*"))
        rows = [row for (row,) in database.execute("delete from rows returning name").fetchall()]
        sent = [path for path in upstream.seen if path.startswith("write-")]
        assert upstream.seen.count("cleanup") == len(module.ENTERED)
        for leftovers in upstream.seen, module.ENTERED:
            leftovers.clear()
        for file in files:
            file.unlink()
        return status, sorted([*sent, *rows, *(file.name for file in files)]), next(ticks)

    outcomes = set()
    for number in range(HANDLERS):
        _, everything, ticks = request(before, number)
        assert request(after, number) == (200, everything, ticks)
        for last_tick in range(ticks):
            status, writes, _ = request(after, number, last_tick)
            where = f"handler_{number} in {root}, at tick {last_tick}: {status}, {writes}"
            assert (status == 200, writes) in ((True, everything), (False, [])), where
            outcomes.add((status, bool(writes)))
    database.close()
    assert outcomes >= {(200, True), (504, False)}
