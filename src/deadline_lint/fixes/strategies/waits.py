"""DL303: a wait for queued work gets the time left."""

from deadline_lint.fixes.editing.draft import Draft, subject_of
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import add_argument, insert_after, statement_of
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.safety.stopping import protect
from deadline_lint.fixes.strategies.interrupting import interrupt_at_deadline
from deadline_lint.fixes.strategies.time_left import TimeLeft, require_runtime
from deadline_lint.program.roles import entry_for
from deadline_lint.run.analysis import Fault
from deadline_lint.semantics.queues.waits import Waiting, joining_block
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.nodes import Assign, Call, Const, With


def bound_wait(draft: Draft, fault: Fault) -> None:
    wait = subject_of(fault, Waiting)
    node, argument = wait.node, wait.spec.timeout
    if argument is None or argument.keyword is None:
        interrupt_at_deadline(draft, node, wait.spec)
    else:
        _refuse_joined(draft, node)
        time_left, given = TimeLeft(draft, node, wait.spec), passed(node, argument).values
        if not given:
            add_argument(draft, node, f"{argument.keyword}={time_left.call(None)}")
        elif given[1:] or not node.contains(given[0]):
            raise Declined("its timeout is put together elsewhere")
        elif isinstance(given[0], Const) and given[0].value is None:
            draft.replace(given[0], time_left.call(None))
        else:
            time_left.wrap(given[0])
        fit(draft, node)
        if entry_for(draft.project, node.func, draft.known.silent_waits):
            _raise_if_unfinished(draft, node)
    protect(draft, node, writes=False)


def _refuse_joined(draft: Draft, node: Call) -> None:
    for block in (outer for outer in node.ancestors() if isinstance(outer, With)):
        makers = (item.value for item in block.items)
        if any(isinstance(each, Call) and joining_block(draft.project, each) for each in makers):
            raise Declined("leaving the pool's `with` waits for the work anyway")


def _raise_if_unfinished(draft: Draft, node: Call) -> None:
    """This wait just returns at its timeout, and the code after it takes the work for done."""
    require_runtime(draft)
    statement = statement_of(node)
    if not isinstance(statement, Assign | Call):
        raise Declined("it would return early with the work unfinished")
    insert_after(draft, statement, f"{draft.runtime(node, 'check')}()")
