"""What web frameworks do inside the ingress, where it cannot see."""

from typing import Any

from .._blame import is_degraded
from .._deadline import active
from . import around


def patch_starlette(responses: Any) -> None:
    @around(responses.StreamingResponse, "stream_response")
    async def stream_response(original: Any, response: Any, send: Any) -> Any:
        # Compression holds the start of a response back until its first chunk.
        if (deadline := active.get()) and response.status_code < 500:
            for each in deadline.outwards():
                if each.is_ingress:
                    each.release()
        return await original(response, send)


def patch_django_cache(middleware: Any) -> None:
    @around(middleware.UpdateCacheMiddleware, "_should_update_cache")
    def should_update_cache(original: Any, *args: Any) -> Any:
        # `cache_page` stores the answer before the ingress can mark it.
        deadline = active.get()
        return original(*args) and not (deadline and any(map(is_degraded, deadline.outwards())))
