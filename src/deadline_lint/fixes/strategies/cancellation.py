"""DL401: a cancellation is raised again."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Rank
from deadline_lint.fixes.editing.layout import (
    above_comments,
    binds_loosely,
    dedent,
    has_own_lines,
    indent_at,
    insert_after,
    line_start,
    remove_header,
    remove_item,
)
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.callees import functions
from deadline_lint.program.roles import calls_role, entry_for
from deadline_lint.semantics.caught_errors import EVERYTHING, error_types
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import exits, results
from deadline_lint.syntax.nodes import Call, Handler, Jump, Node, Try, With, is_op, operands

_RISK = "code that now runs after a cancellation would no longer run"


def _is_cancellation(draft: Draft, node: Node | None) -> bool:
    names = error_types(draft.project, node)
    return all(name in draft.project.catalog.role("cancellation") for name in names)


def _is_everything(draft: Draft, node: Node | None) -> bool:
    return EVERYTHING in error_types(draft.project, node)


def _drop_from(draft: Draft, listed: list[Node]) -> None:
    """Narrows `BaseException` to `Exception`, or takes the cancellation out of the list."""
    found = [each for each in listed if _is_cancellation(draft, each)]
    if len(found) != 1:
        raise Declined("the classes that it catches are listed elsewhere")
    if _is_everything(draft, found[0]):
        draft.replace(found[0], "Exception")
    else:
        remove_item(draft, listed, found[0])


def _in_clause(draft: Draft, clause: Handler) -> None:
    draft.unsafe(_RISK)
    listed: list[Node] = [*operands(clause.type, "tuple")]
    others = [each for each in listed if not _is_cancellation(draft, each)]
    if clause.type is None:
        draft.insert(clause, clause.start + len("except"), " Exception", Rank.CLOSING)
    elif len(listed) == 2 and len(others) == 1 and not _is_everything(draft, clause.type):
        draft.replace(clause.type, others[0].text)
    elif others or _is_everything(draft, clause.type):
        _drop_from(draft, listed or [clause.type])
    else:
        _end_with_raise(draft, clause)


def _end_with_raise(draft: Draft, clause: Handler) -> None:
    *earlier, last = clause.body.statements
    if exits(earlier) - {"next", "raise"} or (
        not isinstance(last, Jump) and exits([last]) - {"next", "raise"}
    ):
        raise Declined("it has several ways out")
    if not isinstance(last, Jump):
        insert_after(draft, last, "raise")
    elif last.value and any(isinstance(each, Call) for each in last.value.walk()):
        raise Declined("what it returns may do cleanup")
    else:
        draft.replace(last, "raise")


def _in_suppress(draft: Draft, block: With) -> None:
    draft.unsafe(_RISK)
    calls = [
        item.value for item in block.items if calls_role(draft.project, item.value, "suppress")
    ]
    assert isinstance(calls[0], Call)
    listed: list[Node] = [arg.value for arg in calls[0].args]
    if listed[1:] or _is_everything(draft, listed[0]):
        _drop_from(draft, listed)
        return
    if block.items[1:]:
        raise Declined("the block does more than suppress the cancellation")
    remove_header(draft, block)
    draft.retired.append((block.scope.module.path, calls[0].func.text.partition(".")[0]))


def _out_of_finally(draft: Draft, jump: Jump) -> None:
    draft.unsafe(_RISK)
    statement = jump.parent and jump.parent.parent
    if not isinstance(statement, Try) or statement.finalbody.statements[-1] is not jump:
        raise Declined("it is not the last statement of the `finally`")
    module = jump.scope.module
    if len(statement.finalbody.statements) == 1:
        if not statement.handlers or not has_own_lines(jump):
            raise Declined("the `finally` has nothing else in it")
        top = line_start(module, statement.finalbody.start - 1)
        draft.replace_span(jump, top, above_comments(module, jump.start), "")
    dedent(draft, jump, indent_at(module, statement.start))


def _in_predicate(draft: Draft, retry: Retry) -> None:
    """A negative predicate has to require `Exception` as well."""
    draft.unsafe(_RISK)
    use = getattr(retry.node, "source", retry.node)
    assert retry.policy is not None
    given = [
        v for each in retry.policy.on if isinstance(use, Call) for v in passed(use, each).values
    ]
    if len(given) != 1:
        raise Declined("its predicate is put together elsewhere")
    condition = given[0]
    table = draft.facts.counterparts
    if isinstance(condition, Call) and (
        positive := entry_for(draft.project, condition.func, table)
    ):
        if calls_role(draft.project, condition, "retry-unless"):
            draft.wrap(condition, f"{draft.name(condition, positive)}(Exception) & ", "")
            return
        condition = condition.args[0].value
    for predicate in (each.scope for each in functions(draft.project, condition)):
        for answer in results(predicate):
            loose = binds_loosely(answer) and not is_op(answer, "not", "and")
            test = f"isinstance({predicate.params[0].name}, Exception) and "
            draft.wrap(answer, test + "(" * loose, ")" * loose)
    if not draft.edits:
        _drop_from(draft, [*operands(condition, "tuple")] or [_listed_in(condition)])


def _listed_in(condition: Node) -> Node:
    return condition.args[0].value if isinstance(condition, Call) and condition.args else condition


FIXES = [
    Strategy(("DL401",), Handler, _in_clause),
    Strategy(("DL401",), With, _in_suppress),
    Strategy(("DL401",), Jump, _out_of_finally),
    Strategy(("DL401",), Retry, _in_predicate),
]
