"""DL202 and DL203 for a hand-written loop: it gives up early, in the way that it already does."""

from deadline_lint.facts.flow import dominates, exits, following, guards, is_endless, loops_around
from deadline_lint.facts.nodes import (
    Assign,
    Call,
    Handler,
    If,
    Jump,
    Loop,
    Name,
    Node,
    Stmt,
    Suite,
    Try,
    is_op,
    last_word,
    words,
)
from deadline_lint.fixes.draft import Draft
from deadline_lint.fixes.edits import Declined
from deadline_lint.fixes.layout import (
    has_own_lines,
    indent_at,
    indent_step,
    insert_after,
    insert_before,
    statement_of,
)
from deadline_lint.fixes.naming import free_variable
from deadline_lint.fixes.safety import protect
from deadline_lint.fixes.writes import may_write
from deadline_lint.model.call_kinds import is_logging
from deadline_lint.model.retry import Retry
from deadline_lint.project.resolver import has_role

_PURE_CALLS = frozenset({"min", "max", "float", "int", "pow", "abs", "round", "len"})
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LONGEST_GIVING_UP = 4


def bound_loop(draft: Draft, retry: Retry) -> None:
    loop = retry.node
    assert isinstance(loop, Loop)
    for pause in retry.pauses:
        assert isinstance(pause, Call)
        _before_pause(draft, loop, pause)
    if not retry.pauses:
        _before_next_turn(draft, loop)
    writes = any(may_write(draft.project, each) for each in retry.nodes if isinstance(each, Call))
    protect(draft, loop, writes)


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
    insert_before(draft, statement, *lines, *_stop(draft, loop, statement, length))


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
    step = indent_step(loop.scope.module)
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


def _clause_of(node: Node) -> Handler | None:
    return next((outer for outer in node.ancestors() if isinstance(outer, Handler)), None)


def _is_counted(test: Node, loop: Loop) -> bool:
    counters = _counters(loop)
    compared = any(is_op(each, *_COMPARISONS, "not") for each in test.walk())
    return bool(words(test) & counters) and (compared or isinstance(test, Name))


def _last_attempts_ending(loop: Loop, place: Node) -> list[str] | None:
    """What the loop does on its last attempt, where a test of its counter decides that."""
    for branch in loop.body.walk():
        if not isinstance(branch, If) or not _is_counted(branch.test, loop):
            continue
        if branch.contains(place):
            other = branch.orelse if branch.body.contains(place) else branch.body
            statements = _until_exit([*other.statements, *following(branch, loop.body)])
        elif dominates(branch, place) or branch is place or branch.parent is place.parent:
            statements = _until_exit(branch.body.statements)
        else:
            continue
        if statements and _clause_of(statements[-1]) is _clause_of(place):
            return _copied(statements)
        if statements:
            raise Declined("it gives up in another clause than the one that sleeps")
    return None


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
    if is_endless(loop) or getattr(loop.source, "name", "") in ("count", "cycle"):
        return ["raise"] if _clause_of(place) and loop.contains(_clause_of(place) or loop) else None
    if loop.orelse.statements:
        ending = _copied(loop.orelse.statements)
        return ending + ["break"] * ("next" in exits(loop.orelse.statements))
    later = (each for statement in following(loop) for each in statement.walk())
    if any(isinstance(each, If) and words(each.test) & _counters(loop) for each in later):
        return None  # leaving early would pass for success
    if loop.target is None and not words(loop.source) & _counters(loop):
        return ["raise"] if _clause_of(place) else None
    return ["break"] if isinstance(place.parent, Suite) else None
