"""What every ingress shares: choosing a request's budget and judging how it ended."""

import fnmatch
import json
import re
from collections.abc import Iterable, Mapping
from math import inf
from time import monotonic

from . import _headers, _telemetry
from ._blame import blame
from ._deadline import SHORTEST_WAIT, Deadline
from ._errors import Cause
from ._scopes import valid_margin

Routes = Mapping[str, float | None]

READ_METHODS = frozenset({"GET", "HEAD"})

# Where a request's deadline is kept in an ASGI scope or WSGI environ, for a second ingress.
# The context variable will not do: servers carry contexts from one request to the next.
REQUEST_KEY = "deadlines.deadline"

# With no margin, a client's timeout and the request's expiry coincide and no fallback can run.
_DEFAULT_MARGIN_SHARE = 0.1
_LONGEST_DEFAULT_MARGIN = 0.05


class Policy:
    """A service's own budgets. A route is a glob, with or without a method: `POST /files/*`."""

    def __init__(self, budget: float | None, margin: float | None, routes: Routes | None) -> None:
        routes = routes or {}
        self._margin = None if margin is None else valid_margin(margin)
        for seconds in (budget, *routes.values()):
            if seconds is not None and not (margin or 0) < seconds < inf:
                raise ValueError(
                    f"a budget must be None or seconds above the margin, not {seconds!r}"
                )
        self.budget = budget
        self.routes = [(_route_pattern(route), seconds) for route, seconds in routes.items()]
        self.otel = _telemetry.instruments()

    def budget_for(self, method: str, path: str) -> float | None:
        for pattern, seconds in self.routes:
            if pattern.match(f"{method} {path}"):
                return seconds
        return self.budget

    def margin_for(self, seconds: float) -> float:
        if self._margin is not None:
            return self._margin
        share = seconds * _DEFAULT_MARGIN_SHARE
        return _LONGEST_DEFAULT_MARGIN if share > _LONGEST_DEFAULT_MARGIN else max(share, 0)


def _route_pattern(route: str) -> re.Pattern[str]:
    parts = re.fullmatch(r"(?:([A-Za-z]+) +)?([/*].*)", route)
    if parts is None:
        raise ValueError(f"a route looks like '/reports/*' or 'POST /files', not {route!r}")
    method = parts[1].upper() if parts[1] else r"\S+"
    return re.compile(f"{method} {fnmatch.translate(parts[2])}")


class Exchange:
    """One request, from its arrival until its response starts.

    `on_arrival`, `on_response` and `on_error` return a cause when the ingress must answer 504.
    """

    __slots__ = (
        "_attempt",
        "_budget",
        "_expires_at",
        "_granted",
        "_otel",
        "_replace_late",
        "deadline",
        "marks",
        "settled",
    )

    def __init__(
        self,
        policy: Policy,
        method: str,
        path: str,
        headers: Iterable[tuple[str, str]],
        *,
        parent: Deadline | None = None,
        waited: float = 0.0,
        replace_late: bool = False,
    ) -> None:
        self._budget = policy.budget_for(method, path) if policy.routes else policy.budget
        offered, self._attempt = _headers.read(headers)
        granted = inf if self._budget is None else self._budget
        if offered < granted:
            granted = offered
        granted -= waited
        if parent is not None:
            granted = min(granted, parent.time_left())
        self._granted = granted
        self.deadline = Deadline(granted, policy.margin_for(granted), parent)
        self._expires_at = self.deadline.expires_at
        # Telling a client that a finished write failed invites it to repeat the write.
        self._replace_late = replace_late or method in READ_METHODS
        self._otel = policy.otel
        self.settled = False
        self.marks: tuple[tuple[str, str], ...] = ()

    def on_arrival(self) -> Cause | None:
        if self._granted - self.deadline.margin < SHORTEST_WAIT:
            return self.fail(self.deadline.cause())
        return None

    def on_response(self, status: int, *, unrelated_error: bool = False) -> Cause | None:
        """Judge the handler's own response. If it stands, add `marks` to its headers."""
        if self.settled:
            return None
        deadline = self.deadline
        if status == 500 and not unrelated_error and (cause := blame(deadline, None)):
            return self.fail(cause)
        outcome = deadline.cancelled
        if status == 504:
            outcome = blame(deadline, None)
        elif status < 400 and not outcome and monotonic() > self._expires_at:
            if self._replace_late and not deadline.degraded:
                return self.fail(Cause.LATE)
            outcome, self.marks = Cause.LATE, ((_headers.EXCEEDED, Cause.LATE.value),)
        self._settle(outcome)
        deadline.release()
        return None

    def on_committed_response(self, status: int) -> None:
        """Like `on_response`, for a response that it is too late to replace."""
        self._replace_late = False
        self.on_response(status, unrelated_error=True)

    def on_error(self, error: BaseException) -> Cause | None:
        if self.settled:
            return None
        if cause := blame(self.deadline, error):
            return self.fail(cause)
        self._settle(None)
        return None

    def fail(self, cause: Cause) -> Cause:
        """End the request for `cause`, and stop whatever it still has running."""
        if not self.settled:
            self._settle(cause)
            self.deadline.cancel(cause)
        return cause

    def _settle(self, cause: Cause | None) -> None:
        self.settled = True
        otel = self._otel
        if otel is None:
            return
        now = monotonic()
        left = self._expires_at - now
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
        if left < self.deadline.margin < self._granted:
            otel.measure("margin_used", self.deadline.margin - left)
        if cause is not None:
            otel.exceeded.add(1, {"cause": cause.value})
            span.set_attribute("deadline.cause", cause.value)
            cancelled_at = min(each.cancelled_at for each in self.deadline.chain())
            if -inf < (ended_at := min(self._expires_at, cancelled_at)) <= now:
                otel.measure("stop_delay", now - ended_at)


def gateway_timeout(cause: Cause) -> tuple[dict[str, str], bytes]:
    """The headers and body of the 504."""
    body = json.dumps({"error": "deadline_exceeded", "cause": cause.value}).encode()
    headers = {
        "Content-Type": "application/json",
        "Content-Length": str(len(body)),
        _headers.EXCEEDED: cause.value,
    }
    return headers, body
