"""Tests of an HTTP response's status, and the loops that go round on them."""

import re
from http import HTTPStatus

from deadline_lint.program.callees import functions
from deadline_lint.program.constants import literals, number
from deadline_lint.program.project import Project
from deadline_lint.program.roles import says
from deadline_lint.semantics.call_kinds import endings
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound_calls
from deadline_lint.syntax.flow import (
    enclosing_clause,
    exits,
    following,
    goes_round,
    handlers_around,
    origins,
    reaching,
    results,
    turn_exits,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Expr,
    If,
    Loop,
    Name,
    Node,
    Op,
    Stmt,
    dotted,
    is_op,
    jumps,
    last_word,
    operands,
)

# A failing status, or several, that the code does not spell out.
SOME_FAILURE = 0

_STATUS_WORDS = frozenset({"status_code", "status", "code", "getcode"})
_SUCCESS_WORDS = frozenset({"ok", "is_success"})
_FAILURE_WORDS = frozenset({"is_error", "is_server_error"})
_ORDERINGS = ("<", "<=", ">", ">=")


def retried_statuses(project: Project, loop: Loop, own: list[Node]) -> list[int]:
    """The statuses that send the loop round again, where a good response does not."""
    found = [] if loop.target else _statuses_in_test(project, loop)
    can_leave = bool(jumps(own, "return", "break"))
    for branch in own:
        if not isinstance(branch, If) or enclosing_clause(branch, loop):
            continue
        statuses = http_statuses(project, branch.test)
        if not statuses:
            continue
        tests_success = _tests_success(project, branch.test, statuses)
        good, bad = (branch.body, branch.orelse) if tests_success else (branch.orelse, branch.body)
        rest = [*bad.statements, *following(branch, loop.body)]
        if not goes_round(endings(project, rest)) or _raises_by_helper(loop, rest):
            continue
        success_leaves = can_leave and not goes_round(turn_exits(loop, branch, good.statements))
        success_leaves |= sets_what_is_awaited(loop, good.statements)
        # As in a paging loop that asks for the same page again.
        skips_progress = not tests_success and "continue" in exits(bad.statements)
        if success_leaves or (skips_progress and (can_leave or loop.target is None)):
            found += _only_named(project, loop, bad.statements) or _failing(statuses)
        elif loop.target and exits(good.statements) & {"return", "break"}:
            found.append(SOME_FAILURE)
    return found


def _only_named(project: Project, loop: Loop, failing: list[Stmt]) -> list[int]:
    """The statuses of an `elif` whose `else` gives up."""
    for branch in (each for each in failing[:1] if isinstance(each, If)):
        others = branch.orelse.statements
        if not goes_round(turn_exits(loop, branch, others)) or _raises_by_helper(loop, others):
            return failures_behind(project, branch.test, True)
    return []


def sets_what_is_awaited(loop: Loop, statements: list[Stmt]) -> bool:
    """Whether they set the flag or the result of a `while not done` or `while found is None`."""
    awaited = (each for node in loop.source.walk() for each in operands(node, "not", "is")[:1])
    stores = (node for each in statements for node in each.walk() if isinstance(node, Assign))
    stored = {dotted(target) for store in stores for target in store.targets} - {""}
    return loop.target is None and not stored.isdisjoint(map(dotted, awaited))


def _statuses_in_test(project: Project, loop: Loop) -> list[int]:
    """As in `while reply.status_code == 503`, where each turn gets a new reply."""
    is_renewed = any(isinstance(e, Call) and loop.body.contains(e) for e in origins(loop.source))
    return failures_behind(project, loop.source, True) if is_renewed else []


def failures_behind(project: Project, test: Expr, holds: bool) -> list[int]:
    """The statuses for which a test comes out as given, unless it does for a good response."""
    statuses = http_statuses(project, test)
    return (
        _failing(statuses) if statuses and _tests_success(project, test, statuses) != holds else []
    )


def _failing(statuses: list[int]) -> list[int]:
    return statuses if min(statuses) >= HTTPStatus.BAD_REQUEST else [SOME_FAILURE]


def _raises_by_helper(loop: Loop, rest: list[Stmt]) -> bool:
    """Whether the turn ends in a call such as `raise_for_status()`, which nothing catches."""
    for statement in rest:
        if isinstance(statement, Call) and statement.name.lstrip("_").startswith("raise"):
            return not any(map(loop.contains, handlers_around(statement)))
        if "continue" in exits([statement]):
            break
    return False


def mentions_status(test: Node) -> bool:
    return any(
        last_word(each) in _STATUS_WORDS | _SUCCESS_WORDS | _FAILURE_WORDS
        for each in origins(test, 2)
    )


def http_statuses(project: Project, test: Expr) -> list[int]:
    """The statuses that a test compares a response's with."""
    tests = (test, *(e for part in _alternatives(test) for e in _verdicts(project, part)))
    found = [s for each in tests for node in origins(each, 2) for s in _compared(project, node)]
    if found and says(project, test.text, "redirect-word"):
        return [status for status in found if status >= HTTPStatus.BAD_REQUEST]
    # Going round on "accepted" is polling, and on a redirect it is following one.
    if HTTPStatus.CREATED < max(found, default=0) < HTTPStatus.BAD_REQUEST:
        return []
    return [status for status in found if status != HTTPStatus.ACCEPTED]


def _alternatives(test: Expr) -> list[Expr]:
    return [e for part in operands(test, "and", "or", "not") for e in _alternatives(part)] or [test]


def _verdicts(project: Project, test: Expr) -> list[Expr]:
    """The comparisons by which a helper, as in `is_transient(reply)`, judges a status."""
    found = functions(project, test.func) if isinstance(test, Call) and test.args else []
    judges = (each.scope for each in found if each.scope.holds(*_STATUS_WORDS, *_SUCCESS_WORDS))
    given = (judge for judge in judges if not may_call_out(project, judge))
    return [
        e for judge in given for e in results(judge) if isinstance(e, Op) and mentions_status(e)
    ]


def _compared(project: Project, node: Node) -> list[int]:
    if isinstance(node, Attr) and node.attr in _SUCCESS_WORDS:
        return [HTTPStatus.OK]
    if isinstance(node, Attr) and node.attr in _FAILURE_WORDS:
        return [SOME_FAILURE] if any(outbound_calls(project, [*origins(node.value, 2)])) else []
    sides = operands(node, "==", "!=", "in", "not in", "case", *_ORDERINGS)
    if is_op(node, "case"):  # only the first case holds the subject
        cases = [e.test for e in node.ancestors() if isinstance(e, If) and is_op(e.test, "case")]
        sides = [*sides, *operands(cases[-1], "case")[:1]]
    spelled = {last_word(each) for side in sides for each in origins(side, 2)} & _STATUS_WORDS
    if not spelled:
        return []
    values = (each for side in sides for each in literals(project, side) or [side])
    known = [status for value in values if (status := _status(project, value))]
    if is_op(node, *_ORDERINGS):
        return [SOME_FAILURE if each >= HTTPStatus.BAD_REQUEST else each for each in known]
    # A job has a `status` too, so that word counts only beside a known HTTP status.
    return known or ([SOME_FAILURE] if "status_code" in spelled else [])


def _status(project: Project, node: Node) -> int | None:
    word = last_word(node)
    digits = re.match(r"HTTP_(\d\d\d)", word)
    value = HTTPStatus.__members__.get(word) or (int(digits[1]) if digits else None)
    value = value or (
        int(min(number(project, node) or 0, 1000)) if word not in _STATUS_WORDS else 0
    )
    return int(value) if 100 <= value < 600 else None


def _tests_success(project: Project, test: Expr, statuses: list[int], depth: int = 3) -> bool:
    """Whether the test is true for a good response."""
    if inner := operands(test, "not"):
        return not _tests_success(project, inner[0], statuses, depth)
    if parts := operands(test, "and", "or"):
        telling = next((each for each in parts if http_statuses(project, each)), parts[0])
        return _tests_success(project, telling, statuses, depth)
    values = [each.value for each in reaching(test)] if isinstance(test, Name) else []
    for value in (*values, *_verdicts(project, test)) if depth else ():
        if isinstance(value, Op):
            return _tests_success(project, value, statuses, depth - 1)
    if sides := operands(test, *_ORDERINGS):
        is_range_of_failures = (_status(project, sides[0]) or 0) >= HTTPStatus.BAD_REQUEST
        return is_op(test, "<", "<=") and not is_range_of_failures
    return all(200 <= each < 300 for each in statuses) != is_op(test, "!=", "not in")
