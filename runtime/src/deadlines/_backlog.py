"""`check_queue`: admission to an ordinary executor, by how fast its queue has been moving."""

import concurrent.futures
import functools
import threading
from time import monotonic
from typing import Any

from . import _telemetry
from ._budget import Raises, check, fits
from ._deadline import current
from ._errors import Cause

# The weight of the newest interval in the running average.
_SMOOTHING = 0.1
_ATTRIBUTE = "_deadlines_backlog"
# Callers send their time left, not their own timeouts, which are often shorter. A queue that is
# let grow to the whole budget then finishes every job just after its caller has given up.
_HEADROOM = 2


def check_queue(pool: concurrent.futures.Executor, *, raises: Raises = None) -> None:
    """Like `check`, and also raise if a job submitted now would take over half the time left.

    The first call under a deadline starts counting the pool's jobs. Nothing is refused for its
    queue while a worker is free, or before that queue has been seen to move.
    """
    check(raises=raises)
    deadline = current()
    if deadline is not None and not fits(_HEADROOM * _backlog_of(pool).expected_seconds()):
        _telemetry.dropped(Cause.QUEUE_REJECTED)
        raise deadline.refuse(Cause.QUEUE_REJECTED, "the queue is too long", raises)


class _Backlog:
    def __init__(self, workers: float) -> None:
        self._workers = workers
        self._lock = threading.Lock()
        self._unfinished = 0
        # The mean time between two jobs finishing while others wait, and when the last one did.
        self._interval = 0.0
        self._samples = 0
        self._finished_at: float | None = None

    def expected_seconds(self) -> float:
        return (self._unfinished + 1) * self._interval if self._unfinished >= self._workers else 0

    def add(self, job: concurrent.futures.Future[Any]) -> None:
        with self._lock:
            self._unfinished += 1
        job.add_done_callback(self._finish)

    def _finish(self, job: concurrent.futures.Future[Any]) -> None:
        with self._lock:
            self._unfinished -= 1
            if job.cancelled():
                return
            now = monotonic()
            if self._finished_at is not None:
                self._samples += 1
                weight = max(_SMOOTHING / self._workers, 1 / self._samples)
                self._interval += weight * (now - self._finished_at - self._interval)
            self._finished_at = now if self._unfinished >= self._workers else None


def _backlog_of(pool: Any) -> _Backlog:
    if _ATTRIBUTE not in vars(pool):
        # Executors have no public size. Without one, no job is taken to wait.
        workers = getattr(pool, "_max_workers", None)
        backlog = _Backlog(workers if isinstance(workers, int) else float("inf"))
        if vars(pool).setdefault(_ATTRIBUTE, backlog) is backlog:
            submit = pool.submit

            @functools.wraps(submit)
            def counted(*args: Any, **kwargs: Any) -> Any:
                backlog.add(job := submit(*args, **kwargs))
                return job

            pool.submit = counted
    found: _Backlog = vars(pool)[_ATTRIBUTE]
    return found
