"""Propagation for httpx and httpx2, at the transport, which sees each hop of a redirect."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from .outbound import default_port, prepare


def patch(httpx: Any) -> None:
    send = httpx.HTTPTransport.handle_request
    send_async = httpx.AsyncHTTPTransport.handle_async_request

    @contextlib.contextmanager
    def stamped(request: Any) -> Iterator[Callable[[int], None]]:
        url, timeout = request.url, request.extensions.get("timeout", {}).get("read")
        outbound = prepare(
            url.host, url.port or default_port(url.scheme), timeout, httpx.ReadTimeout
        )
        if outbound is None:
            yield lambda status: None
            return
        # A redirect copies this request's headers, so ours must be gone by then.
        headers, request.headers = request.headers, request.headers.copy()
        request.headers.update(outbound.headers())
        try:
            yield outbound.on_status
        finally:
            request.headers = headers

    @functools.wraps(send)
    def handle_request(transport: Any, request: Any) -> Any:
        with stamped(request) as on_status:
            response = send(transport, request)
            on_status(response.status_code)
            return response

    @functools.wraps(send_async)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        with stamped(request) as on_status:
            response = await send_async(transport, request)
            on_status(response.status_code)
            return response

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
