"""Decides whether a failure was the deadline's doing."""

import queue
import traceback
from collections.abc import Iterator

from ._deadline import TIMER_SLACK, Deadline
from ._errors import Cause, DeadlineExceeded
from ._sites import site_in

# After these, the code fails with an error of its own: a bad status, or the last attempt's.
_SILENT_REFUSALS = (Cause.DOWNSTREAM_REJECTED, Cause.RETRY_REFUSED)


def blame(deadline: Deadline, error: BaseException | None) -> Cause | None:
    """The cause to report, or None for an unrelated failure.

    Pass None for a failure whose exception a framework has already swallowed.
    """
    is_spent = deadline.usable() < TIMER_SLACK
    spent = deadline.cause() if is_spent else deadline.progress.spent_when_lifted
    if error is None:
        return spent or deadline.refusal
    if isinstance(error, BaseExceptionGroup):
        causes = [blame(deadline, member) for member in error.exceptions]
        return causes[0] if all(causes) else None
    for link in _links(error):
        if isinstance(link, DeadlineExceeded):
            return link.cause
        if _is_rpc_deadline(link):
            return spent or Cause.DOWNSTREAM_REJECTED
        if spent and (_is_timeout(link) or link is deadline.progress.cut_error):
            return spent
    if deadline.refusal in _SILENT_REFUSALS:
        # The link is inferred, so log where it came from in case it is a bug after all.
        places = [site_in(frame) for frame, _ in traceback.walk_tb(error.__traceback__)]
        deadline.progress.blamed_error = f"{type(error).__name__} at {(places or [None])[-1]}"
        return deadline.refusal
    return None


def is_degraded(deadline: Deadline) -> bool:
    """Whether an answer given now may hold a fallback for something that the deadline cut."""
    return not deadline.hidden and (deadline.degraded or deadline.may_have_timed_out())


def _links(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.__cause__ or link.__context__


def _is_timeout(error: BaseException) -> bool:
    if getattr(error, "sqlite_errorname", None) == "SQLITE_INTERRUPT":
        return True
    # Client libraries share no base class for timeouts, only the word.
    return isinstance(error, queue.Empty | queue.Full) or any(
        "Timeout" in base.__name__ for base in type(error).__mro__
    )


def _is_rpc_deadline(error: BaseException) -> bool:
    if not any(base.__name__ == "RpcError" for base in type(error).__mro__):
        return False
    code = getattr(error, "code", None)
    return callable(code) and getattr(code(), "name", None) == "DEADLINE_EXCEEDED"
