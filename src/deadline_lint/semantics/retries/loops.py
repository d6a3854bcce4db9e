"""Recognises hand-written retry loops, and tells them from paging, polling and serving."""

from collections.abc import Iterable

from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.roles import says
from deadline_lint.semantics.call_kinds import is_incidental, is_pause
from deadline_lint.semantics.caught_errors import EVERYTHING, EXCEPTION, error_types, suppressed_by
from deadline_lint.semantics.effects.local_work import is_plain
from deadline_lint.semantics.effects.remote_writes import effect_of
from deadline_lint.semantics.retries.alternatives import is_over_attempts, moves_on, takes_another
from deadline_lint.semantics.retries.failure_kinds import (
    LOCAL_ERROR,
    logs_in_for_ever,
    meets_outages,
    only_rejections,
)
from deadline_lint.semantics.retries.loop_bounds import is_step, read_bounds
from deadline_lint.semantics.retries.loop_clauses import read_clauses
from deadline_lint.semantics.retries.remote_attempts import is_retrying
from deadline_lint.semantics.retries.reported_failures import reported_failures
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import (
    mentions_status,
    retried_statuses,
    sets_what_is_awaited,
)
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound, outbound_calls
from deadline_lint.settings.pack_schema import Role
from deadline_lint.syntax.flow import (
    enclosing_clause,
    exits,
    following,
    goes_round,
    guards,
    handlers_around,
    origins,
    own_nodes,
    suspends,
    turn_exits,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Const,
    Expr,
    Handler,
    If,
    Loop,
    Name,
    Node,
    Stmt,
    Try,
    With,
    calls_in,
    dotted,
    is_none,
    is_op,
    jumps,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope


def retry_loop(project: Project, loop: Loop) -> Retry | None:
    own = own_nodes(loop)
    pauses = [node for node in own if isinstance(node, Call) and is_pause(project, node)]
    attempt = [node for node in loop.body.walk() if not enclosing_clause(node, loop)]
    attempt += () if loop.target else loop.source.walk()
    work = [e for e in attempt if isinstance(e, Call) and e not in pauses and not is_incidental(e)]
    if loop.target and not is_over_attempts(project, loop, work, pauses):
        return None
    failures = Failures(statuses=retried_statuses(project, loop, own))
    for statement in own:
        if isinstance(statement, Try) and _is_attempt(project, loop, statement, failures):
            read_clauses(project, loop, statement, failures)
        elif isinstance(statement, With) and _ends_it(loop, statement.body.statements):
            caught = suppressed_by(project, statement)
            failures.errors += (name for name in caught if not LOCAL_ERROR.match(name))
    tested = tested_attempts(loop, own) if pauses and not failures.seen else []
    if tested and not speaks_of(project, loop, "elapsed-word"):  # that waits for a result
        helpers = (each.scope for call in tested for each in functions(project, call.func))
        failures = absorbed_failures(project, helpers)
    if pauses and not failures.seen and not speaks_of(project, loop, "state-word"):
        failures = reported_failures(project, loop, own)
    if pauses and not failures.seen and not any(isinstance(node, Handler) for node in own):
        failures = Failures(by_result=_retries_on_a_result(project, loop, pauses, work))
    insists = bool(pauses) or _is_meant_to_retry(project, loop, work, failures)
    if not is_retrying(project, work, failures, insists, calls_in(loop)):
        return None
    if takes_another(loop, work):
        return None
    retry = Retry(loop, "loop", failures, nodes=attempt, pauses=[*pauses])
    if not loop.target and not any(isinstance(node, Handler) for node in own):
        retry.ends_by_test = mentions_status(loop.source) or any(map(_denied, loop.source.walk()))
    read_bounds(project, retry, loop, tested)
    is_counted = bool(loop.target or any(map(is_step, own))) and retry.attempts != 2
    is_insistent = meets_outages(project, failures) or (
        is_counted and failures.selectors and not only_rejections(project, failures)
    )
    retry.is_fallback = not pauses and (not is_insistent or moves_on(project, loop, own, work))
    retry.is_fallback &= not logs_in_for_ever(project, retry)
    if retry.attempts is not None and retry.attempts <= 1:
        retry.attempts = None  # that is only a default: nobody writes the loop for one turn
    return retry


def _ends_it(loop: Loop, statements: list[Stmt]) -> bool:
    return not goes_round(exits(statements)) or sets_what_is_awaited(loop, statements)


def speaks_of(project: Project, loop: Loop, *roles: Role) -> bool:
    """Whether the loop's header, its tests or the errors that it catches have such a word."""
    own = own_nodes(loop)
    tests = [loop.source, *(node.test for node in own if isinstance(node, If))]
    tests += (node.type for node in own if isinstance(node, Handler) and node.type)
    parts = (each for test in (*tests, loop.target) if test for each in test.walk())
    text = " ".join(each.text if isinstance(each, Const) else last_word(each) for each in parts)
    return any(says(project, text, role) for role in roles)


def _retries_on_a_result(
    project: Project, loop: Loop, pauses: list[Call], work: list[Call]
) -> bool:
    """It retries or is throttled, and is left on what a call gives, which is no polled state."""
    leaves = jumps(own_nodes(loop), "break", "return")
    tests = [test for jump in leaves for test, _ in guards(jump, loop.body)]
    lengths = (e.text for pause in pauses for e in origins(pause, 2) if isinstance(e, Const))
    is_told = any(says(project, each, "retry-after-word") for each in lengths)
    return (
        (is_told or speaks_of(project, loop, "retry-word", "throttle-word"))
        and not speaks_of(project, loop, "state-word")
        and any(each in work for test in tests for each in origins(test, 3))
    )


def _is_meant_to_retry(project: Project, loop: Loop, work: list[Call], failures: Failures) -> bool:
    """With no sleep to show it, it says so, or counts turns at a call whose code cannot be read."""
    if {EXCEPTION, EVERYTHING}.isdisjoint(failures.errors):
        return False
    tried = (call for call in work if any(map(loop.contains, handlers_around(call))))
    made = [call for call in tried if not is_plain(project, call)]
    is_counted = isinstance(loop.source, Call) and loop.source.name == "range"
    return bool(made) and (
        _counts_attempts(project, loop)
        or (is_counted and not all(functions(project, each.func) for each in made))
    )


def tested_attempts(loop: Loop, own: list[Node]) -> list[Call]:
    """The calls whose result, when it is true, ends the loop."""
    tests = [] if loop.target else operands(loop.source, "and") or [loop.source]
    wanted = [each for test in tests for each in _denied(test)]
    for branch in (each for each in own if isinstance(each, If)):
        denied = _denied(branch.test)
        good, bad = (branch.orelse, branch.body) if denied else (branch.body, branch.orelse)
        if not goes_round(turn_exits(loop, branch, good.statements)):
            if goes_round(turn_exits(loop, branch, bad.statements)):
                wanted += denied or operands(branch.test, "is not")[:1] or [branch.test]
    plain = (e for e in wanted if isinstance(e, Name | Attr | Call | Assign) or suspends(e))
    found = (each for test in plain for each in origins(test, 2) if isinstance(each, Call))
    # What a test is only given, as in `if is_ready(fetch())`, is polled.
    judges = (test for test in wanted if isinstance(test, Call))
    given = {each for test in judges for arg in test.args for each in origins(arg, 2)}
    return [each for each in found if loop.contains(each) and each not in given]


def _denied(test: Node) -> list[Expr]:
    return operands(test, "not") or operands(test, "is")[:1]


def absorbed_failures(project: Project, attempts: Iterable[Scope]) -> Failures:
    """The errors of their outbound calls that these functions answer with `False` or `None`."""
    failures = Failures(absorbed=True)
    for function in (each for each in attempts if each.holds("except")):
        tried = [each for each in function.calls if any(handlers_around(each))]
        sent = [
            each for each in Descent(project, tried, (), may_call_out) if outbound(project, each[0])
        ]
        calls = [chain[0][0] if chain else call for call, chain in sent]
        # A read that answers yes or no is a probe, and a loop around it is a poll.
        writes = any(effect_of(project, *each) for each in sent)
        for clause in dict.fromkeys(each for call in calls for each in handlers_around(call)):
            answers = [each.value for each in jumps(clause.walk(), "return")]
            denies = any(e.text == "False" for each in answers if each for e in each.walk())
            if any(each is None or is_none(each) for each in answers) or (denies and writes):
                failures.errors += error_types(project, clause.type)
                tests = [each.test for each in clause.walk() if isinstance(each, If)]
                failures.filters += tests
    return failures


def _is_attempt(project: Project, loop: Loop, statement: Try, failures: Failures) -> bool:
    if enclosing_clause(statement, loop):
        return False
    if failures.statuses:  # but not a `try` around reading the failed response
        tests = (e.test for e in statement.ancestors() if isinstance(e, If) and loop.contains(e))
        names = {call.name for call in calls_in(statement.body) if not is_incidental(call)}
        return not any(map(mentions_status, tests)) and bool(names - {"json", "loads"})
    return _success_leaves(project, loop, statement)


def _success_leaves(project: Project, loop: Loop, statement: Try) -> bool:
    """Whether the loop ends when the `try` body does not raise."""
    success = [*statement.body.statements, *statement.orelse.statements]
    ways = turn_exits(loop, statement, success)
    if not goes_round(ways):
        return ways != {"raise"}
    is_counted = loop.target or is_op(loop.source, "<", "<=", ">")
    if is_counted and _leaves_with_result(loop, statement):
        return True
    if sets_what_is_awaited(loop, success) or _asks_for_the_same_page(project, loop, statement):
        return True
    # It goes round on some good attempts too, as a poll and a loop that serves do.
    leaves = jumps((e for each in success for e in each.walk()), "return", "break")
    if not exits(success) & {"return", "break"} or _is_poll(statement):
        return False
    if loop.target:
        tests = (test for jump in leaves for test, _ in guards(jump, statement))
        later = (e for e in calls_in(statement.body) if e.start > leaves[-1].end)
        # An agent's steps go on to more work with an answer that is not the last.
        does_more = any(not is_incidental(e) and not is_pause(project, e) for e in later)
        is_judged = not does_more and any(_is_from(statement, each) for each in tests)
        return is_judged or _counts_attempts(project, loop)
    endings = (exits(clause.body.statements) for clause in statement.handlers)
    gives_up = any("raise" in each and goes_round(each) for each in endings)
    answers = any(each.value and _is_from(statement, each.value) for each in leaves)
    starts_anew = any(isinstance(e, Assign) and number(project, e.value) == 0 for e in success)
    return answers and (gives_up or (_counts_attempts(project, loop) and not starts_anew))


def _asks_for_the_same_page(project: Project, loop: Loop, statement: Try) -> bool:
    """Only a good answer moves the cursor on, and the answers end the loop."""
    sent = [e.node for e in outbound_calls(project, [*statement.body.walk()])]
    if loop.target or len(sent) != 1:
        return False
    later = (e for e in own_nodes(loop) if e.start > sent[0].end and not enclosing_clause(e, loop))
    moved = {dotted(each.targets[0]) for each in later if isinstance(each, Assign)}
    cursors = moved & {dotted(e) for arg in sent[0].args for e in origins(arg, 2)} - {""}
    tests = (t for jump in jumps(own_nodes(loop), "break") for t, _ in guards(jump, loop.body))
    is_paged = dotted(loop.source) in cursors or any(_is_from(statement, each) for each in tests)
    skips = any("continue" in exits(each.body.statements) for each in statement.handlers)
    return bool(cursors) and is_paged and skips


def _is_from(attempt: Try, value: Node) -> bool:
    calls = (each for each in origins(value, 3) if isinstance(each, Call))
    return any(attempt.body.contains(each) and not is_incidental(each) for each in calls)


def _counts_attempts(project: Project, loop: Loop) -> bool:
    return speaks_of(project, loop, "retry-word", "count-word")


def _leaves_with_result(loop: Loop, statement: Try) -> bool:
    """As in `reply = send()`, and after the `try`, `if reply is not None: break`."""
    stores = (each for each in statement.body.statements if isinstance(each, Assign))
    stored = {dotted(each.targets[0]) for each in stores} - {""}
    return any(
        isinstance(branch, If)
        and dotted(next(iter(operands(branch.test, "is not")), branch.test)) in stored
        and exits(branch.body.statements) <= {"break", "return"}
        for branch in following(statement, loop.body)
    )


def _is_poll(statement: Try) -> bool:
    """Whether the result is compared with a state."""
    tests = (node.test for node in statement.body.walk() if isinstance(node, If))
    tested = [each for test in tests if _is_from(statement, test) for each in test.walk()]
    return any(
        isinstance(getattr(each, "value", None), str)
        or last_word(each) in ("state", "done", "ready")
        for each in tested
    )
