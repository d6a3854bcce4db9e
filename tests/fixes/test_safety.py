"""What "safe" means, shown by running code before and after its fix against real clients."""

import asyncio
import contextlib
import textwrap
import threading
import time
import types

import httpx
import openai
import pytest
import requests
from starlette.testclient import TestClient

import deadlines

CALLS = {
    "requests": "requests.get(url, timeout=60).status_code",
    "requests-missing": "requests.Session().get(url).status_code",
    "requests-pair": "requests.get(url, timeout=(60, 60)).status_code",
    "urlopen": "urllib.request.urlopen(url).status",
    "urlopen-positional": "urllib.request.urlopen(url, None, 60).status",
    "urllib3": "urllib3.PoolManager(timeout=60, retries=False).request('GET', url).status",
    "httpx-object": "httpx.get(url, timeout=httpx.Timeout(60, connect=5)).status_code",
    "httpx-client": "CLIENT.get(url).status_code",
    "aiohttp": "asyncio.run(with_aiohttp(url))",
}
CLIENTS = """
import asyncio
import urllib.request

import aiohttp
import httpx
import requests
import urllib3

CLIENT = httpx.Client(timeout=60, verify=False)


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return response.status


def fetch(url):
    return {}
"""


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_is_as_before_with_no_deadline_and_stops_earlier_with_one(call, migrate, upstream):
    before, after = migrate(CLIENTS.format(call))

    assert before.fetch(upstream.url) == after.fetch(upstream.url) == 200
    assert upstream.headers[0].items() == upstream.headers[1].items()
    with deadlines.within(0):
        assert before.fetch(upstream.url) == 200
        with pytest.raises(deadlines.DeadlineExceeded):
            after.fetch(upstream.url)
    assert len(upstream.seen) == 3
    with deadlines.within(0.2), pytest.raises(Exception) as stopped:
        after.fetch(f"{upstream.url}/stall")
    assert "Timeout" in stopped.typename or "DeadlineExceeded" in stopped.typename


HELPER = """
import requests


def call(url, path):
    return requests.get(f"{url}/{path}", timeout=60)
"""
CLEANUPS = {
    "finally": """
        try:
            call(url, "spend")
            call(url, "more")
        finally:
            call(url, "cleanup")
    """,
    "except": """
        try:
            call(url, "spend")
            call(url, "more")
            raise ValueError
        except Exception:
            call(url, "cleanup")
            raise
    """,
    "exit": """
        class Lease:
            def __enter__(self):
                pass

            def __exit__(self, *error):
                if call(url, "cleanup").ok:
                    return False

        with Lease():
            call(url, "spend")
            call(url, "more")
    """,
    "exit-stack": """
        with contextlib.ExitStack() as stack:
            stack.callback(call, url, "cleanup")
            call(url, "spend")
            call(url, "more")
    """,
    "generator": """
        def releases():
            yield call(url, "cleanup")

        try:
            call(url, "spend")
            call(url, "more")
        finally:
            pending = releases()
            next(pending)
    """,
    "alias": """
        release = functools.partial(call, url)
        try:
            call(url, "spend")
            call(url, "more")
        finally:
            release("cleanup")
    """,
    "callback": """
        def guarded(release):
            try:
                call(url, "spend")
                call(url, "more")
            finally:
                release(url, "cleanup")

        guarded(call)
    """,
    "two-calls-down": """
        def release():
            return call(url, "cleanup")

        try:
            call(url, "spend")
            call(url, "more")
        finally:
            release()
    """,
}


@pytest.mark.parametrize("body", CLEANUPS.values(), ids=CLEANUPS)
def test_cleanup_that_shares_a_helper_in_another_file_still_runs(body, migrate, upstream):
    head = "import contextlib\nimport functools\n\nfrom helper import call\n\n\ndef work(url):"
    before, after = migrate(head + body, helper=HELPER)

    with upstream.budget(), contextlib.suppress(ValueError):
        before.work(upstream.url)
    assert upstream.seen == ["spend", "more", "cleanup"]
    with upstream.budget(), pytest.raises(OSError, match=r"timed out|deadline"):
        after.work(upstream.url)
    assert upstream.seen == ["spend", "cleanup"]


def test_cleanup_in_an_excluded_file_still_runs(migrate, upstream):
    source = "from helper import call\n\n\ndef work(url):" + CLEANUPS["finally"]
    _, after = migrate(source, helper=HELPER, config='exclude = ["service.py"]')

    with upstream.budget(), pytest.raises(OSError, match=r"timed out|deadline"):
        after.work(upstream.url)
    assert upstream.seen == ["spend", "cleanup"]


def test_a_background_task_that_shares_a_helper_still_runs(migrate, upstream):
    _, after = migrate("""
        import asyncio

        import httpx


        async def call(url):
            async with httpx.AsyncClient(verify=False) as client:
                return await client.get(url)


        async def audit(url, go):
            await go.wait()
            await call(f"{url}/audit")


        async def work(url, go):
            asyncio.create_task(audit(url, go))
            await call(f"{url}/spend")
            await call(f"{url}/more")
    """)

    async def request():
        go = asyncio.Event()
        with upstream.budget(), pytest.raises((httpx.TimeoutException, TimeoutError)):
            await after.work(upstream.url, go)
        go.set()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(request())
    assert upstream.seen == ["spend", "audit"]


def test_a_job_after_the_response_still_runs(migrate, upstream):
    _, after = migrate(
        """
        import contextlib

        from fastapi import BackgroundTasks, FastAPI

        from helper import call

        app = FastAPI()


        @app.post("/")
        def order(url: str, background: BackgroundTasks):
            background.add_task(call, url, "receipt")
            with contextlib.suppress(OSError):
                call(url, "spend")
        """,
        helper=HELPER,
    )

    async def under_a_deadline(scope, receive, send):
        with upstream.budget():
            await after.app(scope, receive, send)

    assert TestClient(under_a_deadline).post("/", params={"url": upstream.url}).is_success
    assert upstream.seen == ["spend", "receipt"]


@pytest.mark.parametrize(
    ("call", "caught"),
    [
        ("requests.get(url, timeout=60)", "requests.Timeout"),
        ("requests.get(url, timeout=60)", "requests.exceptions.ReadTimeout"),
        ("requests.get(url)", "requests.RequestException"),
        ("httpx.get(url)", "httpx.ReadTimeout"),
        ("httpx2.get(url)", "httpx2.HTTPError"),
    ],
)
def test_a_fallback_in_another_file_runs_when_the_budget_is_spent(call, caught, migrate, upstream):
    library = call.partition(".")[0]
    _, after = migrate(
        f"""
        import {library}

        from helper import fetch


        def stock(url):
            try:
                return fetch(url).status_code
            except {caught} as error:
                return f"cached, after {{error.request and error.request.url}}"
        """,
        helper=f"import {library}\n\n\ndef fetch(url):\n    return {call}\n",
    )

    assert after.stock(upstream.url) == 200
    with deadlines.within(0):
        assert after.stock(upstream.url).startswith("cached")
    assert len(upstream.seen) == 1


def test_a_fallback_inside_a_wrapper_runs_when_the_budget_is_spent(migrate, upstream):
    _, after = migrate("""
        import requests


        def fetch(url, timeout):
            try:
                return requests.get(url, timeout=timeout).status_code
            except requests.Timeout:
                return "cached"


        def stock(url):
            return fetch(url, timeout=60)
    """)

    with deadlines.within(0):
        assert after.stock(upstream.url) == "cached"


def test_an_apps_error_handler_runs_when_the_budget_is_spent(migrate, upstream):
    _, after = migrate(
        """
        import requests
        from flask import Flask, request

        from helper import call

        app = Flask(__name__)


        @app.errorhandler(requests.Timeout)
        def slow(error):
            return "try later", 503


        @app.get("/")
        def index():
            return call(request.args["url"], "stock").text
        """,
        helper=HELPER,
    )

    with deadlines.within(0):
        assert (
            after.app.test_client().get("/", query_string={"url": upstream.url}).text == "try later"
        )


def test_a_retry_that_gives_up_early_reaches_its_fallback(migrate, upstream):
    before, after = migrate("""
        import time

        import requests


        def stock(url, pause):
            for _ in range(3):
                try:
                    reply = requests.get(url, timeout=60)
                    reply.raise_for_status()
                    return reply.json()
                except requests.RequestException:
                    time.sleep(pause)
            return "cached"
    """)

    assert (
        before.stock(f"{upstream.url}/fail", 0)
        == after.stock(f"{upstream.url}/fail", 0)
        == "cached"
    )
    assert len(upstream.seen) == 6
    with upstream.budget():
        assert after.stock(f"{upstream.url}/fail", 1000) == "cached"
    assert len(upstream.seen) == 1


WRITES = {
    "same-function": """
        requests.post(f"{url}/spend", timeout=60)
        requests.post(f"{url}/record", timeout=60)
    """,
    "shared-helper": """
        post(url, "spend")
        post(url, "record")
    """,
    "own-helpers": """
        post(url, "spend")
        record(url)
    """,
    "loop": """
        for path in ("spend", "record"):
            post(url, path)
    """,
    "read-between": """
        post(url, "spend")
        requests.get(f"{url}/rate", timeout=60)
        record(url)
    """,
    "general-helper": """
        send("POST", f"{url}/spend")
        send("PUT", f"{url}/record")
    """,
}
WRITERS = """
import requests


def post(url, path):
    return requests.post(f"{url}/{path}", timeout=60)


def record(url):
    return requests.put(f"{url}/record", timeout=60)


def send(method, url):
    return requests.request(method, url, timeout=60)
"""
PAY = "import requests\n\nfrom writers import post, record, send\n\n\ndef pay(url):"


@pytest.mark.parametrize("body", WRITES.values(), ids=WRITES)
def test_writes_are_all_made_once_the_first_has_begun_and_else_none(body, migrate, upstream):
    _, after = migrate(PAY + body, writers=WRITERS)

    with upstream.budget():
        after.pay(upstream.url)
    assert (upstream.seen[0], upstream.seen[-1]) == ("spend", "record")
    upstream.seen.clear()
    with deadlines.within(0), pytest.raises(deadlines.DeadlineExceeded):
        after.pay(upstream.url)
    assert upstream.seen == []


def test_an_attribute_that_only_shares_a_helpers_name_is_not_wrapped(migrate, upstream):
    _, after = migrate("""
        import requests


        class Directory:
            def public_key(self, url):
                return requests.get(url, timeout=60).text


        def look_up(url):
            return Directory().public_key(url)


        def send(url, entry):
            requests.post(url)
            body = str(entry.public_key)
            requests.post(url, data=body)
            return body
    """)

    assert after.send(upstream.url, types.SimpleNamespace(public_key=7)) == "7"


def test_a_check_between_a_write_and_its_enqueue_refuses_nothing(migrate, upstream):
    _, after = migrate(
        """
        from concurrent.futures import ThreadPoolExecutor

        import requests
        from fastapi import FastAPI

        app = FastAPI()
        POOL = ThreadPoolExecutor(1)


        def fulfil(url):
            return POOL.submit(requests.get, f"{url}/fulfil").result(timeout=60)


        @app.post("/")
        def order(url):
            requests.post(f"{url}/spend", timeout=60)  # noqa: DL101
            return fulfil(url)
        """
    )

    with upstream.budget():
        after.order(upstream.url)
    assert upstream.seen == ["spend", "fulfil"]


def test_a_stream_that_is_relayed_outlasts_the_budget(migrate, upstream):
    _, after = migrate(
        """
        import requests
        from flask import Flask, request

        app = Flask(__name__)


        @app.get("/")
        def relay():
            return requests.get(request.args["url"], stream=True, timeout=60).iter_content(1)
        """,
        *("--budget", "0.3"),
    )

    reply = after.app.test_client().get("/", query_string={"url": f"{upstream.url}/drip"})
    assert "remaining" in after.source
    assert reply.json is None and reply.text == "{        }"


def test_a_fallback_is_shown_but_not_cached(migrate, upstream):
    _, after = migrate("""
        import functools

        import requests


        def rate(url):
            try:
                return requests.get(url, timeout=60).status_code
            except requests.RequestException:
                return "guess"


        @functools.cache
        def cached(url):
            found = rate(url)
            return found


        def shown(url):
            return rate(url)
    """)

    with deadlines.within(0):
        assert after.shown(upstream.url) == "guess"
    with deadlines.within(0), pytest.raises(deadlines.DeadlineExceeded):
        after.cached(upstream.url)
    assert after.cached(upstream.url) == 200


RATES = """
import requests


class Rates:
    def get(self, url):
        try:
            return requests.get(url, timeout=60).status_code
        except requests.RequestException:
            return "guess"


def rate(url):
    return Rates().get(url)


SOURCES = {"rate": rate}
"""


@pytest.mark.parametrize(
    ("call", "config"),
    [("SOURCES['rate'](url)", ""), ("Rates().get(url)", 'exclude = ["service.py"]')],
)
def test_a_fallback_is_not_kept_by_a_caller_that_is_not_seen(call, config, migrate, upstream):
    source = f"""
        from rates import SOURCES, Rates

        KNOWN = {{}}


        def cached(url):
            if url not in KNOWN:
                KNOWN[url] = {call}
            return KNOWN[url]
    """
    rates = RATES.replace(": rate}", ": None}") if config else RATES
    _, after = migrate(source, rates=rates, config=config)

    with deadlines.within(0), pytest.raises(deadlines.DeadlineExceeded):
        after.cached(upstream.url)
    assert after.cached(upstream.url) == 200


STORES = {
    "generator": "pending = rates(url)\n    for KNOWN[0] in pending:\n        pass",
    "early-return": "KNOWN[0] = rate(url, True)",
}


@pytest.mark.parametrize("body", STORES.values(), ids=STORES)
def test_a_fallback_is_given_up_before_it_can_leave(body, migrate, upstream):
    _, after = migrate(
        textwrap.dedent("""
            import functools

            import requests

            KNOWN = {}


            def rates(url):
                try:
                    yield requests.get(url, timeout=60).status_code
                except requests.RequestException:
                    yield "guess"


            @functools.cache
            def rate(url, may_guess):
                try:
                    return requests.get(url, timeout=60).status_code
                except requests.RequestException:
                    if may_guess:
                        return "guess"
                    return None


            def work(url):
                BODY
        """).replace("BODY", body)
    )

    with deadlines.within(0), pytest.raises(deadlines.DeadlineExceeded):
        after.work(upstream.url)
    assert after.KNOWN == {}


@pytest.mark.parametrize(
    ("take", "give_back"),
    [("LOCK.acquire()", "LOCK.release()"), ("STATE.busy = True", "STATE.busy = False")],
)
def test_keeping_a_fallback_out_of_a_store_leaves_nothing_held(take, give_back, migrate, upstream):
    _, after = migrate(f"""
        import threading
        import types

        import requests

        LOCK, STATE = threading.Lock(), types.SimpleNamespace(busy=False)


        def refresh(url):
            {take}
            try:
                STATE.rate = requests.get(url, timeout=60).status_code
            except requests.RequestException:
                STATE.rate = "guess"
            {give_back}
    """)

    with deadlines.within(0), contextlib.suppress(deadlines.DeadlineExceeded):
        after.refresh(upstream.url)
    assert (after.LOCK.locked(), after.STATE.busy, after.STATE.rate) == (False, False, 200)


def test_a_task_that_other_requests_await_keeps_no_deadline(migrate, upstream):
    _, after = migrate("""
        import asyncio

        import httpx

        LOADING = {}


        async def load(url):
            async with httpx.AsyncClient(verify=False) as client:
                return (await client.get(url)).status_code


        async def shared(url):
            task = LOADING[url] = LOADING.get(url) or asyncio.create_task(load(url))
            return await task


        async def own(url):
            return await load(url)
    """)

    with deadlines.within(0):
        assert asyncio.run(after.shared(upstream.url)) == 200
        with pytest.raises(deadlines.DeadlineExceeded):
            asyncio.run(after.own(upstream.url))


OVERRIDES = {
    "injected-session": """
        class Strict(requests.Session):
            def request(self, *args, **kwargs):
                kwargs.setdefault("timeout", 0.05)
                return super().request(*args, **kwargs)

        def get(url, session=None):
            return (session or requests.Session()).get(url)

        def fetch(url):
            return get(url, [Strict()].pop())
    """,
    "spread": """
        def get(*where):
            return urllib.request.urlopen(*where)

        def fetch(url):
            return get(url, None, 0.05)
    """,
    "either-client": """
        CLIENT = httpx.Client(timeout=0.05, verify=False) if httpx else requests.Session()

        def fetch(url):
            return CLIENT.get(url)
    """,
    "module-setting": """
        def fetch(url):
            openai.base_url, openai.api_key, openai.max_retries = url, "none", 0
            openai.timeout = 0.05
            return openai.chat.completions.create(model="small", messages=[])
    """,
}


@pytest.mark.parametrize("body", OVERRIDES.values(), ids=OVERRIDES)
def test_a_timeout_that_is_set_elsewhere_is_not_overridden(body, migrate, upstream, monkeypatch):
    for setting in "base_url", "api_key", "max_retries", "timeout":
        monkeypatch.setattr(openai, setting, getattr(openai, setting))
    head = "import urllib.request\n\nimport httpx\nimport openai\nimport requests\n"
    _, after = migrate(head + textwrap.dedent(body), "--default-timeout", "60")

    with pytest.raises(Exception) as stopped:
        after.fetch(f"{upstream.url}/stall/")
    assert "Timeout" in stopped.typename


def test_a_callback_that_is_removed_again_keeps_its_identity(migrate, upstream):
    _, after = migrate("""
        import asyncio

        import requests


        def tell(url):
            requests.get(url, timeout=60)


        def direct(url):
            tell(url)


        async def watch():
            future = asyncio.get_running_loop().create_future()
            future.add_done_callback(tell)
            return future.remove_done_callback(tell)
    """)

    assert asyncio.run(after.watch()) == 1


def test_with_propagation_cleanup_and_second_writes_carry_no_deadline(migrate, upstream):
    _, after = migrate(
        """
        import requests
        from flask import Flask, request

        app = Flask(__name__)


        @app.post("/")
        def pay():
            url = request.args["url"]
            try:
                requests.post(f"{url}/charge", timeout=60)
                requests.post(f"{url}/record", timeout=60)
            finally:
                requests.delete(f"{url}/lock", timeout=60)
            return "paid"
        """,
        *("--budget", "30", "--propagate-to", upstream.host),
    )

    assert after.app.test_client().post("/", query_string={"url": upstream.url}).text == "paid"
    assert upstream.seen == ["charge", "record", "lock"]
    assert ["X-Deadline-Ms" in each for each in upstream.headers] == [True, False, False]


def test_cleanup_keeps_the_retries_of_a_shared_session(migrate, upstream):
    _, after = migrate("""
        import requests
        from requests.adapters import HTTPAdapter
        from urllib3 import Retry

        session = requests.Session()
        retries = Retry(total=2, status_forcelist=[503], raise_on_status=False)
        session.mount("http://", HTTPAdapter(max_retries=retries))


        def work(url):
            try:
                session.get(f"{url}/spend/fail", timeout=60)
            finally:
                session.get(f"{url}/fail", timeout=60)
    """)

    with upstream.budget(), contextlib.suppress(OSError):
        after.work(upstream.url)
    assert upstream.seen == ["spend/fail", "fail", "fail", "fail"]


def test_the_teams_own_function_is_called_instead(migrate, upstream):
    before, after = migrate(
        """
        import httpx
        import requests


        def pair(url):
            return requests.get(url, timeout=(60, 60))


        def default(url):
            return httpx.get(url)
        """,
        config='time-left-function = "budgets.time_left"',
        budgets="def time_left(cap):\n    return min(cap, 0.05)\n",
    )

    assert "deadlines" not in after.source
    assert "timeout=(time_left(60), time_left(60))" in after.source
    assert before.pair(upstream.url).ok
    with pytest.raises(requests.Timeout):
        after.pair(f"{upstream.url}/stall")
    with pytest.raises(httpx.TimeoutException):
        after.default(f"{upstream.url}/stall")


def test_a_pool_turns_away_only_work_that_its_queue_leaves_no_time_for(migrate):
    _, after = migrate(
        """
        from concurrent.futures import ThreadPoolExecutor

        from flask import Flask

        app = Flask(__name__)
        POOL = ThreadPoolExecutor(1)


        @app.get("/")
        def report():
            return POOL.submit(str, "report").result()
    """,
        "--budget",
        "30",
    )
    start, gate = threading.Event(), threading.Event()

    with deadlines.within(30):
        assert after.report() == "report"
        after.POOL.submit(start.wait, 30)  # so that the rest queue up, however slow this thread is
        jobs = [after.POOL.submit(time.sleep, 0.05) for _ in range(4)]
        start.set()
        jobs[-1].result()
        waiting = [after.POOL.submit(gate.wait, 30) for _ in range(5000)]
        with pytest.raises(deadlines.DeadlineExceeded) as refused:
            after.report()
        gate.set()
        waiting[-1].result()
        assert after.report() == "report"
    assert refused.value.cause == "queue_rejected"
