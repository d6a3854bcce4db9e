"""DL202 and DL203 for a hand-written loop: it gives up early, in the way that it already does."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import (
    has_own_lines,
    indent_at,
    indent_step,
    insert_after,
    insert_before,
    statement_of,
)
from deadline_lint.fixes.editing.naming import free_variable
from deadline_lint.fixes.safety.protection import protect
from deadline_lint.program.roles import calls_role, has_role
from deadline_lint.semantics.call_kinds import is_logging
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.syntax.flow import (
    dominates,
    enclosing_clause,
    exits,
    following,
    guards,
    loops_around,
    reaching,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Handler,
    If,
    Jump,
    Loop,
    Name,
    Node,
    Op,
    Stmt,
    Try,
    is_op,
    last_word,
    operands,
    words,
)

_PURE_CALLS = frozenset({"min", "max", "float", "int", "pow", "abs", "round", "len"})
_LONGEST_GIVING_UP = 4


def bound_loop(draft: Draft, retry: Retry) -> None:
    loop = retry.node
    assert isinstance(loop, Loop)
    for pause in retry.pauses:
        assert isinstance(pause, Call)
        _before_pause(draft, loop, pause)
    if not retry.pauses:
        _before_next_turn(draft, loop)
    protect(draft, loop)
    if any(calls_role(draft.project, each, "reraise") for each in loop.walk()):
        draft.unsafe("if it gave up early, its fallback would outlive the request")


def _before_pause(draft: Draft, loop: Loop, pause: Call) -> None:
    statement = statement_of(pause)
    if statement is not pause and not (is_op(statement, "await") and pause.parent is statement):
        raise Declined("its sleep is part of a larger statement")
    if not _follows_a_failure(loop, statement):
        raise Declined("it sleeps before its first attempt")
    lines, length = [], ""
    if has_role(draft.project, pause.func, "sleep") and pause.args and not pause.args[0].star:
        value = pause.args[0].value
        length = value.text
        calls = [each for each in value.walk() if isinstance(each, Call | Assign)]
        if "\n" in length:
            raise Declined("the length of its sleep takes several lines")
        if any(getattr(each, "name", "") not in _PURE_CALLS for each in calls):
            length = free_variable(loop, "pause", "delay")  # such as jitter, to be drawn only once
            lines.append(f"{length} = {value.text}")
            draft.replace(value, length)
        elif _extend_tests(draft, loop, statement, value):
            return
    insert_before(draft, statement, *lines, *_stop(draft, loop, statement, length))


def _extend_tests(draft: Draft, loop: Loop, statement: Node, pause: Node) -> bool:
    """Where it gives up inside `except` and sleeps after that, the test there decides both."""
    if enclosing_clause(statement) is not None:
        return False
    own = [each for each in loop.body.walk() if each.end <= statement.start]
    clauses = [
        each for each in own if isinstance(each, Handler) and "next" in exits(each.body.statements)
    ]
    tests = [
        next((each for each in clause.body.statements if _gives_up(each, loop)), None)
        for clause in clauses
    ]
    branches = [each for each in tests if isinstance(each, If)]
    attempt = clauses[0].parent if clauses else None
    if not isinstance(attempt, Try) or len(branches) < len(clauses):
        return False
    succeeded = [*attempt.body.statements, *attempt.orelse.statements]
    bindings = (each for name in words(pause) for each in pause.scope.bindings(name))
    if "next" in exits(succeeded) or any(
        attempt.start < each.at <= statement.start for each in bindings
    ):
        return False
    for test in (branch.test for branch in branches):
        draft.wrap(test, "", f" or not {draft.runtime(test, 'may_retry')}({pause.text})")
    return True


def _follows_a_failure(loop: Loop, statement: Node) -> bool:
    tries = [each for each in loop.body.walk() if isinstance(each, Try | Assign)]
    attempted = any(
        each.start < statement.start and any(isinstance(part, Call) for part in each.walk())
        for each in tries
    )
    return attempted or any(words(test) & _counters(loop) for test, _ in guards(statement, loop))


def _before_next_turn(draft: Draft, loop: Loop) -> None:
    own = [each for each in loop.body.walk() if loops_around(each)[:1] == [loop]]
    ends = [each for each in own if isinstance(each, Jump) and each.kind == "continue"]
    clauses = [
        each.body
        for each in own
        if isinstance(each, Handler) and "next" in exits(each.body.statements)
    ]
    bodies = clauses or [loop.body] * ("next" in exits(loop.body.statements))
    for jump in ends:
        insert_before(draft, jump, *_stop(draft, loop, jump, ""))
    for last in (body.statements[-1] for body in bodies):
        lines = _stop(draft, loop, last, "")
        if isinstance(last, Jump) and has_own_lines(last):  # a `pass` is no longer needed
            draft.replace(last, f"\n{indent_at(last.scope.module, last.start)}".join(lines))
        else:
            insert_after(draft, last, *lines)


def _stop(draft: Draft, loop: Loop, place: Node, pause: str) -> list[str]:
    """The lines that end the retry at `place` unless the pause and another attempt fit."""
    ending = _last_attempts_ending(loop, place) or _exhaustion(draft, loop, place)
    if ending is None:
        draft.unsafe("the loop would end with `DeadlineExceeded`, not as it does now")
        return [f"{draft.runtime(place, 'check')}({pause and f'need={pause}'})"]
    step = indent_step(loop)
    test = f"if not {draft.runtime(place, 'may_retry')}({pause}):"
    return [test, *(step + line for line in ending)]


def _counters(loop: Loop) -> set[str]:
    advanced = (
        last_word(each.targets[0])
        for each in loop.body.walk()
        if isinstance(each, Assign)
        and (each.op != "=" or (each.value and last_word(each.targets[0]) in words(each.value)))
    )
    return {*advanced, *(words(loop.target) if loop.target else ())} - {""}


def _is_counted(test: Node, loop: Loop) -> bool:
    """Whether it asks how many attempts there have been, itself or through a flag or a helper."""
    flags = [each for each in test.walk() if isinstance(each, Name)]
    values = (binding.value for each in flags for binding in reaching(each) if binding.value)
    derived = [each for each in values if loop.contains(each) and isinstance(each, Op | Name)]
    return any(
        words(each) & _counters(loop) for each in (test, *derived) if not is_op(each, "await")
    )


def _gives_up(statement: Node, loop: Loop) -> bool:
    """Whether it is an `if` that always ends the loop on the last attempt."""
    if not isinstance(statement, If) or is_op(statement.test, "and", "if"):
        return False
    compared = operands(statement.test, "==", ">", "!=")
    is_about_first = loop.target is not None and any(each.text == "0" for each in compared)
    leaves = bool(_until_exit(statement.body.statements))
    return leaves and not is_about_first and _is_counted(statement.test, loop)


def _counted_branches(loop: Loop) -> list[If]:
    found = (each for each in loop.body.walk() if isinstance(each, If))
    return [each for each in found if _is_counted(each.test, loop)]


def _last_attempts_ending(loop: Loop, place: Node) -> list[str] | None:
    """What the loop does on its last attempt, where a test of its counter decides that."""
    for branch in _counted_branches(loop):
        if branch.contains(place) and branch is not place:
            other = branch.orelse if branch.body.contains(place) else branch.body
            statements = _until_exit([*other.statements, *following(branch, loop.body)])
        elif (dominates(branch, place) or branch is place) and _gives_up(branch, loop):
            statements = _until_exit(branch.body.statements)
        else:
            continue
        if statements and enclosing_clause(statements[-1]) is enclosing_clause(place):
            return _copied(statements)
    return None


def _gives_up_inside(loop: Loop) -> bool:
    """If so, the code after the loop is not what follows the last failure."""
    return any(
        exits(suite.statements) != {"next"}
        for branch in _counted_branches(loop)
        for suite in (branch.body, branch.orelse)
    )


def _until_exit(statements: list[Stmt]) -> list[Stmt]:
    for index, statement in enumerate(statements):
        if "next" not in (ways := exits([statement])):
            return [] if "continue" in ways else statements[: index + 1]
    return []


def _copied(statements: list[Stmt]) -> list[str]:
    """The same ending, less messages that say that the attempts have run out."""
    kept = [each for each in statements if not is_logging(each)]
    module, lines = statements[0].scope.module, []
    for statement in kept:
        indent = indent_at(module, statement.start)
        lines += [line.removeprefix(indent) for line in statement.text.split("\n")]
    if len(lines) > _LONGEST_GIVING_UP or any('"""' in each or "'''" in each for each in lines):
        raise Declined("its way of giving up is too long to repeat")
    return lines


def _exhaustion(draft: Draft, loop: Loop, place: Node) -> list[str] | None:
    """What the loop does when it runs out of turns."""
    if _gives_up_inside(loop):
        return None
    clause = enclosing_clause(place)
    again = ["raise"] if clause and loop.contains(clause) else None
    is_counting = loop.target is not None or bool(words(loop.source) & _counters(loop))
    if not is_counting or getattr(loop.source, "name", "") in ("count", "cycle"):
        return again
    if loop.orelse.statements:
        ending = _copied(loop.orelse.statements)
        return ending + ["break"] * ("next" in exits(loop.orelse.statements))
    later = (each for statement in following(loop) for each in statement.walk())
    if any(isinstance(each, If) and words(each.test) & _counters(loop) for each in later):
        return None  # leaving early would pass for success
    return ["break"]
