"""Propagation for `urllib.request`."""

import functools
from typing import Any
from urllib.parse import urlsplit
from urllib.request import AbstractHTTPHandler, Request

from .outbound import default_port, prepare


def patch(urllib: object) -> None:
    original = AbstractHTTPHandler.do_open

    @functools.wraps(original)
    def do_open(handler: Any, http_class: Any, req: Request, **options: Any) -> Any:
        url = urlsplit(req.full_url)
        outbound = prepare(url.hostname, url.port or default_port(url.scheme), req.timeout)
        if outbound is None:
            return original(handler, http_class, req, **options)
        # Redirects do not copy these, and the caller may reuse its Request.
        own = req.unredirected_hdrs
        ours = {name.capitalize(): value for name, value in outbound.headers().items()}
        req.unredirected_hdrs = dict(own) | ours
        try:
            response = original(handler, http_class, req, **options)
        finally:
            req.unredirected_hdrs = own
        outbound.on_status(response.status)
        return response

    AbstractHTTPHandler.do_open = do_open  # type: ignore[method-assign,assignment]
