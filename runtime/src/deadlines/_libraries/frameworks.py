"""What web frameworks do inside the ingress, where it cannot see."""

from time import monotonic
from typing import Any

from .._blame import is_degraded
from .._deadline import Deadline, active
from . import around


def patch_starlette(responses: Any) -> None:
    """Middleware inside the ingress may hold back an answer that the handler has finished."""

    @around(responses.Response, "__call__")
    def answer(original: Any, *args: Any) -> Any:
        for deadline in _ingresses():
            if deadline.interrupt is not None:
                deadline.interrupt.disarm()
        return original(*args)

    @around(responses.StreamingResponse, "stream_response")
    def stream(original: Any, response: Any, send: Any) -> Any:
        for deadline in _ingresses():
            if response.status_code < 500 and not deadline.refused_write:
                deadline.degraded = is_degraded(deadline)
                deadline.answered_at = monotonic()
                deadline.release()
        return original(response, send)


def _ingresses() -> list[Deadline]:
    deadline = active.get()
    return [each for each in deadline.outwards() if each.is_ingress] if deadline else []


def patch_django_cache(middleware: Any) -> None:
    @around(middleware.UpdateCacheMiddleware, "_should_update_cache")
    def should_update_cache(original: Any, *args: Any) -> Any:
        # `cache_page` stores the answer before the ingress can mark it.
        return original(*args) and not any(map(is_degraded, _ingresses()))
