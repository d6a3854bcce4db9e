"""Ingress for WSGI applications: Flask, Pyramid, Bottle and others."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Unpack
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from . import _headers
from ._deadline import Using
from ._errors import Cause
from ._ingress import REQUEST_KEY, Exchange
from ._policy import Options, Policy
from ._uploads import Upload

__all__ = ["DeadlineMiddleware"]

_INBOUND = {"HTTP_" + name.upper().replace("-", "_"): name for name in _headers.INBOUND}


class DeadlineMiddleware:
    """`app.wsgi_app = DeadlineMiddleware(app.wsgi_app, budget=2.0)`."""

    def __init__(
        self, app: WSGIApplication, budget: float | None, **options: Unpack[Options]
    ) -> None:
        self.app = app
        self._policy = Policy(budget, options)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if self._policy.mode == "off":
            return self.app(environ, start_response)
        exchange = Exchange(
            self._policy,
            environ["REQUEST_METHOD"],
            environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", ""),
            [(name, environ[key]) for key, name in _INBOUND.items() if key in environ],
            parent=environ.get(REQUEST_KEY),
        )
        cause = exchange.on_arrival()
        body: Iterable[bytes] = ()
        if cause is None:
            environ[REQUEST_KEY] = exchange.deadline
            if environ.get("CONTENT_LENGTH") or "HTTP_TRANSFER_ENCODING" in environ:
                environ["wsgi.input"] = Upload(environ["wsgi.input"], exchange)
            with contextlib.closing(exchange), Using(exchange.deadline):
                cause, body = self._run(exchange, environ, start_response)
        if cause is None:
            return body
        headers, content = self._policy.gateway_timeout(cause)
        start_response("504 Gateway Timeout", list(headers.items()))
        return _Body([] if environ["REQUEST_METHOD"] == "HEAD" else [content], closes=body)

    def _run(
        self, exchange: Exchange, environ: WSGIEnvironment, start_response: StartResponse
    ) -> tuple[Cause | None, Iterable[bytes]]:
        cause: Cause | None = None

        def start(
            status: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Callable[[bytes], object]:
            nonlocal cause
            cause = cause or exchange.on_response(int(status[:3]))
            if cause:
                return lambda discarded: None
            if exchange.marks:
                marked = {name.lower() for name, _ in exchange.marks}
                headers = [pair for pair in headers if pair[0].lower() not in marked]
                headers += exchange.marks
            return start_response(status, headers, exc_info)

        body: Iterable[bytes] = ()
        try:
            body = self.app(environ, start)
            if not exchange.settled:  # A generator does its work when asked for the first chunk.
                chunks = iter(body)
                first = list(itertools.islice(chunks, 1))
                body = _Body(itertools.chain(first, chunks), closes=body)
        except Exception as error:
            cause = cause or exchange.on_error(error)
            if cause is None:
                _close(body)
                raise
        return cause, body


class _Body:
    """Chunks to send, and the application's own body, which the server must get to close."""

    def __init__(self, chunks: Iterable[bytes], closes: Iterable[bytes]) -> None:
        self._chunks = chunks
        self._closes = closes

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    def close(self) -> None:
        _close(self._closes)


def _close(body: Iterable[bytes]) -> None:
    if close := getattr(body, "close", None):
        close()
