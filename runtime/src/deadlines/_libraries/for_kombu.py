"""kombu, and so Celery. An eager task publishes nothing, and its own writes are watched."""

from typing import Any

from .._writes import note_write
from . import around


def patch(module: Any) -> None:
    @around(module.Producer, "publish")
    def publish(original: Any, *args: Any, **kwargs: Any) -> Any:
        note_write("publish")
        return original(*args, **kwargs)
