"""DL303: a wait for queued work gets the time left."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import add_argument, insert_after, statement_of
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.safety.protection import protect, spare_parallel_writes
from deadline_lint.fixes.safety.stand_ins import refuse_stand_ins
from deadline_lint.fixes.safety.writes import work_may_write
from deadline_lint.fixes.strategies.time_left import TimeLeft, interrupt_at_deadline
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.resolver import elements, libraries
from deadline_lint.program.roles import entry_for
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.queues.waits import Waiting, joining_block
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.nodes import Assign, Call, Const, With


def bound_wait(draft: Draft, wait: Waiting) -> None:
    node, argument = wait.node, wait.spec.timeout
    if argument is None or argument.keyword is None:
        interrupt_at_deadline(draft, node, wait.spec)
    else:
        _refuse_joined(draft, node)
        time_left, given = TimeLeft(draft, node, wait.spec), passed(node, argument).values
        if not given:
            refuse_stand_ins(draft.project, node, argument.keyword)
            add_argument(draft, node, f"{argument.keyword}={time_left.call(None)}")
        elif given[1:] or not node.contains(given[0]):
            raise Declined("its timeout is put together elsewhere")
        elif isinstance(given[0], Const) and given[0].value is None:
            draft.replace(given[0], time_left.call(None))
        else:
            time_left.wrap(given[0])
        fit(draft, node)
        if entry_for(draft.project, node.func, draft.facts.silent_waits):
            _raise_if_unfinished(draft, node)
    _spare_writes(draft, wait)
    spare_parallel_writes(draft, node)
    protect(draft, node, wait.spec.timeout_error)


def _spare_writes(draft: Draft, wait: Waiting) -> None:
    """Work goes on when the wait for it ends, so the request would fail with its writes made."""
    project, subject = draft.project, wait.subject
    values = [*libraries(project, subject), *elements(project, subject)] if subject else []
    makers = [call for each in values for call in getattr(each, "origins", ())]
    earlier = [call for call in wait.node.scope.calls if call.start <= wait.node.start]
    queued = [found for call in (*makers, *earlier) if (found := handoff(project, call))]
    if any(each.spec.kind == "broker" for each in queued):
        raise Declined(
            "the enqueue is a write and lifts the deadline: give the wait a fixed timeout"
        )
    is_idle_queue = not queued and (wait.spec.block is not None or wait.spec.asynchronous)
    if not is_idle_queue and (
        not queued or any(work_may_write(project, each.node, each.work) for each in queued)
    ):
        draft.unsafe("the work may write, and would go on after the request had failed")


def _refuse_joined(draft: Draft, node: Call) -> None:
    for block in (outer for outer in node.ancestors() if isinstance(outer, With)):
        makers = (item.value for item in block.items)
        if any(isinstance(each, Call) and joining_block(draft.project, each) for each in makers):
            raise Declined("leaving the pool's `with` waits for the work anyway")


def _raise_if_unfinished(draft: Draft, node: Call) -> None:
    """This wait just returns at its timeout, and the code after it takes the work for done."""
    statement = statement_of(node)
    if not isinstance(statement, Assign | Call):
        raise Declined("it would return early with the work unfinished")
    insert_after(draft, statement, f"{draft.runtime(node, 'check')}()")


FIXES = [Strategy(("DL303",), Waiting, bound_wait)]
