"""What ends a hand-written retry loop: a count, a clock, or nothing."""

from collections.abc import Iterator
from typing import TypeGuard

from deadline_lint.program.callees import functions
from deadline_lint.program.constants import literals, number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions, evaluate
from deadline_lint.program.roles import calls_with_role, says
from deadline_lint.program.values import Given
from deadline_lint.semantics.call_kinds import can_raise, is_logging, is_pause, never_returns
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.retries.statuses import mentions_status
from deadline_lint.semantics.timeouts.deadline_contexts import (
    is_interrupted,
    minds_time,
    time_scope,
)
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound
from deadline_lint.syntax.flow import (
    enclosing_clause,
    exclusive,
    exits,
    following,
    goes_round,
    guards,
    handlers_around,
    origins,
    own_nodes,
    turn_exits,
)
from deadline_lint.syntax.nodes import (
    Arg,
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
    Op,
    Try,
    calls_in,
    dotted,
    is_on_self,
    is_op,
    jumps,
    last_word,
    operands,
    receiver_of,
    words,
)

_RAISES_WHEN_USED_UP = frozenset({"next", "increment", "pop"})
_MOST_ATTEMPTS = 10**9


def read_bounds(project: Project, retry: Retry, loop: Loop, attempts: list[Call]) -> None:
    """`attempts` are the calls whose success the loop tests, which is no limit."""
    own = own_nodes(loop)
    checks = [*_time_checks(project, loop), *_summed_pauses(project, retry, loop, own)]
    retry.timed = bool(checks) and all(_pause_fits(project, each, checks) for each in retry.pauses)
    sources = [each for each in origins(loop.source, 2) if isinstance(each, Call)]
    is_endless = calls_with_role(project, sources, "endless")
    if loop.target and (not is_endless or any(each.name == "range" for each in sources)):
        retry.attempts = turns_over(project, loop.source)
        return
    counters = _counters(loop)
    limits = [
        node
        for test in stop_tests(project, loop, own)
        for node in origins(test, 2)
        if _counts(project, node, counters)
    ]
    retry.attempts = next(filter(None, (_attempts(project, loop, each) for each in limits)), None)
    retry.bounded = (
        (bool(limits) and not _has_uncounted_way_round(project, loop, own, limits))
        or bool(checks)
        or any(_may_give_up(project, node, counters) for node in own if isinstance(node, Call))
        or _can_be_stopped(project, loop, attempts)
        or is_interrupted(project, loop)
    )


def _has_uncounted_way_round(
    project: Project, loop: Loop, own: list[Node], limits: list[Node]
) -> bool:
    """Whether the counters move on some failures, and another goes round for free."""
    counted = {dotted(each) for each in limits}
    steps = [e for e in own if isinstance(e, Assign) and dotted(e.targets[0]) in counted]
    clauses = {enclosing_clause(each, loop) for each in steps}
    if "" in counted or not steps or loop.target:
        return False
    if any(_is_free(project, loop, each, steps) for each in own if isinstance(each, If)):
        return True
    if None in clauses:
        return False
    statements = {each.parent for each in clauses if each}
    return any(
        clause not in clauses
        and goes_round(turn_exits(loop, statement, clause.body.statements))
        and any(is_pause(project, call) for call in calls_in(clause))
        and not any(map(is_step, clause.walk()))
        for statement in statements
        if isinstance(statement, Try)
        for clause in statement.handlers
    )


def _is_free(project: Project, loop: Loop, branch: If, steps: list[Assign]) -> bool:
    """It pauses and goes round on a status alone, and no count moves in that turn."""
    body = branch.body
    if not all(map(mentions_status, operands(branch.test, "and") or [branch.test])):
        return False
    ways = exits(body.statements)
    after: list[Node] = [*following(branch, loop.body)] if ways == {"next"} else []
    after += (each.finalbody for each in branch.ancestors() if isinstance(each, Try))
    return (
        ways in ({"continue"}, {"next"})
        and goes_round(turn_exits(loop, branch, body.statements))
        and any(is_pause(project, call) for call in calls_in(body))
        and not any(sets_flag(each) or is_step(each) for each in body.walk())
        and not any(each.start < body.end and not exclusive(each, body) for each in steps)
        and not any(part.contains(each) for part in after for each in steps)
    )


def _is_frozen(loop: Loop, test: Node) -> bool:
    """A comparison of local variables that were all set before the loop."""
    sides = operands(test, "<", "<=", ">", ">=")
    names = [each for each in sides if isinstance(each, Name)]
    stores = (each.node for name in names for each in name.scope.bindings(name.id))
    return (
        bool(names)
        and all(isinstance(each, Name | Const) for each in sides)
        and not any(loop.contains(each) or each.scope is not loop.scope for each in stores)
    )


def _time_checks(project: Project, loop: Loop) -> list[Node]:
    logged = {node for call in calls_in(loop) if is_logging(call) for node in call.walk()}
    checks = (node for node in loop.walk() if node not in logged and _checks_time(project, node))
    return [each for each in checks if not _is_frozen(loop, each)]


def _summed_pauses(project: Project, retry: Retry, loop: Loop, own: list[Node]) -> Iterator[Node]:
    """The stop tests of a variable that moves by the length of the pause. One is only a count."""
    lengths = {e.text for pause in retry.pauses for e in getattr(pause, "positional", ())} - {"1"}
    steps = (node for node in own if isinstance(node, Assign) and node.op in ("+=", "-="))
    sums = {last_word(e.targets[0]) for e in steps if e.value and e.value.text in lengths}
    return (test for test in stop_tests(project, loop, own) if words(test) & sums)


def _checks_time(project: Project, node: Node) -> bool:
    if isinstance(node, Arg):  # whatever is handed the deadline can be expected to keep it
        return says(project, last_word(node.value), "deadline-word")
    compared = (e for side in operands(node, "<", "<=", ">", ">=") for e in origins(side, 2))
    clocks = project.catalog.role("clock-name")  # such as another library's, which no pack has
    if any(isinstance(each, Call) and each.name in clocks for each in compared):
        return not says(project, node.text, "retry-after-word")
    scope = time_scope(project, node) if isinstance(node, Call) else None
    return bool(scope and scope.spec.absolute) or (
        isinstance(node, Call | Op) and minds_time(project, node)
    )


def _pause_fits(project: Project, pause: Node, checks: list[Node]) -> bool:
    """A check on each turn will do, unless it only sets a timeout or the server sets the pause."""
    length = list(origins(pause))
    if any(check in length for check in checks) or any(
        minds_time(project, each) for each in length if isinstance(each, Call)
    ):
        return True
    calls = (e for check in checks for e in check.ancestors() if isinstance(e, Call))
    sent = [each for each in calls if outbound(project, each)]
    own = [check for check in checks if not any(call.contains(check) for call in sent)]
    texts = (each.text for each in length if isinstance(each, Const))
    is_capped = any(isinstance(each, Call) and each.name == "min" for each in length)
    if is_capped or not any(says(project, each, "retry-after-word") for each in texts):
        return bool(own)
    given = words(pause) - words(getattr(pause, "func", pause))
    return any(words(each) & given for each in own)


def _counters(loop: Loop) -> set[str]:
    """The variables that move on a failed attempt: counters, delays, and flags as `refreshed`."""
    moves = (
        each
        for each in loop.walk()
        if (sets_flag(each) and (enclosing_clause(each, loop) or _is_latch(loop, each)))
        or (_builds_on_itself(each) and _runs_on_failure(loop, each))
    )
    # What is fetched before each attempt, such as the next server, can run out.
    tried = next((e.start for e in loop.body.statements if isinstance(e, Try)), 0)
    picks = (
        e
        for e in loop.body.statements
        if e.end <= tried and isinstance(getattr(e, "value", None), Call)
    )
    found = {dotted(each.targets[0]) for each in (*moves, *picks) if isinstance(each, Assign)}
    return found | (words(loop.target) if loop.target else set())


def _is_latch(loop: Loop, store: Assign) -> bool:
    """It is set behind a test of itself, on the only way round."""
    ways = [e for e in loop.walk() if isinstance(e, Handler) or jumps([e], "continue")]
    tests = (test for test, _ in guards(store, loop.body))
    return len(ways) < 2 and any(last_word(store.targets[0]) in words(each) for each in tests)


def _builds_on_itself(node: Node) -> TypeGuard[Assign]:
    if not (isinstance(node, Assign) and node.value):
        return False
    name = dotted(node.targets[0])
    return node.op not in ("=", ":=") or bool(name and name in map(dotted, node.value.walk()))


def sets_flag(node: Node) -> TypeGuard[Assign]:
    return isinstance(node, Assign) and isinstance(getattr(node.value, "value", None), bool)


def is_step(node: Node) -> bool:
    if not isinstance(node, Assign):
        return False
    own = dotted(node.targets[0]) in map(dotted, operands(node.value, "+", "-", "*"))
    return own or node.op in ("+=", "-=", "*=")


def _runs_on_failure(loop: Loop, step: Assign) -> bool:
    """A step counts for nothing if failures skip it, or if each turn resets its variable."""
    for each in loop.body.statements:
        if isinstance(each, Assign) and each.op == "=" and isinstance(each.value, Const):
            if dotted(each.targets[0]) == dotted(step.targets[0]):
                return False
        if isinstance(each, Try) and each.handlers and each.end <= step.start:
            ways = {way for clause in each.handlers for way in exits(clause.body.statements)}
            if ways == {"continue"}:
                return False
    tried = next((each.parent for each in handlers_around(step) if loop.contains(each)), None)
    is_first = tried is not None and all(each.start > step.start for each in calls_in(tried))
    return is_first or goes_round(turn_exits(loop, step))


def stop_tests(project: Project, loop: Loop, own: list[Node]) -> Iterator[Expr]:
    if loop.target is None:
        yield loop.source
    ending = (each for each in own if never_returns(project, each))
    for jump in (*jumps(own, "raise", "break", "return"), *ending):
        yield from (test for test, _ in guards(jump, loop.body))
    yield from (test for node in own for test in operands(node, "assert")[:1])


def _counts(project: Project, node: Node, counters: set[str]) -> bool:
    if isinstance(node, Call):
        is_named = node.name in ("len", "next") or says(project, node.name, "count-word")
        return is_named or _keeps_count(project, node) or _is_unknown_policy(project, node)
    is_switch = isinstance(node, Attr) and says(project, node.attr, "stop-word")
    return is_switch or dotted(node) in counters


def _keeps_count(project: Project, call: Call) -> bool:
    """A method of a policy object, which counts the attempts or watches the time by itself."""
    methods = (each.scope for each in functions(project, call.func) if each.scope.owner)
    return any(
        (isinstance(node, Assign) and is_step(node) and is_on_self(node.targets[0]))
        or (isinstance(node, Call | Op) and minds_time(project, node))
        for method in methods
        if not may_call_out(project, method)
        for node in method.nodes
    )


def _is_unknown_policy(project: Project, call: Call) -> bool:
    """An object that is asked after a failure, and whose class is not known."""
    clause, asked = enclosing_clause(call), receiver_of(call)
    if clause is None or not dotted(asked) or functions(project, call.func):
        return False
    is_failure = clause.name and last_word(clause.name) in words(call.func)
    return not is_failure and all(isinstance(e, Given) for e in evaluate(project, call.func))


def _may_give_up(project: Project, call: Call, counters: set[str]) -> bool:
    is_told_count = any(dotted(arg.value) in counters for arg in call.args)
    return call.name in _RAISES_WHEN_USED_UP or (
        can_raise(project, call) and (is_told_count or _keeps_count(project, call))
    )


def _can_be_stopped(project: Project, loop: Loop, attempts: list[Call]) -> bool:
    """Whether a `while` test is of something that other code, or a failure, can change."""
    if loop.target is not None:
        return False
    stores = (
        node for node in loop.walk() if isinstance(node, Assign) and enclosing_clause(node, loop)
    )
    set_on_failure = {
        last_word(target) for store in stores if not is_step(store) for target in store.targets
    }
    tested = list(loop.source.walk())
    setters = (
        each.node for node in tested for each in definitions(project, node) if each.kind == "update"
    )
    outcomes = {each for call in attempts for each in call.walk()}
    parts = (e for e in operands(loop.source, "and") or [loop.source] if not mentions_status(e))
    state = (node for part in parts for node in part.walk() if isinstance(node, Attr | Call))
    outcomes.update(each for test in tested if _is_a_count(project, test) for each in test.walk())
    is_shared = not outcomes.issuperset(state) or any(
        each.scope is not loop.scope for each in setters
    )
    return is_shared or bool(set_on_failure & words(loop.source))


def _is_a_count(project: Project, test: Node) -> bool:
    """As in `tries < self.most`, where `tries` is a local that starts at a literal."""
    sides = operands(test, "<", "<=")
    if not (len(sides) == 2 and isinstance(count := sides[0], Name) and dotted(sides[1])):
        return False
    starts = [each for each in definitions(project, count) if each.kind != "update"]
    return bool(starts) and all(
        isinstance(each.value, Const) and each.node.scope is test.scope for each in starts
    )


def turns_over(project: Project, source: Expr) -> int | None:
    if not (isinstance(source, Call) and source.name == "range" and source.positional):
        return len(literals(project, source)) or None
    *start, stop = (number(project, each) for each in source.positional[:2])
    first = start[0] if start else 0
    return None if first is None or stop is None else int(min(abs(stop - first), _MOST_ATTEMPTS))


def _attempts(project: Project, loop: Loop, counter: Node) -> int | None:
    """The attempts allowed by a test such as `tries < 3`, for a counter that moves by one."""
    test = counter.parent
    sides = operands(test, "<", "<=", ">", ">=", "==")
    starts = [each for each in definitions(project, counter) if not loop.contains(each.node)]
    if len(sides) != 2 or sides[0] is not counter or len(starts) != 1:
        return None
    first, limit = number(project, starts[0].value), number(project, sides[1])
    if first is None or limit is None or not abs(limit - first) < _MOST_ATTEMPTS:
        return None
    steps = (node for node in loop.walk() if isinstance(node, Assign) and is_step(node))
    stepped_first = loop.source.contains(counter) or any(
        dotted(step.targets[0]) == dotted(counter) and step.end <= counter.start for step in steps
    )
    allows_limit = is_op(test, "<=", ">") if limit >= first else is_op(test, ">=", "<")
    return int(abs(limit - first)) + allows_limit + (not stepped_first)
