"""Ingress for Django, under WSGI or ASGI.

Put `"deadlines.django.DeadlineMiddleware"` first in MIDDLEWARE and set `DEADLINE_BUDGET`.
Each other option of an ingress is a setting too: `DEADLINE_ROUTES`, `DEADLINE_MODE` and so on.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, cast

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from . import _headers
from ._blame import blame
from ._deadline import Using
from ._errors import Cause
from ._ingress import REQUEST_KEY, Exchange
from ._interrupt import Interrupt
from ._policy import Options, Policy
from ._uploads import Upload

__all__ = ["DeadlineMiddleware"]

_EXCHANGE = "_deadlines_exchange"
_UNRELATED_ERROR = "_deadlines_unrelated_error"


class DeadlineMiddleware:
    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        if not hasattr(settings, "DEADLINE_BUDGET"):
            raise ImproperlyConfigured("set DEADLINE_BUDGET to the seconds a request may take")
        names = {option: f"DEADLINE_{option.upper()}" for option in Options.__annotations__}
        given = {
            key: getattr(settings, name) for key, name in names.items() if hasattr(settings, name)
        }
        self._policy = Policy(settings.DEADLINE_BUDGET, cast(Options, given))
        if self._policy.mode == "off":
            raise MiddlewareNotUsed
        self._get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        if self._is_async:
            return self._call_async(request)
        exchange = self._begin(request)
        if cause := exchange.on_arrival():
            return _gateway_timeout(exchange, cause)
        with contextlib.closing(exchange), Using(exchange.deadline):
            return _judge(exchange, request, self._get_response(request))

    async def _call_async(self, request: HttpRequest) -> HttpResponseBase:
        exchange = self._begin(request)
        if cause := exchange.on_arrival():
            return _gateway_timeout(exchange, cause)
        interrupt = Interrupt(exchange.deadline)
        if exchange.cancels:
            interrupt.arm(only_if=lambda: _has_async_view(request))
        try:
            with Using(exchange.deadline):
                return _judge(exchange, request, await self._get_response(request))
        except asyncio.CancelledError:
            if interrupt.finish():
                return _gateway_timeout(exchange, exchange.fail(interrupt.cause))
            if exchange.cancels:  # Django cancels the request when its client leaves.
                exchange.fail(Cause.CLIENT_GONE)
            raise
        finally:
            interrupt.finish()
            exchange.close()

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        exchange: Exchange = getattr(request, _EXCHANGE)
        if not exchange.deadline.hidden and (cause := blame(exchange.deadline, error)):
            return _gateway_timeout(exchange, exchange.fail(cause))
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
        if "wsgi.input" in request.META and "_stream" in vars(request):  # ASGI has read it already.
            vars(request)["_stream"] = Upload(vars(request)["_stream"], exchange)
        return exchange


def _judge(
    exchange: Exchange, request: HttpRequest, response: HttpResponseBase
) -> HttpResponseBase:
    unrelated = hasattr(request, _UNRELATED_ERROR)
    if cause := exchange.on_response(response.status_code, stands=unrelated):
        return _gateway_timeout(exchange, cause)
    for name, value in exchange.marks:
        response[name] = value
    return response


def _has_async_view(request: HttpRequest) -> bool:
    match = request.resolver_match
    return match is not None and iscoroutinefunction(match.func)


def _gateway_timeout(exchange: Exchange, cause: Cause) -> HttpResponse:
    headers, body = exchange.policy.gateway_timeout(cause)
    return HttpResponse(body, status=504, headers=headers)
