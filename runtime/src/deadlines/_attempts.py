"""Which attempt is running, and whether another may start. The retry adapters share this."""

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from . import _telemetry
from ._budget import Raises, check, has_time
from ._deadline import active, current
from ._errors import Cause
from ._wrapping import Function, is_async, is_generator, wrap

_Run = TypeVar("_Run")

# Asked when a request is sent, because tenacity reports the start of a retry but not its end.
_number: ContextVar[Callable[[], int]] = ContextVar("deadlines.attempt", default=lambda: 1)


def current_attempt() -> int:
    return _number.get()()


@contextlib.contextmanager
def numbered(number: int) -> Iterator[None]:
    outside = _number.get()
    if number > 1:
        _number.set(lambda: number)
        _telemetry.retrying(number)
    try:
        yield
    finally:
        _number.set(outside)


@contextlib.contextmanager
def attempt(number: int, *, need: float = 0, raises: Raises = None) -> Iterator[None]:
    """One turn of a hand-written retry loop, counted from 1. Raises unless `need` fits."""
    check(need, raises=raises)
    with numbered(number):
        yield


def follow(run: _Run, number_of: Callable[[_Run], int | None]) -> None:
    """Take the attempt number from a retry loop's state, for as long as that is alive."""
    reference = weakref.ref(run)
    outside = current_attempt()

    def number() -> int:
        alive = reference()
        return (None if alive is None else number_of(alive)) or outside

    _number.set(number)


def may_retry(seconds: float = 0) -> bool:
    """Whether a sleep and an attempt that take `seconds` together fit. Records a refusal."""
    deadline = active.get()
    if deadline is None or has_time(deadline, seconds):
        return True
    note_retry_refused()
    return deadline.hidden


def note_retry_refused() -> None:
    if deadline := active.get():
        deadline.note_refusal(Cause.RETRY_REFUSED)
        if not deadline.hidden:
            _telemetry.dropped(Cause.RETRY_REFUSED)


def longest_pause(policy: Any, response: Any) -> float:
    """How long a urllib3 `Retry` may sleep before its next attempt."""
    asked = response is not None and policy.respect_retry_after_header
    if asked and (retry_after := policy.get_retry_after(response)):
        return float(retry_after)
    backoff = policy.get_backoff_time()
    # The jitter is drawn again for the real sleep.
    return float(backoff and backoff + getattr(policy, "backoff_jitter", 0))


def is_cancellation(outcome: object) -> bool:
    return isinstance(outcome, BaseException) and not isinstance(outcome, Exception)


def counted(function: Function) -> Function:
    """Wrap `function` so that each call is the next attempt."""
    numbers = itertools.count(1)
    return wrap(function, lambda: numbered(next(numbers)))


def under_deadline(plain: Function, bounded: Callable[[], Callable[..., Any]]) -> Function:
    """Call `plain` when there is no deadline, and otherwise what `bounded` builds for this call."""
    if is_generator(plain):
        return plain  # A stream outlives the budget.

    def call(*args: Any, **kwargs: Any) -> Any:
        return (plain if current() is None else bounded())(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    return cast(Function, functools.wraps(plain)(call_async if is_async(plain) else call))
