"""A rewritten read ends at the deadline in total, with its library's own error."""

import asyncio
import concurrent.futures
import contextlib
import socket
import threading
import time

import anthropic
import azure.core.exceptions
import azure.core.pipeline.policies
import azure.core.rest
import boto3
import botocore.config
import botocore.exceptions
import google.api_core.exceptions
import google.api_core.retry
import h2.config
import h2.connection
import h2.events
import httpx
import openai
import pytest
import requests
import stripe
import urllib3

import deadlines
from deadlines import reading, remaining, within
from runtime.clients import CLIENTS, unmarked

BUDGET = 0.5


@contextlib.contextmanager
def ends_early(errors):
    """Each wait here would take ten seconds or more if it were not cut."""
    started = time.monotonic()
    with within(BUDGET), pytest.raises(errors):
        yield
    assert time.monotonic() - started < 8


@pytest.mark.parametrize("trouble", ["stall=1", "drip=400"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_stall_or_a_drip_is_cut(client, trouble, upstream):
    send, errors = CLIENTS[client]
    with ends_early(errors):
        send(reading, "POST", f"{upstream.url}?{trouble}", 30)
    with ends_early(errors):
        send(
            unmarked,
            "GET",
            f"{upstream.url}?{trouble}",
            remaining(0.3 if "drip" in trouble else 30),
        )


@pytest.mark.parametrize("client", CLIENTS)
def test_a_shorter_timeout_of_its_own_stays(client, upstream):
    send, errors = CLIENTS[client]
    with within(15), pytest.raises(errors):
        send(reading, "GET", upstream.url + "?delay=1", 0.1)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_read_that_no_fix_touched_is_left_alone(client, upstream):
    with within(0.1):
        remaining(5)
        assert CLIENTS[client][0](unmarked, "GET", upstream.url + "?drip=4", 5) == b"    "


@pytest.mark.parametrize("client", ["requests", "urllib3", "httpx", "async httpx", "aiohttp"])
def test_a_stalled_handshake_is_cut(client):
    send, errors = CLIENTS[client]
    with socket.create_server(("127.0.0.1", 0)) as silent, ends_early(errors):
        send(reading, "GET", f"https://127.0.0.1:{silent.getsockname()[1]}", 30)


def test_an_adapters_own_retries_share_the_deadline(upstream):
    session = requests.Session()
    policy = urllib3.Retry(5, status_forcelist=[503], backoff_factor=10)
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=policy))
    with ends_early(requests.exceptions.RetryError):
        session.get(upstream.url + "?status=503&retry_after=20", timeout=remaining(30))
    with ends_early(requests.ConnectionError):
        session.get(upstream.url + "?stall=1", timeout=remaining(30))
    assert len(upstream.seen) == 2


def openai_call(url):
    client = openai.OpenAI(base_url=url, api_key="dummy", max_retries=9)
    create = client.chat.completions.create
    return lambda: reading(create)(model="m", messages=[]), openai.APITimeoutError


def async_anthropic_call(url):
    create = anthropic.AsyncAnthropic(base_url=url, api_key="dummy", max_retries=9).messages.create
    call = lambda: asyncio.run(reading(create)(model="m", messages=[], max_tokens=1))  # noqa: E731
    return call, anthropic.APITimeoutError


def boto3_call(url):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    config = botocore.config.Config(retries={"max_attempts": 30})
    client = boto3.client("dynamodb", "eu-west-1", endpoint_url=url, config=config, **keys)
    return lambda: reading(client.list_tables)(), botocore.exceptions.ReadTimeoutError


def stripe_call(url):
    client = stripe.StripeClient("dummy", base_addresses={"api": url}, max_network_retries=9)
    customers = client.v1.customers
    return lambda: reading(customers.list)(), stripe.APIConnectionError


def google_call(url):
    get = google.api_core.retry.Retry(lambda error: True, initial=0.1, multiplier=100)(
        lambda: requests.get(url, timeout=30).raise_for_status()
    )
    return lambda: reading(get)(), google.api_core.exceptions.RetryError


def azure_call(url):
    client = azure.core.PipelineClient(url, policies=[azure.core.pipeline.policies.RetryPolicy()])
    request = azure.core.rest.HttpRequest("GET", url)
    return lambda: reading(client.send_request)(request), azure.core.exceptions.ServiceResponseError


@pytest.mark.parametrize("trouble", [{"stall": "1"}, {"status": "500", "retry_after": "20"}])
@pytest.mark.parametrize(
    "sdk", [openai_call, async_anthropic_call, boto3_call, stripe_call, google_call, azure_call]
)
def test_an_sdks_own_retries_share_the_deadline(sdk, trouble, upstream, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    deadlines.propagate(upstream.host)
    upstream.script = trouble
    call, error = sdk(upstream.url.rstrip("/"))
    with ends_early(error):
        call()
    offered = [int(seen["X-Deadline-Ms"]) for seen in upstream.seen]
    assert offered == sorted(set(offered), reverse=True)


def test_the_wait_for_a_pooled_connection_is_cut_and_leaves_the_pool_whole(upstream, eventually):
    client = httpx.Client(limits=httpx.Limits(max_connections=1), timeout=30, verify=False)
    pool = urllib3.connection_from_url(upstream.url, maxsize=1, block=True, retries=False)
    with client.stream("GET", upstream.url + "?drip=400"), ends_early(httpx.PoolTimeout):
        reading(client.get)(upstream.url)
    held = pool.request("GET", "/?drip=400", preload_content=False)
    with ends_early(urllib3.exceptions.EmptyPoolError):
        reading(pool.request)("GET", "/")
    held.close()
    held.release_conn()
    assert client.get(upstream.url).status_code == pool.request("GET", "/").status == 200


def test_a_read_that_waited_too_long_for_a_thread_is_refused_when_it_starts(upstream):
    async def main():
        loop = asyncio.get_running_loop()
        loop.run_in_executor(pool, time.sleep, 0.2)
        await loop.run_in_executor(pool, lambda: requests.get(upstream.url, timeout=remaining(5)))

    with concurrent.futures.ThreadPoolExecutor(1) as pool, within(0.1), pytest.raises(TimeoutError):
        asyncio.run(main())
    assert not upstream.seen


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("mark", [reading, deadlines.sending])
def test_a_shared_helper_can_tell_that_it_is_part_of_cleanup(upstream, mark, in_thread):
    def helper():
        return mark(requests.get, unless_cleanup=True)(upstream.url, timeout=10).ok

    def run():
        return asyncio.run(in_executor()) if in_thread else helper()

    async def in_executor():
        return await asyncio.to_thread(helper)

    with within(0):
        try:
            with pytest.raises(deadlines.DeadlineExceeded):
                run()
        finally:
            assert run()


def answer_http2_when_told(listener, told):
    with listener.accept()[0] as link:
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        connection.initiate_connection()
        streams = []
        while len(streams) < 2:
            events = connection.receive_data(link.recv(65535))
            streams += [
                each.stream_id for each in events if isinstance(each, h2.events.StreamEnded)
            ]
            link.sendall(connection.data_to_send())
        told.wait(20)
        connection.send_headers(streams[1], [(":status", "200")], end_stream=True)
        link.sendall(connection.data_to_send())
        link.recv(65535)


def test_cutting_one_http2_stream_spares_another_requests():
    told = threading.Event()

    async def hurried(client):
        with ends_early(httpx.ReadTimeout):
            await reading(client.get)("/")
        told.set()

    async def patient(client):
        await asyncio.sleep(BUDGET / 2)
        return (await client.post("/")).status_code

    async def main(url):
        async with httpx.AsyncClient(base_url=url, http1=False, http2=True, timeout=30) as client:
            return await asyncio.gather(hurried(client), patient(client))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_http2_when_told, args=[listener, told], daemon=True).start()
        assert asyncio.run(main(f"http://127.0.0.1:{listener.getsockname()[1]}")) == [None, 200]
