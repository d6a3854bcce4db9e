"""Tests of an HTTP response's status, and the loops that go round on them."""

import re
from http import HTTPStatus

from deadline_lint.program.constants import literals, number
from deadline_lint.program.project import Project
from deadline_lint.syntax.flow import (
    enclosing_clause,
    exits,
    following,
    goes_round,
    handlers_around,
    origins,
    reaching,
    turn_exits,
)
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Expr,
    If,
    Loop,
    Name,
    Node,
    Op,
    Stmt,
    is_op,
    jumps,
    last_word,
    operands,
)

# A failing status, or several, that the code does not spell out.
SOME_FAILURE = 0

_STATUS_WORDS = frozenset({"status_code", "status", "code"})
_SUCCESS_WORDS = frozenset({"ok", "is_success"})
_ORDERINGS = ("<", "<=", ">", ">=")


def retried_statuses(project: Project, loop: Loop, own: list[Node]) -> list[int]:
    """The statuses that send the loop round again, where a good response does not."""
    found: list[int] = []
    can_leave = bool(jumps(own, "return", "break"))
    for branch in own:
        if not isinstance(branch, If) or enclosing_clause(branch, loop):
            continue
        statuses = http_statuses(project, branch.test)
        if not statuses:
            continue
        tests_success = _tests_success(branch.test, statuses)
        good, bad = (branch.body, branch.orelse) if tests_success else (branch.orelse, branch.body)
        rest = [*bad.statements, *following(branch, loop.body)]
        if not goes_round(exits(rest)) or _raises_by_helper(project, loop, rest):
            continue
        success_leaves = can_leave and not goes_round(turn_exits(loop, branch, good.statements))
        # As in a paging loop that asks for the same page again.
        skips_progress = not tests_success and "continue" in exits(bad.statements)
        if success_leaves or (skips_progress and (can_leave or loop.target is None)):
            found += statuses if min(statuses) >= HTTPStatus.BAD_REQUEST else [SOME_FAILURE]
        elif loop.target and exits(good.statements) & {"return", "break"}:
            found.append(SOME_FAILURE)
    return found


def _raises_by_helper(project: Project, loop: Loop, rest: list[Stmt]) -> bool:
    """Whether the turn ends in a call such as `raise_for_status()`, which nothing catches."""
    for statement in rest:
        if isinstance(statement, Call) and statement.name.lstrip("_").startswith("raise"):
            return not any(map(loop.contains, handlers_around(statement)))
        if "continue" in exits([statement]):
            break
    return False


def mentions_status(test: Node) -> bool:
    return any(last_word(each) in _STATUS_WORDS | _SUCCESS_WORDS for each in origins(test, 2))


def http_statuses(project: Project, test: Expr) -> list[int]:
    """The statuses that a test compares a response's with."""
    found = [status for node in origins(test, 2) for status in _compared(project, node)]
    # Going round on "accepted" is polling, and on a redirect it is following one.
    if HTTPStatus.CREATED < max(found, default=0) < HTTPStatus.BAD_REQUEST:
        return []
    return [status for status in found if status != HTTPStatus.ACCEPTED]


def _compared(project: Project, node: Node) -> list[int]:
    if isinstance(node, Attr) and node.attr in _SUCCESS_WORDS:
        return [HTTPStatus.OK]
    sides = operands(node, "==", "!=", "in", "not in", *_ORDERINGS)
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


def _tests_success(test: Expr, statuses: list[int]) -> bool:
    """Whether the test is true for a good response."""
    if inner := operands(test, "not"):
        return not _tests_success(inner[0], statuses)
    if parts := operands(test, "and", "or"):
        return _tests_success(next(filter(mentions_status, parts), parts[0]), statuses)
    for binding in reaching(test) if isinstance(test, Name) else ():
        if isinstance(binding.value, Op) and binding.value.end < test.start:
            return _tests_success(binding.value, statuses)
    if is_op(test, *_ORDERINGS):
        return is_op(test, "<", "<=")
    return all(200 <= each < 300 for each in statuses) != is_op(test, "!=", "not in")
