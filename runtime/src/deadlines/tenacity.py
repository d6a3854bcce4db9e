"""A tenacity stop that keeps retries inside the deadline."""

from tenacity import RetryCallState
from tenacity.stop import stop_base

from . import _attempts, _telemetry
from ._deadline import current

__all__ = ["stop_at_deadline"]


class stop_at_deadline(stop_base):
    """Stop unless the coming sleep and `need` seconds after it fit.

    Use it alone or as `stop=existing | stop_at_deadline()`. With no deadline it never stops.
    """

    def __init__(self, need: float = 0) -> None:
        self.need = need

    def __call__(self, retry_state: RetryCallState) -> bool:
        if current() is None:
            return not _attempts.may_retry(self.need)  # Never stops, but observation sees it.
        error = retry_state.outcome.exception() if retry_state.outcome else None
        if error is not None and _attempts.is_cancellation(error):
            raise error  # Merely stopping would hide it inside a RetryError.
        if not _attempts.may_retry(_upcoming_sleep(retry_state) + self.need):
            return True
        _attempts.follow(retry_state, _running_attempt)
        _telemetry.retrying(retry_state.attempt_number + 1)
        return False


def _upcoming_sleep(state: RetryCallState) -> float:
    if hasattr(state, "upcoming_sleep"):
        return state.upcoming_sleep
    return state.retry_object.wait(state)  # Older versions ask the stop before the wait.


def _running_attempt(state: RetryCallState) -> int | None:
    return state.attempt_number if state.outcome is None else None
