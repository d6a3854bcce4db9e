"""Decides whether a failure was the deadline's doing."""

import logging
import queue
from collections.abc import Iterator

from ._deadline import Deadline
from ._errors import Cause, DeadlineExceeded

# A client's timer is rounded to milliseconds, so it can fire just before the budget ends.
_TIMER_SLACK = 0.005

# After these, the code fails with an error of its own: a bad status, or the last attempt's.
_SILENT_REFUSALS = (Cause.DOWNSTREAM_REJECTED, Cause.RETRY_REFUSED)

_log = logging.getLogger("deadlines")


def blame(deadline: Deadline, error: BaseException | None) -> Cause | None:
    """The cause to report, or None for an unrelated failure.

    Pass None for a failure whose exception a framework has already swallowed.
    """
    spent = deadline.cause() if deadline.usable() < _TIMER_SLACK else None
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
        if spent and _is_timeout(link):
            return spent
    if deadline.refusal in _SILENT_REFUSALS:
        # The link is inferred, so keep the traceback in case this is a bug after all.
        _log.warning("treating an error as %s", deadline.refusal, exc_info=error)
        return deadline.refusal
    return None


def _links(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.__cause__ or link.__context__


def _is_timeout(error: BaseException) -> bool:
    # Client libraries share no base class for timeouts, only the word.
    return isinstance(error, queue.Empty | queue.Full) or any(
        "Timeout" in base.__name__ for base in type(error).__mro__
    )


def _is_rpc_deadline(error: BaseException) -> bool:
    if not any(base.__name__ == "RpcError" for base in type(error).__mro__):
        return False
    code = getattr(error, "code", None)
    return callable(code) and getattr(code(), "name", None) == "DEADLINE_EXCEEDED"
