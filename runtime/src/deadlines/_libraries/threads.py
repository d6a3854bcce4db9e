"""Ties threads and parallel branches to the request that starts them."""

import contextvars
import functools
from typing import Any

from .._deadline import Using, active, free_of
from .._sites import handed_over
from .._threads import as_job
from .._wrapping import wrap
from .._writes import as_branch, is_watching
from . import around


def patch_executors(module: Any) -> None:
    @around(module.ThreadPoolExecutor, "submit")
    def submit(original: Any, pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        if "Interpreter" in type(pool).__name__:  # It cannot take a closure.
            return original(pool, work, *args, **kwargs)
        job = as_job(functools.partial(work, *args, **kwargs))
        with Using(None):  # A worker that starts now goes on to serve other requests.
            return original(pool, job)


def patch_asgiref(module: Any) -> None:
    # Django's async methods run here under a blocking server.
    @around(module.CurrentThreadExecutor, "submit")
    def submit(original: Any, pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(pool, handed_over(functools.partial(work, *args, **kwargs)))


def patch_gather(asyncio: Any) -> None:
    @around(asyncio, "gather")
    def gather(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not is_watching():
            return original(*args, **kwargs)

        def is_orphan() -> bool:
            return bool(outer and outer.done() and not all(each.done() for each in outer._children))

        outer = None
        with as_branch(is_orphan):
            gathered = original(*args, **kwargs)
        outer = gathered if args else None
        return gathered


def patch_threading(threading: Any) -> None:
    @around(threading.Thread, "start")
    def start(original: Any, thread: Any) -> Any:
        # Nothing says that the request waits for this thread, so only its writes count.
        if free := free_of(active.get()):
            thread.run = wrap(thread.run, lambda: Using(free))
        return original(thread)


def patch_gevent(module: Any) -> None:
    # Greenlet is a compiled class, but it tells of each start.
    def on_spawn(greenlet: Any) -> None:
        if active.get() is not None and greenlet.gr_context is None:
            context = contextvars.Context()
            context.run(active.set, free_of(active.get()))
            greenlet.gr_context = context

    module.Greenlet.add_spawn_callback(on_spawn)
