"""Attempts that catch their own errors, and report them beside their result."""

from collections.abc import Iterator

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.values import Given
from deadline_lint.semantics.caught_errors import error_types
from deadline_lint.semantics.retries.failure_kinds import LOCAL_ERROR
from deadline_lint.semantics.retries.retry import Failures
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out
from deadline_lint.syntax.flow import (
    enclosing_clause,
    exits,
    goes_round,
    guards,
    handlers_around,
    reaching,
    turn_exits,
)
from deadline_lint.syntax.nodes import (
    Call,
    Const,
    Handler,
    If,
    Jump,
    Loop,
    Name,
    Node,
    dotted,
    jumps,
    operands,
    words,
)
from deadline_lint.syntax.scopes import Scope


def reported_failures(project: Project, loop: Loop, own: list[Node]) -> Failures:
    """The errors behind `reply, error = attempt()`, where the loop goes round on `error`."""
    failures = Failures(absorbed=True)
    for flag, helper, place, again in _flags(project, loop, own):
        answers = jumps(helper.nodes, "return")
        if not all(_is_a_result(e, place, again) for e in answers if not enclosing_clause(e)):
            continue
        for answer in answers:
            clause, marks = enclosing_clause(answer), operands(answer.value, "tuple")[place:]
            if clause and marks and _truth(marks[0], clause) is again:
                if _guards_a_call_out(project, helper, clause):
                    caught = error_types(project, clause.type)
                    failures.errors += (name for name in caught if not LOCAL_ERROR.match(name))
                    failures.filters += _picking(loop, own, flag, clause)
                    failures.filters += (test for test, _ in guards(answer, clause))
    return failures


def _flags(
    project: Project, loop: Loop, own: list[Node]
) -> Iterator[tuple[Name, Scope, int, bool]]:
    """Each tested part of a helper's result: its place, and the truth that sends the loop round."""
    for branch in (each for each in own if isinstance(each, If)):
        denied = operands(branch.test, "not") or operands(branch.test, "is")[:1]
        flag = (denied or operands(branch.test, "is not") or [branch.test])[0]
        suites = (branch.body, branch.orelse)
        body, orelse = (goes_round(turn_exits(loop, branch, each.statements)) for each in suites)
        if body == orelse or not isinstance(flag, Name):
            continue
        for binding in reaching(flag):
            call = next(iter(operands(binding.value, "await")), binding.value)
            if isinstance(call, Call) and loop.contains(call) and len(binding.unpacked) == 1:
                helpers = (
                    e.scope for e in functions(project, call.func) if e.scope.holds("except")
                )
                yield from ((flag, e, binding.unpacked[0], body != bool(denied)) for e in helpers)


def _is_a_result(answer: Jump, place: int, again: bool) -> bool:
    """It brings something, and ends the loop. A probe brings nothing, and a poll may go round."""
    parts = operands(answer.value, "tuple")
    ends = any(isinstance(e, Const) and bool(e.value) != again for e in parts[place : place + 1])
    return ends and not all(isinstance(each, Const) for each in parts)


def _truth(mark: Node, clause: Handler) -> bool | None:
    if isinstance(mark, Const):
        return bool(mark.value)
    return True if clause.name and dotted(clause.name) in words(mark) else None


def _guards_a_call_out(project: Project, helper: Scope, clause: Handler) -> bool:
    tried = (call.func for call in helper.calls if clause in handlers_around(call))
    values = (each for func in tried for each in evaluate(project, func))
    is_given = any(isinstance(each, Given) and not each.suffix for each in values)
    return is_given or may_call_out(project, helper)


def _picking(loop: Loop, own: list[Node], flag: Name, clause: Handler) -> Iterator[Node]:
    """What gives up on some errors: an earlier clause that raises, or a look at the error."""
    for other in getattr(clause.parent, "handlers", ()):
        if other.start < clause.start and other.type and exits(other.body.statements) == {"raise"}:
            yield other.type
    for jump in jumps(own, "raise", "return", "break"):
        tests = (test for test, _ in guards(jump, loop.body) if not test.contains(flag))
        yield from (test for test in tests if flag.id in words(test))
