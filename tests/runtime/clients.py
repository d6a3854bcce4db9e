"""Each watched HTTP client, as `send(mark, method, url, timeout)`, returning the body."""

import asyncio
import urllib.request

import aiohttp
import httpx
import httpx2
import requests
import urllib3


def unmarked(callee):
    return callee


def with_requests(mark, method, url, timeout):
    return mark(requests.request)(method, url, timeout=timeout).content


def with_urllib3(mark, method, url, timeout):
    return mark(urllib3.PoolManager(retries=False).request)(method, url, timeout=timeout).data


def with_urllib(mark, method, url, timeout):
    request = urllib.request.Request(url, method=method)
    with mark(urllib.request.urlopen)(request, timeout=timeout) as response:
        return response.read()


def with_httpx(library):
    def send(mark, method, url, timeout):
        with mark(library.stream)(method, url, timeout=timeout, verify=False) as response:
            return response.read()

    return send


async def with_async_httpx(mark, method, url, timeout):
    async with httpx.AsyncClient(verify=False) as client:
        return (await mark(client.request)(method, url, timeout=timeout)).content


async def with_aiohttp(mark, method, url, timeout):
    async with (
        aiohttp.ClientSession() as session,
        mark(session.request)(method, url, timeout=aiohttp.ClientTimeout(timeout)) as response,
    ):
        return await response.read()


# With the errors that its users catch for a call that took too long.
CLIENTS = {
    "requests": (with_requests, (requests.Timeout, requests.ConnectionError)),
    "urllib3": (with_urllib3, urllib3.exceptions.TimeoutError),
    "urllib": (with_urllib, TimeoutError),
    "httpx": (with_httpx(httpx), httpx.TimeoutException),
    "httpx2": (with_httpx(httpx2), httpx2.TimeoutException),
    "async httpx": (lambda *args: asyncio.run(with_async_httpx(*args)), httpx.TimeoutException),
    "aiohttp": (lambda *args: asyncio.run(with_aiohttp(*args)), TimeoutError),
}
