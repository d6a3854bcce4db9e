"""Ingress for AWS Lambda handlers."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any, Unpack, cast

from . import _headers
from ._deadline import Deadline, Using
from ._errors import Cause, DeadlineExceeded
from ._ingress import Exchange
from ._policy import Options, Policy
from ._wrapping import Function

__all__ = ["with_deadline"]


def with_deadline(
    budget: float | None = None, **options: Unpack[Options]
) -> Callable[[Function], Function]:
    """Decorate a handler. The invocation's own time limit shortens `budget`.

    An API Gateway, function URL or load balancer event gets a 504. For any other event the
    error is raised, so that its source sees a failed invocation.
    """
    if callable(budget):
        raise TypeError("write @with_deadline(), with the parentheses")
    policy = Policy(budget, options)

    def decorate(handler: Function) -> Function:
        if policy.mode == "off":
            return handler

        @functools.wraps(handler)
        def handle(event: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
            # Tests and local runners often pass None for the context.
            milliseconds = getattr(context, "get_remaining_time_in_millis", lambda: None)()
            limit = Deadline(milliseconds / 1000 if isinstance(milliseconds, int | float) else None)
            call = functools.partial(handler, event, context, *args, **kwargs)
            request = _http_request(event)
            exchange = Exchange(policy, *request or ("EVENT", "", ()), parent=limit)
            try:
                with contextlib.closing(exchange):
                    if request:
                        return _handle_http(exchange, event, call)
                    return _handle_event(exchange, call)
            finally:
                limit.release()
                limit.progress.ended = True

        return cast(Function, handle)

    return decorate


def _handle_event(exchange: Exchange, call: Callable[[], Any]) -> Any:
    if cause := exchange.on_arrival():
        raise DeadlineExceeded(cause)
    try:
        with Using(exchange.deadline):
            result = call()
    except Exception as error:
        exchange.on_error(error)
        raise
    exchange.on_response(200, stands=True)
    return result


def _handle_http(exchange: Exchange, event: Mapping[str, Any], call: Callable[[], Any]) -> Any:
    if cause := exchange.on_arrival():
        return _gateway_timeout(exchange, event, cause)
    try:
        with Using(exchange.deadline):
            result = call()
    except Exception as error:
        if cause := exchange.on_error(error):
            return _gateway_timeout(exchange, event, cause)
        raise
    # Version 2 events accept a bare value, which stands for a 200 with that body.
    explicit = isinstance(result, dict) and "statusCode" in result
    if cause := exchange.on_response(int(result["statusCode"]) if explicit else 200):
        return _gateway_timeout(exchange, event, cause)
    return _with_headers(event, result, dict(exchange.marks)) if explicit else result


def _http_request(event: object) -> tuple[str, str, list[tuple[str, str]]] | None:
    if not isinstance(event, Mapping) or "methodArn" in event or "routeArn" in event:
        return None  # Those two mark an authorizer, whose answer is a policy and not a response.
    context = event.get("requestContext")
    http = context.get("http") if isinstance(context, Mapping) else None
    method = http.get("method") if isinstance(http, Mapping) else event.get("httpMethod")
    if not isinstance(method, str):
        return None
    headers = list((event.get("headers") or {}).items())
    for name, values in (event.get("multiValueHeaders") or {}).items():
        headers += [(name, value) for value in values]
    known = [
        (name.lower(), str(text)) for name, text in headers if name.lower() in _headers.INBOUND
    ]
    return method, event.get("rawPath") or event.get("path") or "/", known


def _gateway_timeout(exchange: Exchange, event: Mapping[str, Any], cause: Cause) -> dict[str, Any]:
    headers, body = exchange.policy.gateway_timeout(cause)
    response = {"statusCode": 504, "body": body.decode(), "isBase64Encoded": False}
    return _with_headers(event, response, headers)


def _with_headers(
    event: Mapping[str, Any], response: dict[str, Any], headers: dict[str, str]
) -> dict[str, Any]:
    if not headers:
        return response
    # A load balancer reads only the style of headers that it sent.
    if "multiValueHeaders" in event and "headers" not in event:
        listed = {name: [value] for name, value in headers.items()}
        return response | {"multiValueHeaders": _merged(response.get("multiValueHeaders"), listed)}
    return response | {"headers": _merged(response.get("headers"), headers)}


def _merged(own: dict[str, Any] | None, ours: dict[str, Any]) -> dict[str, Any]:
    replaced = {name.lower() for name in ours}
    return {name: each for name, each in (own or {}).items() if name.lower() not in replaced} | ours
