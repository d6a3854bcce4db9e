"""Retries with no loop: a function calls itself, repeats a call, or puts its job back."""

from operator import eq, ge, gt, le, lt, ne

from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, has_role
from deadline_lint.semantics.call_kinds import (
    can_raise,
    is_bound,
    is_incidental,
    is_logging,
    is_pause,
)
from deadline_lint.semantics.caught_errors import error_types
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.retries.failure_kinds import logs_in_for_ever, meets_outages
from deadline_lint.semantics.retries.loop_bounds import is_step
from deadline_lint.semantics.retries.remote_attempts import is_retrying
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import failures_behind, mentions_status
from deadline_lint.semantics.timeouts.deadline_contexts import minds_time
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound, outbound_calls
from deadline_lint.syntax.arguments import argument_for, own_parameter, passed
from deadline_lint.syntax.flow import enclosing_clause, exclusive, guards, handlers_around, origins
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Call,
    Const,
    Expr,
    Handler,
    If,
    Name,
    Node,
    Op,
    calls_in,
    dotted,
    is_on_self,
    is_op,
    last_word,
    operands,
    receiver_of,
    words,
)

_COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}


def retry_by_recursion(project: Project, call: Call) -> Retry | None:
    """After a failure it calls its own function, or a helper that does."""
    function = call.scope
    if (again := _starting_again(project, call)) is None:
        return None
    retry = _after_failure(project, Retry(call, "recursion", Failures()))
    retry.pauses = [
        each
        for last in dict.fromkeys((call, again))
        for each in last.scope.calls
        if each.end < last.start and not exclusive(each, last) and is_pause(project, each)
    ]
    work = [each for each in _work(retry) if each not in retry.pauses]
    if (
        _goes_elsewhere(again, work)
        or not (retry.pauses or any(outbound_calls(project, retry.nodes)))
        or not is_retrying(project, work, retry.failures, True, function.calls)
    ):
        return None
    retry.timed = any(minds_time(project, node) for node in function.nodes)
    is_decided = again is not call and (any(guards(again)) or _is_counted(again))
    retry.bounded = retry.timed or is_decided or _runs_out(project, retry, call)
    is_insistent = retry.pauses or _is_counted(call) or meets_outages(project, retry.failures)
    retry.is_fallback = not is_insistent and not logs_in_for_ever(project, retry)
    return retry


def _starting_again(project: Project, call: Call) -> Call | None:
    function = call.scope
    called = [each.scope for each in functions(project, call.func)]
    if function in called:
        return call
    onward = (e for each in called if each.module is function.module for e in each.calls)
    named = (each for each in onward if each.name == function.name)
    return next(
        (e for e in named if any(f.scope is function for f in functions(project, e.func))), None
    )


def _runs_out(project: Project, retry: Retry, call: Call) -> bool:
    """Whether anything that the next attempt finds changed can stand in the way of a third."""
    function = call.scope
    tests = [(e, holds) for test, holds in guards(call) for e in _parts(test)]
    others = [each for each in tests if not _is_of_the_failure(each[0], call)]
    moving = [test for test, holds in others if not _stays_so(project, call, test, holds)]
    started = min((each.start for each in _work(retry)), default=0)
    is_changed = _is_counted(call) or any(isinstance(arg.value, Op) for arg in call.args)
    if any(is_changed or test.start > started or _reads_a_tally(test) for test in moving):
        return True
    if any(isinstance(arg.value, Const) and arg.keyword != "timeout" for arg in call.args):
        return True  # as `verify=False` does, it asks in another way
    # A count may also end it from afar: in a helper, as an index, or in an assertion.
    sums = (e for arg in call.args for e in origins(arg.value, 2) if is_op(e, "+", "-"))
    counts = {word for e in (*sums, *filter(is_step, function.nodes)) for word in words(e)}
    reads = (each for each in function.nodes if last_word(each) in counts - {"self"})
    return any(_may_judge(project, each, call) for each in reads)


def _reads_a_tally(test: Node) -> bool:
    """The object keeps a count, which any of its methods may move."""
    return any(map(is_on_self, operands(test, "<", "<=", ">", ">=")))


def _may_judge(project: Project, count: Node, again: Call) -> bool:
    taker = next((each for each in count.ancestors() if isinstance(each, Call)), None)
    if taker and (is_logging(taker) or taker is again):
        return False
    is_tested = any(is_op(e, "[]", "assert", "<", "<=", ">", ">=", "==") for e in count.ancestors())
    return is_tested or bool(taker and can_raise(project, taker))


def _stays_so(project: Project, call: Call, test: Expr, holds: bool) -> bool:
    """The test is of a parameter and a constant, and every attempt gets the same value for it."""
    subject, *limit = operands(test, "not", "<", "<=", ">", ">=", "==", "!=") or [test]
    param = own_parameter(subject)
    if param is None or not all(isinstance(e, Const) or last_word(e).isupper() for e in limit):
        return False
    given = passed(call, argument_for(param, is_bound(project, call)))
    if not given.absent:
        return [*map(own_parameter, given.values)] == [param]
    usual, bound = number(project, param.default), number(project, next(iter(limit), None))
    if usual is None or not isinstance(test, Op) or not limit:
        return usual is not None and (bool(usual) != is_op(test, "not")) == holds
    return bound is not None and _COMPARISONS[test.op](usual, bound) == holds


def retry_written_twice(project: Project, call: Call) -> Retry | None:
    """After a call has failed, the very same call stands there again."""
    clause = enclosing_clause(call)
    same = (e for e in call.scope.calls if e.end < call.start and e.name == call.name)
    first = next((e for e in same if _shape(e) == _shape(call)), None)
    if first is None or exclusive(first, call) or (clause and clause not in handlers_around(first)):
        return None
    between = (e for e in call.scope.nodes if first.end <= e.start and e.end <= call.start)
    changes = (e for e in between if isinstance(e, Assign | Call) and not is_logging(e))
    given = {each.id for arg in call.args for each in arg.walk() if isinstance(each, Name)}
    if any(words(each) & (given - {"self"}) for each in changes):
        return None
    retry = _after_failure(project, Retry(call, "recursion", Failures(), attempts=2))
    retry.nodes = [*first.walk()]
    return retry if retry.failures.seen and meets_outages(project, retry.failures) else None


def _shape(call: Call) -> list[object]:
    """What it says, whatever its layout."""
    return [_own_part(each) for each in call.walk()]


def _own_part(node: Node) -> object:
    if isinstance(node, Arg):
        return node.star, node.keyword
    if isinstance(node, Const):
        return node.value
    return type(node), node.op if isinstance(node, Op) else last_word(node)


def retry_by_putting_back(project: Project, call: Call) -> Retry | None:
    """A failed job is handed on to where it came from, or to be run later."""
    clause = enclosing_clause(call)
    if clause and has_role(project, call.func, "job-return"):
        return _given_back(project, call, clause)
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


def _given_back(project: Project, call: Call, clause: Handler) -> Retry | None:
    """The broker delivers the message again, so its whole callback is repeated."""
    choice = call.keyword("requeue")
    if len(call.positional) > 1 or (choice and not (isinstance(choice, Const) and choice.value)):
        return None
    retry = _after_failure(project, Retry(call, "request", Failures()))
    retry.nodes = [each for each in retry.nodes if clause in handlers_around(each)]
    if not any(outbound(project, e) for e, _ in Descent(project, retry.nodes, (), may_call_out)):
        return None
    is_limited = any(map(project.mentioning, project.catalog.words("limited-queue")))
    retry.bounded = is_limited or _has_limit(retry, call)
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
    return any(not _is_of_the_failure(each, call) for test in tests for each in _parts(test))


def _parts(test: Expr) -> list[Expr]:
    return operands(test, "and", "or") or [test]


def _is_of_the_failure(test: Node, call: Call) -> bool:
    clause = enclosing_clause(call)
    return mentions_status(test) or (clause is not None and last_word(clause.name) in words(test))


def _goes_elsewhere(call: Call, work: list[Call]) -> bool:
    """A call with another first argument, such as a mirror's URL or half a batch, is a fallback."""
    first = next(iter(call.positional), None)
    params = {param.name for param in call.scope.params}
    is_sent = first and any(words(first) & words(each) for each in work)
    is_part = bool(is_sent) and any(is_op(each, "slice") for each in operands(first, "[]"))
    return first is not None and (is_part or not words(first) & params)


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
