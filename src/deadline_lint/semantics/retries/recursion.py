"""Recognises a function that retries by calling itself, or by putting its job back on a queue."""

from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, has_role
from deadline_lint.semantics.call_kinds import is_incidental, is_pause
from deadline_lint.semantics.caught_errors import error_types
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.retries.failure_kinds import meets_outages
from deadline_lint.semantics.retries.loop_bounds import is_step
from deadline_lint.semantics.retries.remote_attempts import is_retrying
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import failures_behind, mentions_status
from deadline_lint.semantics.timeouts.deadline_contexts import minds_time
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound, outbound_calls
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import enclosing_clause, exclusive, guards, origins
from deadline_lint.syntax.nodes import (
    Call,
    Const,
    If,
    Name,
    Node,
    Op,
    calls_in,
    dotted,
    is_op,
    last_word,
    operands,
    receiver_of,
    words,
)


def retry_by_recursion(project: Project, call: Call) -> Retry | None:
    function = call.scope
    if all(each.scope is not function for each in functions(project, call.func)):
        return None
    retry = _after_failure(project, Retry(call, "recursion", Failures()))
    retry.pauses = [
        each
        for each in function.calls
        if each.end < call.start and not exclusive(each, call) and is_pause(project, each)
    ]
    work = [each for each in _work(retry) if each not in retry.pauses]
    if (
        _goes_elsewhere(call)
        or not (retry.pauses or any(outbound_calls(project, retry.nodes)))
        or not is_retrying(project, work, retry.failures, True, function.calls)
    ):
        return None
    retry.timed = any(minds_time(project, node) for node in function.nodes)
    retry.is_fallback = not (
        retry.pauses or _is_counted(call) or meets_outages(project, retry.failures)
    )
    # It is told a constant, or a changed form of a parameter that a test has read.
    tested = {own_parameter(each) for test, _ in guards(call) for each in test.walk()} - {None}
    changed = (each for arg in call.args if isinstance(arg.value, Op) for each in arg.walk())
    is_told = any(isinstance(arg.value, Const) for arg in call.args)
    is_told |= not tested.isdisjoint(map(own_parameter, changed))
    retry.bounded = retry.timed or is_told or _has_limit(retry, call)
    return retry


def retry_by_putting_back(project: Project, call: Call) -> Retry | None:
    """A failed job is handed on to where it came from, or to be run later."""
    clause = enclosing_clause(call)
    near = (e.scope for e in functions(project, call.func) if e.scope.module is call.scope.module)
    helpers = [] if _is_put(project, call) else [e for e in near if e is not call.scope]
    candidates = [each for helper in helpers for each in helper.calls] if helpers else [call]
    puts = [each for each in candidates if _is_put(project, each)]
    retry = puts and _after_failure(project, Retry(call, "request", Failures()))
    if not retry or not retry.failures.seen:
        return None
    attempt = clause.parent if clause else None
    tried = [each for each in _work(retry) if attempt is None or attempt.contains(each)]
    job = [each for arg in call.args for each in origins(arg.value, 2) if isinstance(each, Name)]
    used = {word for each in tried for arg in each.args for word in words(arg)} - {"self"}
    if used.isdisjoint(each.id for each in job) or not any(
        _comes_back(project, put, call, job) for put in puts
    ):
        return None
    retry.nodes = [node for each in tried for node in each.walk()]
    if not any(outbound(project, e) for e, _ in Descent(project, retry.nodes, (), may_call_out)):
        return None
    decides = any(isinstance(node, If) for helper in helpers for node in helper.nodes)
    retry.bounded = decides or _has_limit(retry, call)
    return retry


def _after_failure(project: Project, retry: Retry) -> Retry:
    """Fills in what ran before a call that starts again, and the failures that lead to it."""
    call, clause = retry.node, enclosing_clause(retry.node)
    earlier = (node for node in call.scope.nodes if node.end <= (clause or call).start)
    retry.nodes = [node for node in earlier if not exclusive(node, call)]
    for test, holds in guards(call):
        if clause and clause.name and last_word(clause.name) in words(test):
            retry.failures.filters.append(test)
            retry.failures.selectors += [test] if holds else []
        elif not clause:
            retry.failures.statuses += failures_behind(project, test, holds)
    # An earlier test that gives up on all other statuses leaves only those that are named.
    retry.failures.statuses = [*filter(None, retry.failures.statuses)] or retry.failures.statuses
    retry.failures.errors += error_types(project, clause.type) if clause else []
    return retry


def _work(retry: Retry) -> list[Call]:
    return [each for each in retry.nodes if isinstance(each, Call) and not is_incidental(each)]


def _is_counted(call: Call) -> bool:
    given = (each for arg in call.args for each in origins(arg.value, 2))
    return any(map(is_step, call.scope.nodes)) or any(is_op(each, "+", "-") for each in given)


def _has_limit(retry: Retry, call: Call) -> bool:
    """Something is counted, or a test other than of the failure stands before the next attempt."""
    if _is_counted(call):
        return True
    started = min((each.start for each in _work(retry)), default=0)
    tests = (test for test, _ in guards(call) if test.start > started)
    parts = (each for test in tests for each in operands(test, "and", "or") or [test])
    clause = enclosing_clause(call)
    error = last_word(clause.name) if clause else ""
    return any(not mentions_status(each) and error not in words(each) for each in parts)


def _goes_elsewhere(call: Call) -> bool:
    """A call with another first argument, such as a mirror's URL, is a fallback."""
    first = next(iter(call.positional), None)
    params = {param.name for param in call.scope.params}
    return first is not None and not words(first) & params


def _is_put(project: Project, call: Call) -> bool:
    queued = handoff(project, call)
    if queued is not None:
        return queued.spec.kind in ("queue", "broker")
    return has_role(project, call.func, "job-put")


def _comes_back(project: Project, put: Call, call: Call, job: list[Name]) -> bool:
    """Unlike a dead letter, it goes to this same task, to its own queue, or has a due time."""
    if queued := handoff(project, put):
        named = [e.scope for e in functions(project, queued.work)] if queued.work else []
        if call.scope in (*named, queued.target and queued.target.owner):
            return True
    takes = (each for name in job if not own_parameter(name) for each in origins(name, 3))
    if any(isinstance(each, Call) and _is_same_queue(each, put) for each in takes):
        return True
    sums: list[Node] = [each for each in put.walk() if is_op(each, "+")]
    return has_role(project, put.func, "job-put") and any(
        calls_role(project, each, "wall-clock") for total in sums for each in calls_in(total)
    )


def _is_same_queue(take: Call, put: Call) -> bool:
    """By their receivers and, where the put names a queue before its job, by that name."""
    receiver = dotted(receiver_of(put))
    names = [arg.value.text for arg in put.args[:1] if put.args[1:]]
    is_named = all(any(arg.value.text == name for arg in take.args) for name in names)
    return bool(receiver) and receiver == dotted(receiver_of(take)) and is_named
