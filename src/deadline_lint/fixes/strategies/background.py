"""DL404: work that nobody waits for is detached, so that it runs as it did before."""

from deadline_lint.fixes.editing.draft import Draft, subject_of
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.safety.callers import makes_coroutine
from deadline_lint.fixes.safety.guards import detach_statement, detach_value
from deadline_lint.fixes.strategies.time_left import require_runtime
from deadline_lint.run.analysis import Fault
from deadline_lint.semantics.queues.hand_offs import Handoff


def detach_work(draft: Draft, fault: Fault) -> None:
    found = subject_of(fault, Handoff)
    require_runtime(draft)
    if found.work is not None and makes_coroutine(draft.project, found.work):
        detach_value(draft, found.work)
    # The block suits anything else: a future, or a function that a pool has to pickle.
    elif not detach_statement(draft, found.node):
        raise Declined("it is not in a simple statement")
