"""DL202 and DL203: no sleep or attempt starts unless it fits."""

from deadline_lint.fixes.editing.draft import Draft, subject_of
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.strategies.retry_loops import bound_loop
from deadline_lint.fixes.strategies.retry_policies import bound_policy
from deadline_lint.fixes.strategies.time_left import require_runtime
from deadline_lint.run.analysis import Fault
from deadline_lint.semantics.entry_points.liveness import scope_at
from deadline_lint.semantics.retries.retry import Retry


def stop_at_deadline(draft: Draft, fault: Fault) -> None:
    retry = subject_of(fault, Retry)
    require_runtime(draft)
    if retry.kind == "recursion":
        raise Declined("it retries by calling itself: call `deadlines.check()` before it does")
    if retry.kind not in ("loop", "function", "transport"):
        raise Declined("a broker's job has no deadline: limit its attempts")
    if not retry.bounded:
        if retry.kind != "transport" and not draft.routes(scope_at(retry.place)).into:
            raise Declined("no deadline applies to it: limit its attempts")
        draft.unsafe("it never gave up before, so its callers may not expect an error")
    if retry.policy:
        bound_policy(draft, retry)
    else:
        bound_loop(draft, retry)
