"""DL301 and DL406: a check of the budget before an enqueue, or on each turn of a loop."""

from collections.abc import Iterable, Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Settings
from deadline_lint.fixes.editing.layout import insert_before, statement_of
from deadline_lint.fixes.prerequisites import RUNTIME
from deadline_lint.fixes.safety.fallbacks import REFUSAL, is_timeout, raises_argument, where
from deadline_lint.fixes.safety.protection import protect, refuse_to_spin
from deadline_lint.fixes.strategy import Step, Strategy
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled
from deadline_lint.program.roles import entry_for
from deadline_lint.semantics.caught_errors import error_types
from deadline_lint.semantics.declarations import directives_on
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.queues.hand_offs import Handoff, handoffs, outcome
from deadline_lint.semantics.queues.pools import pool_makers
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.timeouts.deadline_contexts import is_checked
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.syntax.flow import exits, handlers_around, origins
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Loop, Node, dotted


def check_before_enqueue(draft: Draft, found: Handoff) -> None:
    node = found.node
    later = [call for call in node.scope.calls if call.end >= node.end]
    waits = [
        (call, wait.spec.timeout_error) for call in later if (wait := waiting(draft.project, call))
    ]
    timed = [(node, found.spec.timeout_error), *waits]
    _insert_check(draft, statement_of(node), timed, *_queue_check(draft, found))
    protect(draft, node, next((error for _, error in timed if error), None))


def _queue_check(draft: Draft, found: Handoff) -> tuple[str, ...]:
    """For a shared pool with a name, the check that also looks at its queue, and that name."""
    node = found.node
    check = entry_for(draft.project, node.func, draft.facts.counterparts)
    pool = dotted(node.func).rpartition(".")[0]
    is_own = any(each.scope is node.scope for each in pool_makers(draft.project, found))
    bindings = node.scope.bindings(pool.partition(".")[0]) if pool else []
    is_ready = all(each.at <= statement_of(node).start for each in bindings)
    return (check, pool) if check and pool and is_ready and not is_own else ()


def check_each_turn(draft: Draft, loop: Loop) -> None:
    nodes = dict.fromkeys([*origins(loop.source), *loop.walk()])
    calls = (outbound(draft.project, each) for each in nodes if isinstance(each, Call))
    timed = [(call.node, call.spec.timeout_error) for call in calls if call]
    _insert_check(draft, loop.body.statements[0], timed)
    protect(draft, loop.body.statements[0], next((error for _, error in timed), None))


def _insert_check(
    draft: Draft,
    statement: Node,
    timed: list[tuple[Call, str | None]],
    check: str = f"{RUNTIME}.check",
    *given: str,
) -> None:
    """`timed` has the calls that the check comes before, each with its timeout's error."""
    errors = [error for _, error in timed if error]
    refuse_to_spin(draft, statement, next(iter(errors), REFUSAL))
    for call, error in timed:
        if error and call.start >= statement.start:
            _keep_fallback(draft, statement, call, error)
    options = (raises_argument(draft, statement, error) for error in errors)
    arguments = next(filter(None, options), None) or _planned_fallback(draft.project, statement)
    line = f"{draft.name(statement, check)}({', '.join([*given, *arguments])})"
    insert_before(draft, statement, line)


def _planned_fallback(project: Project, statement: Node) -> Iterable[str]:
    """An `except TimeoutError` was written for the wait. Naming it makes it the check's too."""
    caught = (error_types(project, clause.type) for clause in handlers_around(statement))
    return ["raises=TimeoutError"] if any(REFUSAL in names for names in caught) else []


def _keep_fallback(draft: Draft, statement: Node, call: Call, error: str) -> None:
    """A `try` that starts after the check would not see its error."""
    project, shared = draft.project, {*handlers_around(statement)}
    for clause in (each for each in handlers_around(call) if each not in shared):
        caught = error_types(project, clause.type)
        is_fallback = any(name == error or is_timeout(project, name, error) for name in caught)
        ways = exits(clause.body.statements)
        in_loop = isinstance(getattr(statement.parent, "parent", None), Loop)
        if is_fallback and (not in_loop or ways - {"next", "continue"}):
            draft.unsafe(f"the fallback at {where(clause)} would not run once time is spent")


def _shared_queues(
    project: Project, module: Module, settings: Settings
) -> Iterator[tuple[Node, Handoff]]:
    """The ingress ends the wait for a pool, but under overload its jobs would all finish late."""
    calls = calls_spelled(project, module, ["submit"]) if settings.budget else []
    for found in handoffs(project, [*calls]):
        node = found.node
        is_due = "waited" in outcome(project, found) and not is_checked(project, node)
        if (
            is_due
            and not module.noqa.covers(node.line, "DL301")
            and not directives_on(project, node)
        ):
            if _queue_check(Draft(project, module, settings), found) and request_path(
                project, node
            ):
                yield node, found


FIXES = [
    Step(
        "queue",
        "shared pools that turn away what cannot finish",
        _shared_queues,
        check_before_enqueue,
    ),
    Strategy(("DL301",), Handoff, check_before_enqueue),
    Strategy(("DL406",), Loop, check_each_turn),
]
