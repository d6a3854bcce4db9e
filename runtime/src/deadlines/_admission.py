"""`Limit`: a concurrency limit that queues only work that can still finish in time."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from math import inf
from time import monotonic

from . import _telemetry
from ._budget import Raises, check
from ._deadline import SHORTEST_WAIT, current
from ._errors import Cause, DeadlineExceeded, exceeded
from ._forks import renew_now_and_after_forks
from ._wrapping import Function, wrap_whole_call

# The weight of the newest hold time in the running average.
_SMOOTHING = 0.2


class Limit:
    """At most `concurrency` holders at once, threads and tasks alike, served in order.

    Use `with limit.admit():`, `async with limit.admit():` or `@limit`. The expected wait comes
    from how long permits have been held; `service_time` is the figure to start from.
    """

    def __init__(
        self, concurrency: int, *, max_queue: int | None = None, service_time: float = 0.0
    ) -> None:
        if concurrency < 1 or (max_queue or 0) < 0 or not 0 <= service_time < inf:
            raise ValueError("concurrency must be at least 1; max_queue and service_time 0 or more")
        self.concurrency = concurrency
        self._max_queue = inf if max_queue is None else max_queue
        self._service_time = service_time
        renew_now_and_after_forks(self)

    def _renew(self) -> None:
        self._lock = threading.Lock()
        self._in_use = 0
        self._queue: deque[Permit] = deque()

    @property
    def in_use(self) -> int:
        return self._in_use

    @property
    def queued(self) -> int:
        return len(self._queue)

    def expected_wait(self) -> float:
        """Seconds that work arriving now would spend in the queue."""
        if self._in_use < self.concurrency:
            return 0.0
        return (len(self._queue) + 1) * self._service_time / self.concurrency

    def admit(self, need: float = 0, *, raises: Raises = None) -> "Permit":
        """A permit to enter, refused unless the wait and `need` seconds after it fit."""
        return Permit(self, need, raises)

    def __call__(self, function: Function) -> Function:
        return wrap_whole_call(function, self.admit)

    def _join(self, permit: "Permit") -> bool:
        with self._lock:
            if self._in_use < self.concurrency:
                self._in_use += 1
                permit.granted = True
            elif len(self._queue) >= self._max_queue or self.expected_wait() > permit.patience():
                return False
            else:
                self._queue.append(permit)
            return True

    def _leave(self, permit: "Permit", held_for: float | None) -> None:
        with self._lock:
            if not permit.granted:
                with contextlib.suppress(ValueError):
                    self._queue.remove(permit)
                return
            permit.granted = False
            if held_for is not None:
                weight = _SMOOTHING if self._service_time else 1.0
                self._service_time += weight * (held_for - self._service_time)
            while self._queue:
                following = self._queue.popleft()
                following.granted = True
                if following.wake():
                    return
                following.granted = False
            self._in_use = max(self._in_use - 1, 0)  # A permit may date from before a fork.


class Permit:
    """One entry into a Limit."""

    def __init__(self, limit: Limit, need: float, raises: Raises) -> None:
        self._limit = limit
        self._need = need
        self._raises = raises
        self.granted = False

    def __enter__(self) -> None:
        woken = threading.Event()
        with self._queueing(woken.set):
            while self._must_wait():
                woken.wait(min(self.patience(), threading.TIMEOUT_MAX))
                woken.clear()

    async def __aenter__(self) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        with self._queueing(lambda: loop.call_soon_threadsafe(woken.set)):
            while self._must_wait():
                patience = self.patience()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if patience == inf else patience):
                        await woken.wait()
                woken.clear()

    def __exit__(self, *exc_info: object) -> None:
        self._limit._leave(self, monotonic() - self._entered_at)

    async def __aexit__(self, *exc_info: object) -> None:
        self.__exit__()

    def patience(self) -> float:
        """How much longer this work can afford to wait."""
        if self._deadline is None:
            return inf
        return self._deadline.usable() - self._need - SHORTEST_WAIT

    def wake(self) -> bool:
        try:
            self._signal()
        except RuntimeError:  # Its event loop has closed.
            return False
        return True

    def _must_wait(self) -> bool:
        # Time comes first: work that expired in the queue is dropped even if its turn has come.
        if self.patience() <= 0:
            raise self._rejection("its time ran out in the queue")
        return not self.granted

    @contextlib.contextmanager
    def _queueing(self, signal: Callable[[], object]) -> Iterator[None]:
        check(self._need, raises=self._raises)
        self._deadline, self._signal, arrived_at = current(), signal, monotonic()
        if not self._limit._join(self):
            raise self._rejection("the queue is too long")
        unsubscribe = self._deadline.on_cancel(self.wake) if self._deadline else None
        try:
            yield
            self._entered_at = monotonic()
            _telemetry.queued(self._entered_at - arrived_at)
        except BaseException:
            self._limit._leave(self, None)
            raise
        finally:
            if unsubscribe is not None:
                unsubscribe()

    def _rejection(self, detail: str) -> DeadlineExceeded:
        if self._deadline is None:
            error = exceeded(Cause.QUEUE_REJECTED, detail, self._raises)
        else:
            error = self._deadline.refuse(Cause.QUEUE_REJECTED, detail, self._raises)
        _telemetry.dropped(error.cause)
        return error
