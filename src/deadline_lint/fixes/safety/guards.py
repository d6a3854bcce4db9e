"""Detaches a call site, so that what it runs is free of the request's deadline."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import enclose, simple_statement_of
from deadline_lint.fixes.editing.naming import imported_name
from deadline_lint.fixes.safety.callers import Link
from deadline_lint.fixes.safety.duties import BACKGROUND, taker_of
from deadline_lint.fixes.safety.other_names import calls_as_argument
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.values import Function
from deadline_lint.semantics.queues.hand_offs import Handoff, handoff
from deadline_lint.semantics.queues.pools import pool_makers
from deadline_lint.syntax.flow import is_awaited, passed_to
from deadline_lint.syntax.nodes import Call, Def, Node
from deadline_lint.syntax.scopes import Scope


def detach_statement(draft: Draft, node: Node) -> bool:
    """Puts the statement under `with detached():`, if it is a simple one."""
    if statement := simple_statement_of(node):
        enclose(draft, statement, f"with {draft.runtime(node, 'detached')}():")
        draft.guards.append((node.scope.module.path, statement.start))
    return statement is not None


def detach_value(draft: Draft, node: Node) -> None:
    """Wraps a function or a coroutine where it is handed on."""
    draft.wrap(node, f"{draft.runtime(node, 'detached')}(", ")")
    draft.guards.append((node.scope.module.path, node.start))


def detach(draft: Draft, link: Link) -> None:
    """Detaches a call, or a function where it is named for other code to call."""
    node, callee = link.node, link.callee
    is_lazy = callee is not node.scope and bool(callee.yields)
    is_deferred = callee is not node.scope and callee.node.is_async and not is_awaited(node)
    if is_lazy and not _is_undecorated(callee):
        raise Declined("its body runs later than its call")
    if not link.is_call:
        _detach_callback(draft, link)
    elif is_deferred and makes_coroutine(draft.project, node):
        detach_value(draft, node)
    elif is_deferred and passed_to(node) is None and not is_lazy:
        raise Declined("its body runs later than its call")
    elif is_lazy or not detach_statement(draft, node):
        called = _functions_named(draft, node.func) if isinstance(node, Call) else []
        if not called or not all(_is_undecorated(each.scope) for each in called):
            raise Declined("it is not in a simple statement")
        detach_value(draft, getattr(node, "func", node))


def detach_work(draft: Draft, queued: Handoff) -> None:
    """What is handed to a task or a pool."""
    project, work = draft.project, queued.work
    makers = [imported_name(project, each.func) for each in pool_makers(project, queued)]
    is_threaded = bool(makers) and all("ThreadPool" in name for name in makers)
    if work is not None and (makes_coroutine(project, work) or is_threaded):
        detach_value(draft, work)
    # The block suits anything else: a future, or a function that a pool has to pickle.
    elif not detach_statement(draft, queued.node):
        raise Declined("it is not in a simple statement")


def _detach_callback(draft: Draft, link: Link) -> None:
    """A wrapped function is another object, which cannot be found to be removed."""
    project, node, taker = draft.project, link.node, taker_of(link.node)
    if taker and (queued := handoff(project, taker)):
        detach_work(draft, queued)
        return
    is_function = isinstance(node, Def) or _functions_named(draft, node)
    if not (
        taker and is_function and (link.duty == BACKGROUND or calls_as_argument(project, node))
    ):
        raise Declined("it is not known to be a function that is only called")
    remover = draft.facts.counterparts.get(f"?._.{taker.name}")
    if remover and not isinstance(node, Def) and project.mentioning(remover):
        raise Declined(f"`{remover}` would no longer find it")
    detach_value(draft, node)


def makes_coroutine(project: Project, node: Node) -> bool:
    """Whether `node` is certain to give a coroutine that has not started."""
    called = (
        [each.scope for each in functions(project, node.func)] if isinstance(node, Call) else []
    )
    return bool(called) and all(
        each.node.is_async and _is_undecorated(each) and not each.yields for each in called
    )


def _is_undecorated(function: Scope) -> bool:
    return all(each.text in ("staticmethod", "classmethod") for each in function.node.decorators)


def _functions_named(draft: Draft, node: Node) -> list[Function]:
    """Nothing unless `node` is certain to be one of the project's functions."""
    values = evaluate(draft.project, node)
    found = [each for each in values if isinstance(each, Function)]
    return found if len(found) == len(values) else []
