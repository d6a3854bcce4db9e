"""Bounds a blocking call that cannot be given the time left, by capping the requests under it."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import enclose, simple_statement_of
from deadline_lint.fixes.safety.callers import duty_at
from deadline_lint.fixes.safety.fallbacks import REFUSAL
from deadline_lint.fixes.safety.stopping import refuse_to_spin, where
from deadline_lint.fixes.safety.streams import spare_streams
from deadline_lint.fixes.safety.writes import goes_out, may_write, write_before
from deadline_lint.fixes.strategies.time_left import require_runtime
from deadline_lint.semantics.timeouts.outbound_calls import OutboundCall
from deadline_lint.syntax.nodes import Call


def cap_requests(draft: Draft, call: OutboundCall) -> None:
    """The library raises its own timeout, so every fallback inside and outside still runs."""
    project, node = draft.project, call.node
    require_runtime(draft)
    statement = simple_statement_of(node)
    if statement is None or any(
        isinstance(each, Call) and each is not node and goes_out(project, each)
        for each in statement.walk()
    ):
        raise Declined("it cannot be given a timeout, and is not in a statement of its own")
    enclose(draft, statement, f"with {draft.runtime(node, 'capped')}():")
    refuse_to_spin(draft, node, call.spec.timeout_error or REFUSAL)
    spare_streams(draft, call)
    inner = call.inner
    while inner is not None:
        _spare_the_rest_of_wrapper(draft, inner.node, may_write(project, node))
        spare_streams(draft, inner)
        inner = inner.inner


def _spare_the_rest_of_wrapper(draft: Draft, node: Call, writes: bool) -> None:
    project = draft.project
    for other in node.scope.calls:
        if goes_out(project, other) and duty_at(project, other) != "work":
            raise Declined(f"the cleanup at {where(other)} would be cut short with it")
    if writes and (earlier := write_before(project, node)):
        draft.unsafe(f"it may cut off a write that follows the one at {where(earlier)}")
