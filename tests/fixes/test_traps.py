"""Eighteen ways in which a plausible rewrite breaks real libraries. Each is run, not just read."""

import asyncio
import contextlib
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest
import requests
import tenacity

import deadlines

S3 = """
import boto3
import botocore.exceptions
from botocore.config import Config


def client(url):
    return boto3.client(
        "s3",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="none",
        aws_secret_access_key="none",
        config=Config(read_timeout=60, retries={"total_max_attempts": 1}),
    )


def exists(url, key):
    storage = client(url)
    try:
        return storage.head_object(Bucket="files", Key=key) is not None
    except botocore.exceptions.ReadTimeoutError:
        return "unknown"
"""


def test_1_a_drip_outlasts_a_timeout_so_its_loop_is_checked(migrate, upstream):
    before, after = migrate("""
        import requests
        from fastapi import FastAPI

        app = FastAPI()


        @app.get("/")
        def size(url):
            count = 0
            for chunk in requests.get(url, stream=True, timeout=60).iter_content(1):
                count += len(chunk)
            return count
    """)

    with upstream.budget():
        assert before.size(f"{upstream.url}/spend/drip") == 10
    with upstream.budget(), pytest.raises(OSError, match=r"timed out|deadline"):
        after.size(f"{upstream.url}/spend/drip")


def test_2_time_left_is_not_frozen_in_a_default_or_a_client(migrate, upstream):
    _, after = migrate("""
        import functools

        import httpx


        @functools.cache
        def client():
            return httpx.Client(timeout=60, verify=False)


        def fetch(url, timeout=30):
            return httpx.get(url, timeout=timeout, verify=False)


        def both(url):
            shared = client()
            return [each.request.extensions["timeout"] for each in (shared.get(url), fetch(url))]
    """)

    with deadlines.within(20):
        after.both(upstream.url)
    with deadlines.within(0.2), pytest.raises(httpx.TimeoutException):
        after.both(f"{upstream.url}/stall")
    assert [each["read"] for each in after.both(upstream.url)] == [60, 30]


def test_3_a_fallback_sees_the_librarys_own_type(migrate):
    _, after = migrate("""
        import queue

        from fastapi import FastAPI

        app = FastAPI()
        ANSWERS = queue.Queue()


        @app.get("/")
        def answer():
            try:
                return ANSWERS.get()
            except queue.Empty:
                return "none yet"
    """)

    for seconds in 0, 0.05:
        with deadlines.within(seconds):
            assert after.answer() == "none yet"


def test_3_an_endless_retry_is_not_made_to_spin(migrate, upstream):
    _, after = migrate("""
        import requests


        def fetch(url):
            while True:
                try:
                    return requests.get(url, timeout=60).status_code
                except Exception:
                    continue
    """)

    assert "deadlines" not in after.source
    with deadlines.within(0):
        assert after.fetch(upstream.url) == 200


def test_4_zero_is_neither_sent_nor_rewritten(migrate, upstream):
    _, after = migrate("""
        import aiohttp
        import httpx


        async def unlimited(url):
            async with aiohttp.ClientSession() as session, session.get(url, timeout=0) as response:
                return response.status


        def without_waiting(url):
            return httpx.get(url, timeout=0)
    """)

    assert "httpx.get(url, timeout=0)" in after.source
    assert asyncio.run(after.unlimited(upstream.url)) == 200
    for seconds in 0.0005, 0.1:
        with deadlines.within(seconds), pytest.raises(TimeoutError):
            asyncio.run(after.unlimited(f"{upstream.url}/stall"))


def test_5_a_timeout_keeps_its_shape(migrate, upstream):
    before, after = migrate("""
        import httpx

        LIMITS = httpx.Timeout(60, connect=2, pool=None)


        def limits(url):
            return httpx.get(url, timeout=LIMITS, verify=False).request.extensions["timeout"]
    """)

    assert after.limits(upstream.url) == before.limits(upstream.url)
    with deadlines.within(30):
        limits = after.limits(upstream.url)
    assert limits["connect"] == 2
    assert 2 < limits["read"] <= 30 and 2 < limits["pool"] <= 30


@pytest.mark.parametrize(
    "call",
    [
        "STRICT.get(url)",
        "POOL.request('GET', url)",
        "session().get(url)",
        "asyncio.run(read_limited(url))",
        "assistant(url).models.list()",
    ],
)
def test_6_a_stricter_client_stays_strict(call, migrate, upstream):
    _, after = migrate(f"""
        import asyncio
        import functools

        import aiohttp
        import httpx
        import openai
        import requests
        import urllib3

        STRICT = httpx.Client(timeout=0.05, verify=False)
        POOL = urllib3.PoolManager(timeout=0.05, retries=False)


        def session():
            made = requests.Session()
            made.request = functools.partial(made.request, timeout=0.05)
            return made


        async def read_limited(url):
            limits = aiohttp.ClientTimeout(total=60, sock_read=0.05)
            async with aiohttp.ClientSession(timeout=limits) as client, client.get(url) as response:
                return response.status


        def assistant(url):
            return openai.OpenAI(base_url=url, api_key="none", timeout=0.05, max_retries=0)


        def fetch(url):
            return {call}
    """)

    assert "DL101" not in after.printed.partition("Fixed")[0]
    for scope in contextlib.nullcontext(), upstream.budget():
        with scope, pytest.raises(Exception) as stopped:
            after.fetch(f"{upstream.url}/stall")
        assert "Timeout" in stopped.typename


def test_7_a_call_that_takes_no_timeout_is_not_given_one(migrate, upstream):
    before, after = migrate(S3)

    assert before.exists(upstream.url, "key") is after.exists(upstream.url, "key") is True
    for seconds in 0, 0.5:
        with deadlines.within(seconds):
            assert after.exists(upstream.url, "stall") == "unknown"


def test_7_nor_are_send_an_async_queue_or_stripe(migrate, upstream):
    _, after = migrate("""
        import asyncio

        import httpx
        import stripe
        from fastapi import FastAPI

        app = FastAPI()
        ANSWERS = asyncio.Queue()


        def send(url):
            with httpx.Client(verify=False) as client:
                return client.send(client.build_request("GET", url)).status_code


        @app.get("/")
        async def answer():
            return await ANSWERS.get()


        def customer(url):
            client = stripe.StripeClient("sk_test_none", base_addresses={"api": url})
            return client.v1.customers.retrieve("one")
    """)

    with deadlines.within(60):
        assert after.send(upstream.url) == 200
        after.customer(upstream.url)
    assert upstream.seen == ["", "v1/customers/one"]
    with deadlines.within(0.05), pytest.raises(TimeoutError):
        asyncio.run(after.answer())


def test_8_anthropic_still_insists_on_streaming_a_long_answer(migrate, upstream):
    before, after = migrate("""
        import anthropic


        def essay(url):
            client = anthropic.Anthropic(base_url=url, api_key="none")
            return client.messages.create(model="large", max_tokens=128_000, messages=[])
    """)

    for service in before, after:
        with pytest.raises(ValueError, match="Streaming is required"):
            service.essay(upstream.url)
    assert not upstream.seen


UNITS = """
library = "a client with other units"
version = "1"
modules = ["meter"]

[[call]]
names = ["meter.in_ms"]
timeout = { keyword = "timeout" }
unit = "ms"
effect = "read"

[[call]]
names = ["meter.in_whole_seconds"]
timeout = { keyword = "timeout" }
unit = "whole-s"
effect = "read"
"""


def test_9_each_library_gets_its_own_unit(migrate, root, monkeypatch):
    meter = types.SimpleNamespace(in_ms=dict, in_whole_seconds=dict)
    monkeypatch.setitem(sys.modules, "meter", meter)
    (root / "meter.toml").write_text(UNITS)
    before, after = migrate(
        """
        import meter


        def waits():
            return meter.in_ms(timeout=90_000), meter.in_whole_seconds(timeout=90)
        """,
        config='rule-packs = ["meter.toml"]',
    )

    assert after.waits() == before.waits()
    with deadlines.within(60):
        milliseconds, seconds = (each["timeout"] for each in after.waits())
    assert type(milliseconds) is type(seconds) is int
    assert 1000 < milliseconds <= 60_000 and 1 <= seconds < 60


def test_10_a_celery_job_gets_no_expiry_and_no_new_argument(migrate):
    _, after = migrate("""
        from celery import Celery
        from fastapi import FastAPI

        app = FastAPI()
        jobs = Celery(broker="memory://", backend="cache+memory://", set_as_current=False)
        jobs.conf.task_always_eager = True


        @jobs.task(bind=True)
        def render(self, *args, **kwargs):
            return args, kwargs, self.request.expires


        @app.get("/")
        def report():
            return render.delay("page").get()


        @app.post("/")
        def later():
            return render.delay("mail").id
    """)

    with deadlines.within(60):
        assert after.report() == (("page",), {}, None)
    with deadlines.within(0):
        assert after.later()
        with pytest.raises(deadlines.DeadlineExceeded):
            after.report()


STUB = """
class StockStub:
    def __init__(self, channel):
        self.Get = channel.unary_unary("/Stock/Get")
"""


def test_11_a_grpc_caller_with_no_deadline_is_still_served(migrate):
    before, after = migrate(
        """
        import stock_pb2_grpc


        def relay(channel, context):
            stub = stock_pb2_grpc.StockStub(channel)
            return stub.Get(b"", timeout=context.time_remaining())
        """,
        "--unsafe",
        stock_pb2_grpc=STUB,
    )

    def serving(service):
        return grpc.unary_unary_rpc_method_handler(
            lambda _, context: service.relay(channel, context)
        )

    methods = {"Before": serving(before), "After": serving(after)}
    methods["Get"] = grpc.unary_unary_rpc_method_handler(lambda *_: b"ten")
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("Stock", methods)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
            with pytest.raises(grpc.RpcError):
                channel.unary_unary("/Stock/Before")(b"")
            assert channel.unary_unary("/Stock/After")(b"") == b"ten"
            assert channel.unary_unary("/Stock/After")(b"", timeout=60) == b"ten"
    finally:
        server.stop(None)


def test_12_tenacity_keeps_its_stop_and_its_error(migrate, upstream):
    before, after = migrate("""
        import requests
        from tenacity import retry, stop_after_attempt, wait_none


        @retry(stop=stop_after_attempt(3), wait=wait_none())
        def fetch(url):
            requests.get(url, timeout=60).raise_for_status()
    """)

    for service, attempts in (before, 3), (after, 1):
        with upstream.budget(), pytest.raises(tenacity.RetryError):
            service.fetch(f"{upstream.url}/spend/fail")
        assert len(upstream.seen) == attempts
    with upstream.budget(), pytest.raises(tenacity.RetryError):
        after.fetch(f"{upstream.url}/fail")
    assert len(upstream.seen) == 3


@pytest.mark.parametrize(
    ("condition", "flags"),
    [("", ()), (", retry=tenacity.retry_if_not_exception_type(KeyError)", ["--unsafe"])],
)
def test_13_cancellation_is_not_retried(condition, flags, migrate):
    _, after = migrate(
        f"""
        import asyncio

        import tenacity


        @tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_none(){condition})
        async def attempt(log):
            log.append("started")
            asyncio.current_task().cancel()
            await asyncio.sleep(0)
        """,
        *flags,
    )

    assert "stop_at_deadline" in after.source
    for scope in contextlib.nullcontext(), deadlines.within(60):
        with scope, pytest.raises(asyncio.CancelledError):
            asyncio.run(after.attempt(log := []))
        assert log == ["started"]


def test_14_backoff_still_makes_its_first_attempt(migrate, upstream):
    before, after = migrate("""
        import backoff
        import requests


        @backoff.on_exception(backoff.constant, requests.HTTPError, max_tries=3, interval=0)
        def fetch(url, timeout):
            requests.get(url, timeout=timeout).raise_for_status()
    """)

    for service, attempts in (before, 3), (after, 1):
        upstream.seen.clear()
        with deadlines.within(0), pytest.raises(requests.HTTPError):
            service.fetch(f"{upstream.url}/fail", 60)
        assert len(upstream.seen) == attempts


def test_15_forgotten_work_runs_after_the_deadline(migrate, upstream):
    _, after = migrate("""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        import requests
        from fastapi import FastAPI

        app = FastAPI()
        POOL = ThreadPoolExecutor(1)


        def call(url):
            return requests.get(url, timeout=60)


        async def notify(url):
            await asyncio.to_thread(call, f"{url}/task")


        @app.post("/")
        async def order(url):
            asyncio.create_task(notify(url))
            POOL.submit(call, f"{url}/job")
            return call(f"{url}/work")
    """)

    async def request():
        with pytest.raises(deadlines.DeadlineExceeded), deadlines.within(0):
            await after.order(upstream.url)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(request())
    after.POOL.shutdown()
    assert sorted(upstream.seen) == ["job", "task"]


def test_16_gather_keeps_its_errors_and_its_siblings(migrate, upstream):
    _, after = migrate(
        """
        import asyncio

        import httpx
        from fastapi import FastAPI

        app = FastAPI()
        CLIENT = httpx.AsyncClient(timeout=60, verify=False)


        async def fetch(url, log):
            (await CLIENT.get(url)).raise_for_status()
            log.append("finished")


        @app.get("/")
        async def page(url, log):
            await asyncio.gather(fetch(f"{url}/fail", log), fetch(f"{url}/drip", log))
        """,
        "--unsafe",
    )

    async def request(log):
        with pytest.raises(httpx.HTTPStatusError), deadlines.within(60):
            await after.page(upstream.url, log)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(request(log := []))
    assert log == ["finished"]


def test_17_no_idempotency_key_is_made_up_or_moved(migrate, upstream):
    _, after = migrate(
        """
        import time
        import uuid

        import requests


        def charge(url):
            headers = {"Idempotency-Key": str(uuid.uuid4())}
            for _ in range(2):
                try:
                    return requests.post(url, headers=headers, timeout=60).raise_for_status()
                except requests.RequestException:
                    time.sleep(0)


        def refund(url):
            for _ in range(2):
                try:
                    return requests.post(url, timeout=60).raise_for_status()
                except requests.RequestException:
                    time.sleep(0)
        """,
        "--unsafe",
    )

    with upstream.budget():
        after.charge(f"{upstream.url}/fail")
        after.refund(f"{upstream.url}/fail")
    first, second, *others = (each["Idempotency-Key"] for each in upstream.headers)
    assert first and first == second
    assert others == [None, None]


def test_18_a_default_is_read_from_the_client_and_never_written_down(migrate, upstream):
    _, after = migrate("""
        import httpx
        import redis

        CACHE = redis.Redis(host="127.0.0.1")
        CLIENT = httpx.Client(verify=False)


        def cached(key):
            return CACHE.get(key)


        def limit(url):
            return CLIENT.get(url).request.extensions["timeout"]["read"]
    """)

    assert "timeout=" not in after.source
    assert 'redis.Redis(host="127.0.0.1")' in after.source
    after.CLIENT.timeout = 7  # as another version's default would be
    assert after.limit(upstream.url) == 7
