"""Ingress for Django, under WSGI or ASGI.

Put `"deadlines.django.DeadlineMiddleware"` first in MIDDLEWARE and set `DEADLINE_BUDGET`.
`DEADLINE_MARGIN` and `DEADLINE_ROUTES` are optional.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from . import _headers
from ._blame import blame
from ._deadline import Using
from ._errors import Cause
from ._ingress import READ_METHODS, REQUEST_KEY, Exchange, Policy, gateway_timeout
from ._interrupt import Interrupt

__all__ = ["DeadlineMiddleware"]

_EXCHANGE = "_deadlines_exchange"
_UNRELATED_ERROR = "_deadlines_unrelated_error"


class DeadlineMiddleware:
    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        if not hasattr(settings, "DEADLINE_BUDGET"):
            raise ImproperlyConfigured("set DEADLINE_BUDGET to the seconds a request may take")
        self._policy = Policy(
            settings.DEADLINE_BUDGET,
            getattr(settings, "DEADLINE_MARGIN", None),
            getattr(settings, "DEADLINE_ROUTES", None),
        )
        self._get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        if self._is_async:
            return self._call_async(request)
        exchange = self._begin(request)
        if cause := exchange.on_arrival():
            return _gateway_timeout(cause)
        with Using(exchange.deadline):
            return _judge(exchange, request, self._get_response(request))

    async def _call_async(self, request: HttpRequest) -> HttpResponseBase:
        exchange = self._begin(request)
        if cause := exchange.on_arrival():
            return _gateway_timeout(cause)
        interrupt = Interrupt(exchange.deadline)
        interrupt.arm(only_if=lambda: _is_async_read(request))
        try:
            with Using(exchange.deadline):
                return _judge(exchange, request, await self._get_response(request))
        except asyncio.CancelledError:
            if interrupt.finish():
                return _gateway_timeout(exchange.fail(exchange.deadline.cause()))
            exchange.fail(Cause.CLIENT_GONE)  # Django cancels the request when its client leaves.
            raise
        finally:
            interrupt.finish()

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        exchange: Exchange = getattr(request, _EXCHANGE)
        if cause := blame(exchange.deadline, error):
            return _gateway_timeout(exchange.fail(cause))
        setattr(request, _UNRELATED_ERROR, True)
        return None

    def _begin(self, request: HttpRequest) -> Exchange:
        exchange = Exchange(
            self._policy,
            request.method or "",
            request.path,
            [(name, request.headers[name]) for name in _headers.INBOUND if name in request.headers],
            parent=getattr(request, "scope", request.META).get(REQUEST_KEY),
        )
        setattr(request, _EXCHANGE, exchange)
        return exchange


def _judge(
    exchange: Exchange, request: HttpRequest, response: HttpResponseBase
) -> HttpResponseBase:
    unrelated = hasattr(request, _UNRELATED_ERROR)
    if cause := exchange.on_response(response.status_code, unrelated_error=unrelated):
        return _gateway_timeout(cause)
    for name, value in exchange.marks:
        response[name] = value
    return response


def _is_async_read(request: HttpRequest) -> bool:
    match = request.resolver_match
    return request.method in READ_METHODS and match is not None and iscoroutinefunction(match.func)


def _gateway_timeout(cause: Cause) -> HttpResponse:
    headers, body = gateway_timeout(cause)
    return HttpResponse(body, status=504, headers=headers)
