"""The figures and advice of the budget report, in the words that its formats share."""

from math import inf
from typing import NamedTuple

from deadline_lint.budget.causes import Cause
from deadline_lint.budget.costs import Cost, Site
from deadline_lint.budget.spans import duration
from deadline_lint.budget.summary import HandlerBudget, Share
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import counted

# By the kind of cause: where it has no end, and where it is only too long.
_ADVICE = {
    "call": (
        "Give it a timeout: `timeout=deadlines.remaining(cap=5)` to read, a fixed one to write.",
        "Give a read the time left: `timeout=deadlines.remaining(cap=...)`. A write is never cut:"
        " shorten its timeout, or give its route a longer budget.",
    ),
    "client": (
        "Give the client a timeout, or each read `timeout=deadlines.remaining(cap=5)`.",
        "Shorten the client's timeout and retries, or give each read the time left.",
    ),
    "database": (
        "Set a statement timeout, or install the `deadlines` ingress, which ends most queries.",
        "Install the `deadlines` ingress, which gives each statement the time left.",
    ),
    "wait": (
        "Give it a limit: `timeout=deadlines.remaining()`, or a fixed one for a child process.",
        "End it with the budget: `deadlines.sleep(...)` or `timeout=deadlines.remaining(cap=...)`.",
    ),
    "policy": (
        "Limit the attempts, and stop when the deadline is near.",
        "Retry less, or stop when the next attempt does not fit: `deadline-fix` adds that.",
    ),
}
_NO_BUDGET = "It follows a budget, but none is set: `deadline-fix --budget SECONDS` starts one."


class Cells(NamedTuple):
    worst_case: str
    budget: str
    attempts: str


def handler_cells(handler: HandlerBudget) -> Cells:
    attempts = handler.max_attempts
    return Cells(
        _at_least(handler.worst_case, complete=not handler.unresolved),
        duration(handler.budget) if handler.budget else "-",
        "no limit" if attempts == inf else f"{attempts:,.0f}" if attempts else "-",
    )


def share_total(share: Share) -> str:
    total = _at_least(share.seconds, share.cost.complete)
    if share.attempts == inf:
        return f"{total}, with no limit on attempts"
    return f"{total} over {share.attempts:,.0f} attempts" if share.attempts > 1 else total


def cost_note(cost: Cost) -> str:
    return "; ".join(filter(None, (cost.note, cost.doubt)))


def cost_duration(cost: Cost) -> str:
    if cost.once:
        return "once"
    if cost.span.heedless < cost.span.seconds == inf:
        return "time left"
    return _at_least(cost.span.seconds, cost.complete)


def cause_title(cause: Cause) -> str:
    cost = cause.costs[0]
    if cause.culprit.kind in ("client", "database"):
        calls = cost.label if len(cause.costs) == 1 else counted(len(cause.costs), "call")
        return f"the {cause.culprit.kind} of {calls}: {cost.note}"
    more = f" and {len(cause.costs) - 1:,} more" * (len(cause.costs) > 1)
    return f"{cost.label}{more}: {cost.note or cost_duration(cost)}"


def cause_advice(cause: Cause) -> str:
    if cause.is_endless and not any(cost.span.heedless for cost in cause.costs):
        return _NO_BUDGET
    return _ADVICE[cause.culprit.kind][not cause.is_endless]


def _at_least(seconds: float, complete: bool) -> str:
    if complete or seconds == inf:
        return duration(seconds)
    return f"{duration(seconds)}+" if seconds else "?"


def place(site: Site) -> str:
    return f"{shown_path(site.path)}:{site.line}"
