"""DL202 and DL203: no sleep or attempt starts unless it fits."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.safety.fallbacks import callers_in
from deadline_lint.fixes.strategies.retry_loops import bound_loop
from deadline_lint.fixes.strategies.retry_policies import bound_policy
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.semantics.entry_points.liveness import scope_at
from deadline_lint.semantics.retries.retry import Retry


def stop_at_deadline(draft: Draft, retry: Retry) -> None:
    if retry.kind == "recursion":
        raise Declined("it retries by calling itself: call `deadlines.check()` before it does")
    if retry.kind not in ("loop", "function", "transport"):
        raise Declined("a broker's job has no deadline: limit its attempts")
    if retry.ends_by_test:
        raise Declined("add `deadlines.may_retry()` to the test of its `while`")
    if not retry.bounded:
        if retry.kind != "transport" and not callers_in(draft, scope_at(retry.place)).into:
            raise Declined("no deadline applies to it: limit its attempts")
        draft.unsafe("it never gave up before, so its callers may not expect an error")
    if retry.policy:
        bound_policy(draft, retry)
    else:
        bound_loop(draft, retry)


FIXES = [Strategy(("DL202", "DL203"), Retry, stop_at_deadline)]
