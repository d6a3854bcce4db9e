"""DL303: a wait for a pooled connection or a shared lock gets the time left."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import add_argument, number_text
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.safety.protection import protect, spare_parallel_writes
from deadline_lint.fixes.safety.stand_ins import refuse_stand_ins
from deadline_lint.fixes.strategies.time_left import TimeLeft
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.roles import entry_for
from deadline_lint.semantics.resources.waits import ResourceWait
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.nodes import Call


def bound_wait(draft: Draft, wait: ResourceWait) -> None:
    project, node, spec = draft.project, wait.node, wait.spec
    if spec.kind == "child":
        raise Declined("a child process that is cut off may leave its work half done")
    way_out = "give `--budget`" if spec.watched else "limit it by hand"
    # A lock that is made elsewhere outlives the request, and so must not hold its time left.
    argument = spec.timeout if wait.is_call else spec.client_timeout if node is wait.maker else None
    if not isinstance(node, Call) or argument is None or argument.keyword is None:
        raise Declined(f"it takes no limit here: {way_out}")
    if wait.is_call and entry_for(project, node.func, draft.facts.silent_waits):
        raise Declined(f"at its timeout it would go on without the lock: {way_out}")
    # Other options may keep the lock for later callers, as filelock's `is_singleton` does.
    if not passed(node, argument).absent or (spec.forever and not wait.is_call and node.args[1:]):
        raise Declined(f"its options are set on purpose: {way_out}")
    left = TimeLeft(draft, node, spec).call(None)
    if spec.forever and not wait.is_call:
        left += f" or {number_text(spec.forever)}"
    refuse_stand_ins(draft.project, node, argument.keyword)
    add_argument(draft, node, f"{argument.keyword}={left}")
    fit(draft, node)
    if entry_for(project, node.func, draft.facts.lasting_timeouts):
        draft.unsafe(f"the limit would also cut the connection's reset after a write: {way_out}")
    spare_parallel_writes(draft, node)
    protect(draft, node, spec.timeout_error)


FIXES = [Strategy(("DL303",), ResourceWait, bound_wait)]
