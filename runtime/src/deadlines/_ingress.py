"""What every ingress shares: starting a request's deadline and judging how the request ended."""

from collections.abc import Iterable
from math import inf
from time import monotonic

from . import _headers, _log
from ._blame import blame, is_degraded
from ._deadline import SHORTEST_WAIT, Deadline
from ._errors import Cause
from ._policy import Policy
from ._progress import Event
from ._writes import refused_write

# Where a request's deadline is kept in an ASGI scope or WSGI environ, for a second ingress.
# The context variable will not do: servers carry contexts from one request to the next.
REQUEST_KEY = "deadlines.deadline"


class Exchange:
    """One request, from its arrival until its response starts.

    `on_arrival`, `on_response` and `on_error` return a cause when the ingress must answer 504.
    Under observation they never do. However the request ends, the ingress calls `close`.
    """

    # Defaults live on the class, because most requests change none of them.
    settled = False
    marks: tuple[tuple[str, str], ...] = ()
    _attempt = 1
    _reading_since = 0.0
    _readers = 0

    def __init__(
        self,
        policy: Policy,
        method: str,
        path: str,
        headers: Iterable[tuple[str, str]],
        *,
        parent: Deadline | None = None,
        waited: float = 0.0,
        trusted: bool = False,
    ) -> None:
        self.policy = policy
        self._route = route = f"{method} {path}"
        self._budget = budget = policy.budget_for(route)
        offered = inf
        if headers:
            offered, self._attempt, queued = _headers.read(headers)
            offered, waited = (
                (offered, waited + queued) if trusted or policy.trusts_callers else (inf, waited)
            )
        self._started_at = started_at = monotonic() - waited
        self._callers_end = started_at + offered
        granted = min(inf if budget is None else budget, offered) - waited
        if parent is not None:
            granted = min(granted, parent.time_left())
        self._granted = granted
        self.deadline = deadline = Deadline(granted, policy.margin_for(granted), parent)
        deadline.is_ingress = True
        self._ends_at = deadline.expires_at
        self._is_observing = deadline.hidden = policy.mode == "observe"
        self._would_cancel = route in policy.cancel
        self.cancels = self._would_cancel and not self._is_observing
        if route in policy.stop_after_writes:
            for each in deadline.outwards():
                each.outlasts_writes = True

    def on_arrival(self) -> Cause | None:
        if self._granted - self.deadline.margin >= SHORTEST_WAIT:
            return None
        if self._is_observing:
            self.deadline.progress.note_cut(Event(None))
            return None
        return self.fail(self.deadline.cause())

    def on_client_gone(self) -> None:
        if self.cancels:
            self.deadline.cancel(Cause.CLIENT_GONE)

    def __enter__(self) -> None:
        """Stop the service's own clock while it waits for the client to send more."""
        self._readers += 1
        if self._readers == 1:
            self._reading_since = monotonic()
            self.deadline.move_to(self._callers_end)

    def __exit__(self, *exc_info: object) -> None:
        self._readers -= 1
        if self._readers == 0:
            self._ends_at += monotonic() - self._reading_since
            self._ends_at = min(self._ends_at, self._callers_end)
            self.deadline.move_to(self._ends_at)
            if self.deadline.interrupt is not None:
                self.deadline.interrupt.reschedule()

    def on_response(self, status: int, *, stands: bool = False) -> Cause | None:
        """Judge the handler's own response. If it stands, add `marks` to its headers.

        `stands` says that it cannot be replaced, or is known to have nothing to do with time.
        """
        if self.settled:
            return None
        deadline = self.deadline
        if self._is_observing:
            self._settle_observed()
            return None
        cause = blame(deadline, None) if status in (500, 504) else None
        if status < 400 and deadline.degraded:
            cause = refused_write(deadline)  # A success would claim a write that was not made.
        if cause and status != 504 and not stands:
            return self.fail(cause)
        is_late = min(monotonic(), deadline.answered_at) > self._ends_at
        degraded = is_degraded(deadline)
        if status >= 500:
            self._settle("cut" if cause and status == 504 else None, cause)
        elif degraded:
            word = Cause.LATE.value if is_late else "degraded"
            self.marks = (_headers.EXCEEDED, word), (_headers.CACHE_CONTROL, "no-store")
            # An optional branch that was dropped in good time is routine, and has its own metric.
            self._settle("degraded", Cause.LATE if is_late else blame(deadline, None))
        elif is_late:
            self.marks = ((_headers.EXCEEDED, Cause.LATE.value),)
            self._settle("late", Cause.LATE)
        else:
            self._settle("cut" if deadline.cancelled else None, deadline.cancelled)
        return None

    def on_error(self, error: BaseException) -> Cause | None:
        if self.settled:
            return None
        if self._is_observing:
            self._settle_observed()
        elif cause := blame(self.deadline, error):
            return self.fail(cause)
        else:
            self._settle(None, None)
        return None

    def fail(self, cause: Cause) -> Cause:
        """End the request for `cause`. On a `cancel` route, stop what it still has running."""
        if not self.settled:
            self.deadline.progress.spent_when_lifted = cause
            if self.cancels:
                self.deadline.cancel(cause)
            self._settle("cut", cause, lifts=not self.cancels)
        return cause

    def close(self) -> None:
        if not self.settled:
            self._settle(None, None)
        progress = self.deadline.progress
        if progress.ended:
            steps, progress.undo, progress.cut_error = progress.undo, (), None
            for step in steps:
                step()

    def _settle_observed(self) -> None:
        progress, is_late = self.deadline.progress, monotonic() > self._ends_at
        still_limited = not self.deadline.released
        overran = still_limited and is_late and (self._would_cancel or progress.waiting_at)
        if progress.first_cut or overran:
            self._settle("would_cut", Cause.EXPIRED)
        else:
            self._settle("late" if is_late else None, Cause.LATE if is_late else None)

    def _settle(self, outcome: str | None, cause: Cause | None, *, lifts: bool = True) -> None:
        self.settled = True
        deadline, now = self.deadline, monotonic()
        progress = deadline.progress
        if self.policy.otel is not None:
            self._measure(cause if outcome else None, now)
        progress.was_cut |= outcome == "cut" or deadline.turned_down is not None
        progress.failed = cause if outcome == "cut" else None
        if lifts:
            deadline.release()
        # Under a caller's deadline or another ingress, the request goes on until that ends.
        progress.ended = deadline.outer is None
        if outcome and cause and not progress.is_logged:
            progress.is_logged = True
            taken = now - self._started_at
            fields = _log.describe(outcome, cause, self._route, self._budget, taken, progress)
            self.policy.log.write(fields)

    def _measure(self, cause: Cause | None, now: float) -> None:
        otel, margin, left = self.policy.otel, self.deadline.margin, self._ends_at - now
        assert otel is not None
        span = otel.current_span()
        if left < inf:
            otel.histograms["time_left"].record(left if left > 0 else 0)
        if span.is_recording():
            span.set_attribute("deadline.attempt", self._attempt)
            if self._budget is not None:
                span.set_attribute("deadline.budget", self._budget)
            if abs(left) < inf:
                span.set_attribute("deadline.left_on_entry", self._granted)
                span.set_attribute("deadline.left_on_exit", left)
        if left < margin < self._granted:
            otel.measure("margin_used", margin - left)
        if cause is not None:
            labels = {"cause": cause.value} | ({"mode": "observe"} if self._is_observing else {})
            otel.exceeded.add(1, labels)
            span.set_attribute("deadline.cause", cause.value)
            cancelled_at = min(each.cancelled_at for each in self.deadline.chain())
            if -inf < (ended_at := min(self._ends_at, cancelled_at)) <= now:
                otel.measure("stop_delay", now - ended_at)
