"""Sleeps for hand-written retry and polling loops."""

import asyncio
import threading
import time

from ._budget import Raises, check
from ._deadline import current


def sleep(seconds: float, *, need: float = 0, raises: Raises = None) -> None:
    """`time.sleep`, but raise at once unless the sleep and `need` seconds after it fit.

    It wakes and raises if the deadline is cancelled meanwhile.
    """
    check(seconds + need, raises=raises)
    deadline = current()
    if deadline is None:
        time.sleep(seconds)
        return
    cancelled = threading.Event()
    unsubscribe = deadline.on_cancel(cancelled.set)
    try:
        cancelled.wait(seconds)
    finally:
        unsubscribe()
    check(raises=raises)


async def async_sleep(seconds: float, *, need: float = 0, raises: Raises = None) -> None:
    """`asyncio.sleep`, but raise at once unless the sleep and `need` seconds after it fit."""
    check(seconds + need, raises=raises)
    await asyncio.sleep(seconds)
    check(raises=raises)
