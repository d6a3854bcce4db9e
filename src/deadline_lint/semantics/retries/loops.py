"""Recognises hand-written retry loops, and tells them from paging, polling and serving."""

import re
from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role, says
from deadline_lint.semantics.call_kinds import can_raise, is_incidental, is_pause
from deadline_lint.semantics.caught_errors import error_types, short
from deadline_lint.semantics.effects.local_work import is_local_work
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.retries.loop_bounds import read_bounds
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import mentions_status, retried_statuses
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import (
    enclosing_clause,
    exits,
    following,
    goes_round,
    handlers_around,
    origins,
    own_nodes,
    reaching,
    turn_exits,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Const,
    Handler,
    If,
    Loop,
    Name,
    Node,
    Try,
    calls_in,
    dotted,
    is_negated,
    last_word,
    operands,
    words,
)

_LOCAL_ERROR = re.compile(
    r"builtins\.(?!Exception|BaseException|OSError|TimeoutError|Connection|BrokenPipe|RuntimeError)"
    r"|queue\.|asyncio\.(Queue|Cancel)|json\."
)
_INTERRUPTS = frozenset({"KeyboardInterrupt", "SystemExit", "CancelledError"})
_LOCKING = frozenset({"acquire", "flock", "lockf", "locking"})
_IDLE_WAITS = frozenset({"wait", "get", "receive", "recv", "join"})
# An attempt's number may go into these without making it another request.
_PER_ATTEMPT_ARGUMENTS = ("timeout", "headers", "attempt")


def retry_loop(project: Project, loop: Loop) -> Retry | None:
    own = own_nodes(loop)
    pauses = [node for node in own if isinstance(node, Call) and is_pause(project, node)]
    attempt = [node for node in loop.body.walk() if not enclosing_clause(node, loop)]
    work = [
        node
        for node in attempt
        if isinstance(node, Call) and node not in pauses and not is_incidental(node)
    ]
    if loop.target and not _is_over_attempts(project, loop, work, pauses):
        return None
    failures = Failures(statuses=retried_statuses(project, loop, own))
    for statement in own:
        if isinstance(statement, Try) and _is_attempt(loop, statement, bool(failures.statuses)):
            _read_clauses(project, loop, statement, failures)
    if not (failures.errors or failures.statuses) or not _is_remote(
        project, work, failures, bool(pauses)
    ):
        return None
    retry = Retry(loop, "loop", failures, nodes=attempt, pauses=[*pauses])
    read_bounds(project, retry, loop)
    if retry.attempts is not None and retry.attempts <= 1:
        retry.attempts = None  # that is only a default: nobody writes the loop for one turn
    return retry


def _is_over_attempts(project: Project, loop: Loop, work: list[Call], pauses: list[Call]) -> bool:
    """A `for` is over attempts, or over delays, when its variable plays no part in the work."""
    variables = words(loop.target) if loop.target else set()

    def depends(node: Node) -> bool:
        return any(isinstance(each, Name) and each.id in variables for each in origins(node, 2))

    sources = [each for each in origins(loop.source, 2) if isinstance(each, Call)]
    counts = any(
        each.name == "range" or has_role(project, each.func, "endless") for each in sources
    )
    if not counts and not any(map(depends, pauses)):
        return False
    for call in work:
        inputs = [
            call.func,
            *(arg for arg in call.args if arg.keyword not in _PER_ATTEMPT_ARGUMENTS),
        ]
        indices = [index for node in call.walk() for index in operands(node, "[]")[1:]]
        if any(map(depends, inputs if outbound(project, call) or not counts else indices)):
            return False
    return True


def _is_attempt(loop: Loop, statement: Try, tests_status: bool) -> bool:
    if enclosing_clause(statement, loop):
        return False
    if tests_status:  # but not a `try` around reading the failed response
        tests = (
            outer.test
            for outer in statement.ancestors()
            if isinstance(outer, If) and loop.contains(outer)
        )
        names = {call.name for call in calls_in(statement.body) if not is_incidental(call)}
        return not any(map(mentions_status, tests)) and bool(names - {"json", "loads"})
    return _success_leaves(loop, statement)


def _success_leaves(loop: Loop, statement: Try) -> bool:
    """Whether the loop ends when the `try` body does not raise."""
    success = [*statement.body.statements, *statement.orelse.statements]
    ways = turn_exits(loop, statement, success)
    if not goes_round(ways):
        return ways != {"raise"}
    if loop.target is not None:  # a counted loop may also go round on an unwanted result
        return bool(exits(success) & {"return", "break"}) and not _is_poll(statement)
    awaited = (each for node in loop.source.walk() for each in operands(node, "not", "is")[:1])
    stores = (node for each in success for node in each.walk() if isinstance(node, Assign))
    stored = {dotted(target) for store in stores for target in store.targets} - {""}
    return not stored.isdisjoint(map(dotted, awaited))


def _is_poll(statement: Try) -> bool:
    """Whether the result is compared with a state."""
    tested = [
        each for node in statement.body.walk() if isinstance(node, If) for each in node.test.walk()
    ]
    return any(
        isinstance(getattr(each, "value", None), str)
        or last_word(each) in ("state", "done", "ready")
        for each in tested
    )


def _read_clauses(project: Project, loop: Loop, statement: Try, failures: Failures) -> None:
    given_up: list[Node] = []
    for clause in statement.handlers:
        caught = error_types(project, clause.type)
        if not goes_round(turn_exits(loop, statement, clause.body.statements)):
            if clause.type and not _INTERRUPTS.issuperset(map(short, caught)):
                given_up.append(clause.type)
        elif retried := [name for name in caught if not _LOCAL_ERROR.match(name)]:
            failures.errors += retried
            if not all(name in project.catalog.role("unsent-error") for name in retried):
                classifiers = list(_classifiers(project, loop, statement, clause))
                failures.filters += [*classifiers, *given_up]
                failures.selectors += (each for each in classifiers if _selects(loop, each))


def _selects(loop: Loop, test: Node) -> bool:
    """Whether an error that matches the test is retried."""
    branch = test.parent
    if not isinstance(branch, If):
        return False
    return goes_round(turn_exits(loop, branch, branch.body.statements)) != is_negated(test)


def _classifiers(project: Project, loop: Loop, statement: Try, clause: Handler) -> Iterator[Node]:
    """The tests of the caught error that decide whether there is another attempt."""

    def is_error(node: Node) -> bool:
        return isinstance(node, Name) and any(each.node is clause.name for each in reaching(node))

    for node in (
        each for part in (clause.body, *following(statement, loop.body)) for each in part.walk()
    ):
        if isinstance(node, If) and exits(node.body.statements) != exits(node.orelse.statements):
            compared = operands(node.test, "is", "is not")
            only_presence = bool(compared) and all(
                isinstance(each, Name | Const) for each in compared
            )
            if not only_presence and any(map(is_error, origins(node.test, 3))):
                yield node.test
        elif (
            isinstance(node, Call)
            and any(is_error(arg.value) for arg in node.args)
            and can_raise(project, node)
        ):
            yield node


def _is_remote(project: Project, work: list[Call], failures: Failures, pauses: bool) -> bool:
    """Whether the attempts look like calls to another service, and not prompts or local waits."""
    if failures.statuses or any(_leaves_process(project, call) for call in work):
        return True
    spelled = {word for call in work for word in words(call)}
    errors = [short(name) for name in failures.errors]
    tried = [call for call in work if any(handlers_around(call))]
    only_waits = bool(tried) and all(
        waiting(project, call) or call.name in ("wait", "result") for call in tried
    )
    if (
        spelled & _LOCKING
        or all("Lock" in name or name == "TimeoutExpired" for name in errors)
        or (only_waits and all("Timeout" in name for name in errors))
    ):
        return False
    if set(errors) == {"TimeoutError"} and any(time_scope(project, call) for call in work):
        return not spelled & _IDLE_WAITS
    if any(own_parameter(call.func) for call in work) or any(
        says(project, each, "remote-error-word") for each in errors
    ):
        return True
    return pauses and not all(_stays_local(project, call) for call in work)


def _stays_local(project: Project, call: Call) -> bool:
    queued = handoff(project, call)
    return is_local_work(project, queued.work if queued else call.func)


def _leaves_process(project: Project, call: Call) -> bool:
    queued = handoff(project, call)
    return outbound(project, call) is not None or (
        queued is not None and queued.spec.kind == "broker"
    )
