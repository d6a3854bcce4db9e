"""Detaches a call site, so that what it runs is free of the request's deadline."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import enclose, simple_statement_of
from deadline_lint.fixes.safety.callers import Link, is_undecorated, makes_coroutine
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.values import Function
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.syntax.flow import is_awaited, passed_to
from deadline_lint.syntax.nodes import Call, Def, Node


def detach_statement(draft: Draft, node: Node) -> bool:
    """Puts the statement under `with detached():`, if it is a simple one."""
    statement = simple_statement_of(node)
    if statement is None:
        return False
    enclose(draft, statement, f"with {draft.runtime(node, 'detached')}():")
    draft.guards.append((node.scope.module.path, statement.start))
    return True


def detach_value(draft: Draft, node: Node) -> None:
    """Wraps a function or a coroutine where it is handed on."""
    draft.wrap(node, f"{draft.runtime(node, 'detached')}(", ")")
    draft.guards.append((node.scope.module.path, node.start))


def detach(draft: Draft, link: Link) -> None:
    """Detaches a call, or a function where it is named for other code to call."""
    project, node, callee = draft.project, link.node, link.callee
    is_lazy = callee is not node.scope and bool(callee.yields)
    if is_lazy and not is_undecorated(callee):
        raise Declined("its body runs later than its call")
    if not link.is_call:
        taker = passed_to(node)
        is_work = link.duty != "work" or (taker is not None and handoff(project, taker) is not None)
        if not is_work or not (isinstance(node, Def) or _functions_named(draft, node)):
            raise Declined("it is not known to be a function that is handed on")
        detach_value(draft, node)
        return
    is_coroutine = makes_coroutine(project, node)
    is_deferred = callee is not node.scope and callee.node.is_async and not is_awaited(node)
    if is_coroutine and is_deferred:
        detach_value(draft, node)
    elif is_deferred and passed_to(node) is None and not is_lazy:
        raise Declined("its body runs later than its call")
    elif not is_lazy and detach_statement(draft, node):
        return
    elif is_coroutine:
        detach_value(draft, node)
    elif (
        isinstance(node, Call)
        and (called := _functions_named(draft, node.func))
        and all(is_undecorated(each.scope) for each in called)
    ):
        detach_value(draft, node.func)
    else:
        raise Declined("it is not in a simple statement")


def _functions_named(draft: Draft, node: Node) -> list[Function]:
    """Nothing unless `node` is certain to be one of the project's functions."""
    values = evaluate(draft.project, node)
    found = [each for each in values if isinstance(each, Function)]
    return found if len(found) == len(values) else []
