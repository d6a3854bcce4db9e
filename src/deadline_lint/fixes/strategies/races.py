"""DL403: the tasks that a wait leaves unfinished are cancelled."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import indent_step, insert_after, statement_of
from deadline_lint.fixes.editing.naming import free_variable
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.syntax.flow import loops_around
from deadline_lint.syntax.nodes import Assign, Call, Name, is_op, operands


def cancel_losers(draft: Draft, race: Call) -> None:
    statement = statement_of(race)
    if loops_around(race) and not _is_made_each_turn(race):
        raise Declined("a later turn of the loop may wait for the same tasks")
    pending = free_variable(race, "pending", "unfinished")
    pair = operands(statement.targets[0], "tuple") if isinstance(statement, Assign) else []
    if is_op(statement, "await") and race.parent is statement:
        draft.wrap(statement, f"_, {pending} = ", "")
    elif len(pair) != 2 or not isinstance(pair[1], Name):
        raise Declined("its result is not unpacked into two names")
    elif pair[1].id.startswith("_"):
        draft.replace(pair[1], pending)
    else:
        pending = pair[1].id
    task, step = free_variable(race, "task", "loser"), indent_step(race)
    insert_after(draft, statement, f"for {task} in {pending}:", f"{step}{task}.cancel()")
    draft.unsafe("the unfinished tasks now run to their end, and would be cancelled")


def _is_made_each_turn(race: Call) -> bool:
    loop = loops_around(race)[0]
    names = [each.id for each in race.args[0].value.walk() if isinstance(each, Name)]
    return all(loop.contains(each.node) for name in names for each in race.scope.bindings(name))


FIXES = [Strategy(("DL403",), Call, cancel_losers)]
