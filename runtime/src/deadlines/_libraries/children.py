"""Work given to other processes with no audit event: in a pool that is running, or by uvloop."""

from typing import Any

from .._writes import note_write
from . import around

_STARTS = {
    "asyncio.subprocess": ("SubprocessStreamProtocol", "__init__"),
    "concurrent.futures.process": ("ProcessPoolExecutor", "submit"),
    "multiprocessing.pool": ("Pool", "_check_running"),  # Each way to give it work calls this.
}


def patch(module: Any) -> None:
    owner, method = _STARTS[module.__name__]

    @around(getattr(module, owner), method)
    def start(original: Any, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        note_write("child process")
        return original(receiver, *args, **kwargs)
