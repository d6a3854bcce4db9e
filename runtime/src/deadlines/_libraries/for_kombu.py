"""kombu, and so Celery. An eager task publishes nothing, and its own writes are watched."""

from typing import Any

from .._writes import note_write
from . import around


def patch(module: Any) -> None:
    @around(module.Producer, "publish")
    def publish(original: Any, producer: Any, /, *args: Any, **kwargs: Any) -> Any:
        host = getattr(producer.__connection__, "hostname", None) or ""
        note_write("publish", None if "/" in host else host or None)  # Some keep a whole URL there.
        return original(producer, *args, **kwargs)
