"""Ingress for AWS Lambda handlers."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

from . import _headers
from ._deadline import Deadline, Using
from ._errors import Cause, DeadlineExceeded
from ._ingress import Exchange, Policy, Routes, gateway_timeout
from ._wrapping import Function

__all__ = ["with_deadline"]


def with_deadline(
    budget: float | None = None, *, margin: float | None = None, routes: Routes | None = None
) -> Callable[[Function], Function]:
    """Decorate a handler. The invocation's own time limit shortens `budget`.

    An API Gateway, function URL or load balancer event gets a 504. For any other event the
    error is raised, so that its source sees a failed invocation.
    """
    if callable(budget):
        raise TypeError("write @with_deadline(), with the parentheses")
    policy = Policy(budget, margin, routes)

    def decorate(handler: Function) -> Function:
        @functools.wraps(handler)
        def handle(event: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
            # Tests and local runners often pass None for the context.
            milliseconds = getattr(context, "get_remaining_time_in_millis", lambda: None)()
            limit = Deadline(milliseconds / 1000 if isinstance(milliseconds, int | float) else None)
            call = functools.partial(handler, event, context, *args, **kwargs)
            if request := _http_request(event):
                result = _handle_http(Exchange(policy, *request, parent=limit), event, call)
            else:
                result = _handle_event(Exchange(policy, "EVENT", "", (), parent=limit), call)
            limit.release()
            return result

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
    exchange.on_committed_response(200)
    return result


def _handle_http(exchange: Exchange, event: Mapping[str, Any], call: Callable[[], Any]) -> Any:
    if cause := exchange.on_arrival():
        return _gateway_timeout(event, cause)
    try:
        with Using(exchange.deadline):
            result = call()
    except Exception as error:
        if cause := exchange.on_error(error):
            return _gateway_timeout(event, cause)
        raise
    # Version 2 events accept a bare value, which stands for a 200 with that body.
    explicit = isinstance(result, dict) and "statusCode" in result
    if cause := exchange.on_response(int(result["statusCode"]) if explicit else 200):
        return _gateway_timeout(event, cause)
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


def _gateway_timeout(event: Mapping[str, Any], cause: Cause) -> dict[str, Any]:
    headers, body = gateway_timeout(cause)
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
        return response | {"multiValueHeaders": (response.get("multiValueHeaders") or {}) | listed}
    return response | {"headers": (response.get("headers") or {}) | headers}
