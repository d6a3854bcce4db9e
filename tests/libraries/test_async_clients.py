"""What the packs say of aiohttp and Tornado, whose timeouts are totals."""

import asyncio
from pkgutil import resolve_name

import aiohttp
import pytest
from tornado.httpclient import AsyncHTTPClient, HTTPRequest

AIOHTTP = "aiohttp.ClientSession().get"
TORNADO = "tornado.httpclient.AsyncHTTPClient().fetch"


async def with_aiohttp(url, client=None, **given):
    async with aiohttp.ClientSession(**client or {}) as session, session.get(url, **given) as reply:
        return await reply.read()


async def with_tornado(url, **given):
    return (await AsyncHTTPClient().fetch(url, **given)).body


CALLS = {AIOHTTP: with_aiohttp, TORNADO: with_tornado}


def longest_timer(coroutine):
    """Runs a call, and gives the longest timer that it set: its limit, without waiting it out."""
    delays = []

    async def watched():
        loop = asyncio.get_running_loop()
        call_at = loop.call_at

        def watching(when, callback, *args, **options):
            delays.append(when - loop.time())
            return call_at(when, callback, *args, **options)

        loop.call_at = watching
        await coroutine
        del loop.call_at  # from Python 3.13 on, `asyncio.run` sets a timer of its own as it ends

    asyncio.run(watched())
    return max(delays, default=0)


@pytest.mark.parametrize("name", CALLS)
def test_the_default_timeout(name, catalog, peer):
    default = catalog.calls.get(name).default
    assert longest_timer(CALLS[name](peer.url)) == pytest.approx(default, abs=2)


@pytest.mark.parametrize("name", CALLS)
def test_the_timeout_ends_a_drip(name, catalog, peer):
    spec, peer.behaviour = catalog.calls.get(name), "drip"
    assert spec.total
    with pytest.raises(resolve_name(spec.timeout_error)):
        asyncio.run(CALLS[name](peer.url, **{spec.timeout.keyword: 0.2}))


@pytest.mark.parametrize("name", CALLS)
def test_zero_is_unlimited(name, catalog, peer):
    spec, peer.behaviour = catalog.calls.get(name), "slow"
    assert spec.zero == "unlimited"
    assert asyncio.run(CALLS[name](peer.url, **{spec.timeout.keyword: 0}))


def test_none_on_an_aiohttp_session_is_the_default_and_on_a_call_is_not(catalog, peer):
    spec = catalog.calls.get(AIOHTTP)
    for place, call in [
        ("client", with_aiohttp(peer.url, {"timeout": None})),
        ("call", with_aiohttp(peer.url, timeout=None)),
    ]:
        assert (longest_timer(call) > spec.default - 2) == (place in spec.none_is_default)


def test_which_fields_of_a_client_timeout_end_a_stall(catalog, peer):
    limits = catalog.timeouts.get("aiohttp.ClientTimeout").limits
    peer.behaviour = "stall"
    for field in limits:
        timeout = aiohttp.ClientTimeout(*[None] * field.position, 0.05)
        assert getattr(timeout, field.keyword) == 0.05
        with pytest.raises(TimeoutError):
            asyncio.run(with_aiohttp(peer.url, timeout=timeout))


def test_tornado_refuses_a_timeout_beside_a_request_object(catalog, peer):
    assert catalog.calls.get(TORNADO).prepared
    with pytest.raises(ValueError, match="HTTPRequest"):
        asyncio.run(with_tornado(HTTPRequest(peer.url), request_timeout=5))
    limit = longest_timer(with_tornado(HTTPRequest(peer.url, request_timeout=70)))
    assert limit == pytest.approx(70, abs=2)
