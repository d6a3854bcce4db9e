"""Each case is a handler's body, with the worst case and attempts worked out from its numbers."""

import textwrap
from functools import partial
from math import inf

import pytest

from commands import write_project
from deadline_lint import engine
from deadline_lint.budget.handlers import file_budgets

PRELUDE = """\
import asyncio, random, threading, time
from concurrent.futures import ThreadPoolExecutor

import backoff, deadlines, httpx, requests, stamina, tenacity
from fastapi import BackgroundTasks, Depends, FastAPI
from fastapi.responses import StreamingResponse
from requests.adapters import HTTPAdapter
from urllib3 import Retry

import ledger

app = FastAPI()
pool = ThreadPoolExecutor(4)
client = httpx.AsyncClient()
URL = "http://stock.internal"


def one():
    return requests.get(URL, timeout=1)


def two():
    return requests.get(URL, timeout=2)


def fetch(url, timeout=9):
    return requests.get(url, timeout=timeout)


def apply(work):
    return work()


def listen(listener):
    ledger.listeners.append(listener)


def persist(work):
    for attempt in range(3):
        try:
            return work()
        except requests.Timeout:
            continue


async def three():
    return await client.get(URL, timeout=3)


async def four():
    return await client.get(URL, timeout=4)
"""
OPTIONS = engine.Options(use_cache=False, jobs=1)


def service(root, body, above="", config="", parameters=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    handler = f'@app.get("/x")\nasync def view(flag, items, {parameters}):\n{body}\n'
    return write_project(root, {"app.py": f"{PRELUDE}\n{above}\n{handler}"}, config)


def budget_of(root, default=None):
    found = engine.map_files([root], OPTIONS, partial(file_budgets, default=default))
    return next(handler for handler in found if handler.name == "GET /x")


RETRY_LOOP = """
delay = 1
for attempt in range(3):
    try:
        return one()
    except requests.Timeout:
        {}
"""
EXACT = {
    "nothing": ("return 1", 0, 0),
    "in turn": ("one(); two(); one()", 4, 2),
    "connect and read": ("requests.get(URL, timeout=(1, 2))", 3, 1),
    "library default": ("httpx.get(URL)", 5, 1),
    "no timeout": ("one(); requests.get(URL)", inf, 1),
    "wrapper": ("fetch(URL, timeout=2); fetch(URL)", 11, 2),
    "branches": ("if flag:\n    one()\nelse:\n    two()\none()", 3, 2),
    "conditional": ("return one() if flag else two()", 2, 1),
    "early return": ("if flag:\n    if items:\n        return two()\nreturn one()", 2, 1),
    "fallback": ("try:\n    return one()\nexcept OSError:\n    return two()", 3, 1),
    "finally": ("try:\n    return one()\nfinally:\n    two()", 3, 1),
    "counted loop": ("for _ in range(2, 8, 2):\n    two()", 6, 3),
    "comprehension": ("return [one() for _ in ('a', 'b')]", 2, 2),
    "retry loop": (RETRY_LOOP.format("time.sleep(0.5)"), 4.5, 3),
    "growing sleep": (RETRY_LOOP.format("time.sleep(2**attempt + random.random())"), 13, 3),
    "doubled sleep": (RETRY_LOOP.format("time.sleep(delay); delay *= 2"), 10, 3),
    "capped sleep": (RETRY_LOOP.format("time.sleep(delay); delay = min(delay * 2, 3)"), 9, 3),
    "endless retry": (
        RETRY_LOOP.format("pass").replace("for attempt in range(3)", "while True"),
        inf,
        inf,
    ),
    "gather": ("await asyncio.gather(three(), four(), three())", 4, 2),
    "gathered list": (
        "t = []\nt.append(three())\nt.append(four())\nawait asyncio.gather(*t)",
        4,
        1,
    ),
    "fan-out": ("await asyncio.gather(*[three() for _ in range(5)])", 3, 5),
    "tasks": (
        "a = asyncio.create_task(three())\nb = asyncio.create_task(four())\nawait a\nawait b",
        4,
        1,
    ),
    "task group": (
        "async with asyncio.TaskGroup() as g:\n g.create_task(three())\n g.create_task(four())",
        4,
        1,
    ),
    "abandoned task": ("asyncio.create_task(three())", 0, 0),
    "after the response": ("BackgroundTasks().add_task(one)", 0, 0),
    "callback": ("apply(two)", 2, 1),
    "kept callback": ("listen(two); threading.Thread(target=two).start()", 0, 0),
    "retry helper": ("persist(lambda: two())", 6, 3),
    "streamed body": ("def rows():\n    yield two()\nreturn StreamingResponse(rows())", 0, 0),
    "lock, only tried": ("threading.Lock().acquire(blocking=False)", 0, 0),
    "thread": ("await asyncio.to_thread(two)", 2, 1),
    "shared pool": ("pool.submit(one).result()", inf, 0),
    "shared pool, limited": ("pool.submit(one).result(timeout=7)", 7, 0),
    "own pool": ("with ThreadPoolExecutor() as p:\n    p.submit(one)\n    p.submit(two)", 2, 1),
    "scope": ("async with asyncio.timeout(5):\n    await three()\n    await four()", 5, 1),
    "scope around blocking": ("async with asyncio.timeout(1):\n    two()", 2, 1),
    "scope around unknown": ("await asyncio.wait_for(ledger.read(), 6)", 6, 0),
    "time left": (
        "with deadlines.within(2):\n    requests.get(URL, timeout=deadlines.remaining()); one()",
        3,
        1,
    ),
}


@pytest.mark.parametrize(("body", "seconds", "attempts"), EXACT.values(), ids=EXACT)
def test_worst_case_and_attempts(tmp_path, body, seconds, attempts):
    found = budget_of(service(tmp_path, body))
    assert (found.worst_case, found.max_attempts) == (pytest.approx(seconds), attempts)
    assert found.unresolved == []


STOP = "stop=tenacity.stop_after_attempt(4)"


@pytest.mark.parametrize(
    ("decorator", "seconds", "attempts"),
    [
        (f"tenacity.retry({STOP})", 4, 4),
        (f"tenacity.retry({STOP}, wait=tenacity.wait_exponential(min=2, max=3))", 11, 4),
        (
            f"tenacity.retry({STOP}, wait=tenacity.wait_fixed(1) + tenacity.wait_random(0, 2))",
            13,
            4,
        ),
        ("tenacity.retry(stop=tenacity.stop_after_delay(10))", 11, inf),
        ("tenacity.retry", inf, inf),
        ("backoff.on_exception(backoff.expo, OSError, max_tries=3, factor=2)", 9, 3),
        ("stamina.retry(on=OSError, attempts=3)", 5.3, 3),
    ],
)
def test_retry_libraries(tmp_path, decorator, seconds, attempts):
    found = budget_of(service(tmp_path, "again()", f"@{decorator}\ndef again():\n    one()"))
    assert (found.worst_case, found.max_attempts) == (pytest.approx(seconds), attempts)


def test_nested_retries_multiply(tmp_path):
    above = f"""
session = requests.Session()
session.mount("http://", HTTPAdapter(max_retries=Retry(total=2, backoff_factor=1)))

@tenacity.retry({STOP})
def again():
    session.get(URL, timeout=1)
"""
    found = budget_of(service(tmp_path, "again()", above))
    assert (found.worst_case, found.max_attempts) == (4 * (3 + 2), 12)


def test_dependencies_run_once_before_the_handler(tmp_path):
    parameters = "a=Depends(one), b=Depends(one)"
    assert budget_of(service(tmp_path, "two()", parameters=parameters)).worst_case == 3


@pytest.mark.parametrize("arguments", ["dependency=one", "use_cache=True, dependency=one"])
def test_a_dependency_given_by_name_is_counted(tmp_path, arguments):
    parameters = f"a=Depends({arguments})"
    assert budget_of(service(tmp_path, "two()", parameters=parameters)).worst_case == 3


@pytest.mark.parametrize(
    ("body", "doubt"),
    [
        ("one(); requests.get(URL, timeout=ledger.pick(flag))", "timeout is not known"),
        ("for item in items:\n    one()", "counted once"),
        ("one(); await ledger.read()", "no rule pack describes ledger"),
        ("one(); await items.save()", "what it runs is not known"),
        ("one(); time.sleep(flag)", "how long it sleeps"),
        ("one(); await view(flag, items)", "recursion"),
    ],
)
def test_what_is_unknown_is_said_and_not_counted(tmp_path, body, doubt):
    found = budget_of(service(tmp_path, body), default=10)
    unresolved = found.unresolved[0]
    assert (found.worst_case, found.status) == (1, "unresolved")
    assert doubt in unresolved.doubt


def test_recursion_that_waits_for_nothing_is_no_doubt(tmp_path):
    above = "def walk(tree):\n    visit(tree)\ndef visit(tree):\n    walk(tree)\n    visit(tree)"
    found = budget_of(service(tmp_path, "walk(items)", above))
    assert found.status == "no waits"


MIDDLEWARE = "app.add_middleware(deadlines.asgi.DeadlineMiddleware, budget=4{})"


@pytest.mark.parametrize(
    ("above", "body", "config", "expected"),
    [
        ("", "two()", "", (None, "")),
        ("", "two()", "budget = 6", (6, "settings")),
        (MIDDLEWARE.format(""), "two()", "budget = 6", (4, "middleware")),
        (MIDDLEWARE.format(", routes={'GET /x*': 30}"), "two()", "", (30, "middleware")),
        (MIDDLEWARE.format(", routes={'POST /x': 30}"), "two()", "", (4, "middleware")),
        (MIDDLEWARE.format(""), "with deadlines.within(3):\n    two()", "", (3, "within")),
        (MIDDLEWARE.format(""), "with deadlines.within(9):\n    two()", "", (4, "middleware")),
    ],
)
def test_where_the_budget_comes_from(tmp_path, above, body, config, expected):
    found = budget_of(service(tmp_path, body, above, config))
    assert (found.budget, found.budget_source) == expected


DERIVED = "requests.get(URL, timeout=deadlines.remaining(cap=2))"


@pytest.mark.parametrize(
    ("body", "reported"),
    [
        ("one(); two(); one()", True),
        ("one(); two()", False),
        ("time.sleep(2.7); time.sleep(0.1); time.sleep(0.2)", False),
        (f"{DERIVED}; {DERIVED}", False),
        ("requests.get(URL)", False),
        ("await asyncio.gather(three(), three())", False),
        ("async with asyncio.timeout(2):\n    await four()", False),
        ("one()\nwith deadlines.within(1):\n    two()", True),
        (RETRY_LOOP.format("time.sleep(1)"), True),
    ],
)
def test_dl106_judges_fixed_waits(tmp_path, body, reported):
    report = engine.check([service(tmp_path, body, config="budget = 3")], OPTIONS)
    assert ("DL106" in {finding.code for finding in report.findings}) == reported


def test_derived_waits_end_at_the_budget(tmp_path):
    found = budget_of(service(tmp_path, f"{DERIVED}; {DERIVED}"), default=3)
    assert (found.worst_case, found.status) == (3, "within budget")


def test_a_tree_of_a_billion_paths_is_added_up_once(tmp_path):
    levels = [f"def level{n}():\n    level{n + 1}()\n    level{n + 1}()\n" for n in range(30)]
    found = budget_of(service(tmp_path, "level0()", "".join(levels) + "def level30():\n    one()"))
    assert (found.worst_case, found.max_attempts) == (2**30, 2**30)


def test_a_capped_block_makes_a_fixed_timeout_end_at_the_budget(tmp_path):
    body = "with deadlines.capped():\n    requests.get(URL, timeout=9)"
    root = service(tmp_path, body, config="budget = 3")
    found = budget_of(root, default=3)
    assert (found.worst_case, found.status) == (3, "within budget")
    assert "DL106" not in {finding.code for finding in engine.check([root], OPTIONS).findings}
