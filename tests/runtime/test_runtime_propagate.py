import asyncio
import subprocess
import sys
import urllib.request

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3

import deadlines
from deadlines import within


async def get_with_aiohttp(url, timeout):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session:
        (await session.get(url, raise_for_status=True)).release()


async def get_with_async_httpx(url, timeout):
    async with httpx.AsyncClient(follow_redirects=True, verify=False) as client:
        (await client.get(url, timeout=timeout)).raise_for_status()


def get_with_urllib3(url, timeout):
    if urllib3.PoolManager().request("GET", url, timeout=timeout).status != 200:
        raise OSError("bad status")


def sync_httpx(library):
    return lambda url, timeout: library.get(
        url, timeout=timeout, follow_redirects=True, verify=False
    ).raise_for_status()


CLIENTS = {
    "requests": lambda url, timeout: requests.get(url, timeout=timeout).raise_for_status(),
    "urllib3": get_with_urllib3,
    "urllib": lambda url, timeout: urllib.request.urlopen(url, timeout=timeout).close(),
    "httpx": sync_httpx(httpx),
    "httpx2": sync_httpx(httpx2),
    "async httpx": lambda url, timeout: asyncio.run(get_with_async_httpx(url, timeout)),
    "aiohttp": lambda url, timeout: asyncio.run(get_with_aiohttp(url, timeout)),
}


@pytest.fixture(params=CLIENTS)
def get(request, upstream):
    deadlines.propagate(upstream.host)
    return CLIENTS[request.param]


def offered(server):
    return [int(seen.get("X-Deadline-Ms", -1)) for seen in server.seen]


def test_the_header_is_the_usable_time_whatever_the_calls_timeout(get, upstream):
    with within(60, margin=10):
        get(upstream.url, 600)
        get(upstream.url, 20)
    assert [40_000 < value <= 50_000 for value in offered(upstream)] == [True, True]


def test_only_the_first_write_carries_the_time_left(upstream):
    deadlines.propagate(upstream.host)
    for post in (requests.post, httpx.post):
        for marked in (lambda callee: callee, deadlines.writing, deadlines.sending):
            upstream.seen.clear()
            with within(60):
                marked(post)(upstream.url, timeout=10)
                marked(post)(upstream.url, timeout=10)
                requests.get(upstream.url, timeout=10)
            assert [value > 50_000 for value in offered(upstream)] == [True, False, False]


def test_a_call_made_while_handling_an_error_carries_no_time(get, upstream):
    with within(60):
        try:
            raise KeyError
        except KeyError:
            get(upstream.url, 10)
    assert offered(upstream) == [-1]


@pytest.mark.parametrize("first", ["instrument", "propagate"])
def test_tracing_may_be_applied_before_or_after(first, upstream):
    steps = {
        "instrument": "URLLib3Instrumentor().instrument()",
        "propagate": f"deadlines.propagate({upstream.host!r})",
    }
    script = f"""
import deadlines, requests
from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
{steps.pop(first)}
{steps.popitem()[1]}
with deadlines.within(60):
    requests.get({upstream.url!r}, timeout=10)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert offered(upstream)[0] > 50_000


def test_nothing_is_sent_without_a_deadline_or_to_another_host(get, upstream, stranger):
    get(upstream.url, 10)
    with within(60):
        get(stranger.url, 10)
        deadlines.detached(get)(upstream.url, 10)
    assert offered(upstream) == [-1, -1] and offered(stranger) == [-1]


def test_each_hop_of_a_redirect_is_judged_by_its_own_host(get, upstream, stranger):
    with within(60):
        get(f"{upstream.url}?to={stranger.url}", 10)
        get(f"{stranger.url}?to={upstream.url}", 10)
    assert [value > 0 for value in offered(upstream)] == [True, True]
    assert not [name for seen in stranger.seen for name in seen if "deadline" in name.lower()]


def test_cleanup_after_the_budget_is_spent_goes_out_under_its_own_timeout(get, upstream):
    with within(0):
        get(upstream.url, 20)
    assert offered(upstream) == [-1]


def test_strict_refuses_a_call_after_the_budget_is_spent(get, upstream):
    deadlines.propagate(upstream.host, strict=True)
    with within(0), pytest.raises(OSError, match="deadline exceeded"):
        get(upstream.url, 20)
    assert upstream.seen == []


def test_a_504_from_a_named_host_is_a_downstream_rejection(get, upstream):
    with deadlines.optional(60) as branch:
        get(upstream.url + "?status=504", 10)
    assert branch.dropped == "downstream_rejected"


def test_a_forwarded_header_is_replaced_and_the_callers_dict_is_untouched(upstream):
    deadlines.propagate(upstream.host)
    headers = {"x-deadline-ms": "999999"}
    with within(60):
        urllib3.PoolManager().request("GET", upstream.url, headers=headers, timeout=20)
    (sent,) = upstream.seen[0].get_all("X-Deadline-Ms")
    assert int(sent) <= 60_000
    assert headers == {"x-deadline-ms": "999999"}


def test_through_a_proxy_the_destination_decides(upstream):
    deadlines.propagate("*.shop.test", upstream.host)
    with within(60):
        for host in ("a.shop.test", "A.B.SHOP.test:81", "shop.test", "badshop.test"):
            requests.get(f"http://{host}/", proxies={"http": upstream.url}, timeout=10)
    assert [value > 0 for value in offered(upstream)] == [True, True, False, False]


@pytest.mark.parametrize("hosts", [(), ("",), ("*",), ("a/b",), ("a b",), ("a:port",)])
def test_bad_hosts_are_refused(hosts):
    with pytest.raises(ValueError):
        deadlines.propagate(*hosts)
