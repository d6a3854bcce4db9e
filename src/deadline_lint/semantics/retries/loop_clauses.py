"""Which errors a retry loop's `except` clauses send round again."""

from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role, says
from deadline_lint.semantics.call_kinds import can_raise, endings
from deadline_lint.semantics.caught_errors import error_types, is_own_error, short
from deadline_lint.semantics.retries.failure_kinds import LOCAL_ERROR, is_rejection
from deadline_lint.semantics.retries.loop_bounds import sets_flag, stop_tests
from deadline_lint.semantics.retries.retry import Failures
from deadline_lint.settings.catalog import snake_case
from deadline_lint.settings.pack_schema import Role
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import (
    following,
    goes_round,
    guards,
    origins,
    own_nodes,
    reaching,
    turn_exits,
)
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Handler,
    If,
    Loop,
    Name,
    Node,
    Try,
    dotted,
    is_negated,
    is_op,
    words,
)

_INTERRUPTS = frozenset({"KeyboardInterrupt", "SystemExit", "CancelledError", "AssertionError"})


def read_clauses(project: Project, loop: Loop, statement: Try, failures: Failures) -> None:
    given_up: list[Node] = []
    rest = [*following(statement, loop.body)]
    for clause in statement.handlers:
        caught = error_types(project, clause.type)
        if not goes_round(endings(project, [*clause.body.statements, *rest])):
            if clause.type and any(_may_be_permanent(project, each) for each in caught):
                given_up.append(clause.type)
        elif retried := [name for name in caught if not LOCAL_ERROR.match(name)]:
            failures.errors += retried
            failures.chosen_by += filter(None, [own_parameter(clause.type)])
            if not all(name in project.catalog.role("unsent-error") for name in retried):
                classifiers = list(_classifiers(project, loop, statement, clause))
                failures.filters += [*classifiers, *given_up]
                picking = [each for each in classifiers if _selects(loop, each)]
                # One that stands behind another only narrows it.
                failures.selectors += (
                    each
                    for each in picking
                    if not any(t in picking for t, _ in guards(each, clause))
                )


def _may_be_permanent(project: Project, error: str) -> bool:
    """To give up on a refused login or on an interrupt is not to pick the errors that can pass."""
    name = short(error)
    if name in _INTERRUPTS or is_rejection(project, name):
        return False
    roles: tuple[Role, ...] = ("permanent-word", "remote-error-word")
    return not is_own_error(project, error) or any(says(project, name, each) for each in roles)


def _selects(loop: Loop, test: Node) -> bool:
    """Whether an error that matches the test is retried."""
    branch = test.parent
    if not isinstance(branch, If):
        return False
    return goes_round(turn_exits(loop, branch, branch.body.statements)) != is_negated(test)


def _classifiers(project: Project, loop: Loop, statement: Try, clause: Handler) -> Iterator[Node]:
    """The tests of the caught error that decide whether there is another attempt."""

    def is_error(node: Node) -> bool:
        if isinstance(node, Call):
            return clause.contains(node) and has_role(project, node.func, "current-error")
        return isinstance(node, Name) and any(each.node is clause.name for each in reaching(node))

    def judges(test: Node) -> bool:
        """It does more than ask whether there is an error."""
        sources = [*origins(test, 3)]
        reads = not is_op(test, "is", "is not") or any(isinstance(e, Call | Attr) for e in sources)
        return reads and any(map(is_error, sources))

    flags = {word for test in stop_tests(project, loop, own_nodes(loop)) for word in words(test)}
    if loop.target is None and judges(loop.source):
        yield loop.source
    later = (clause.body, *following(statement, loop.body))
    for node in (each for part in later for each in part.walk()):
        if isinstance(node, If):
            stored = {dotted(e.targets[0]) for e in node.body.statements if sets_flag(e)}
            ways = [endings(project, each.statements) for each in (node.body, node.orelse)]
            if (ways[0] != ways[1] or stored & flags) and judges(node.test):
                yield node.test
        elif (
            isinstance(node, Call)
            and any(is_error(arg.value) for arg in node.args)
            and (can_raise(project, node) or "raise" in snake_case(node.name).split("_"))
        ):
            yield node
