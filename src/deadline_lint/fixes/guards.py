"""Detaches a call site, so that what it runs is free of the request's deadline."""

from deadline_lint.facts.flow import is_awaited
from deadline_lint.facts.nodes import Call, Def, Name, Node
from deadline_lint.fixes.draft import Draft
from deadline_lint.fixes.edits import Declined
from deadline_lint.fixes.layout import enclose, simple_statement_of
from deadline_lint.fixes.routes import makes_coroutine
from deadline_lint.project.resolver import evaluate
from deadline_lint.project.values import Function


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


def detach(draft: Draft, node: Node, is_call: bool = True) -> None:
    """`node` calls a function, or with `is_call` off, names one for other code to call."""
    project = draft.project
    is_coroutine = makes_coroutine(project, node)
    if not is_call:
        values = evaluate(project, node)
        if not isinstance(node, Def) and not all(isinstance(each, Function) for each in values):
            raise Declined("it is not a plain function")
        detach_value(draft, node)
    elif is_coroutine and not is_awaited(node):
        detach_value(draft, node)
    elif detach_statement(draft, node):
        return
    elif is_coroutine:
        detach_value(draft, node)
    elif isinstance(node, Call) and _is_ordinary_function(draft, node.func):
        detach_value(draft, node.func)
    else:
        raise Declined("it is not in a simple statement")


def _is_ordinary_function(draft: Draft, func: Node) -> bool:
    values = evaluate(draft.project, func)
    return (bool(values) or isinstance(func, Name)) and all(
        isinstance(each, Function) and not each.scope.node.decorators for each in values
    )
