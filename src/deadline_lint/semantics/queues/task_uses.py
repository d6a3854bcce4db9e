"""What becomes of a task or a future, in the function that made it and in its helpers."""

from typing import Literal

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import entry_for, has_role
from deadline_lint.semantics.call_kinds import is_logging
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import assigned_to, called_as, is_awaited, loops_around
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Comp,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    Op,
    Suite,
    is_none,
    is_op,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope
from deadline_lint.syntax.stores import COPIES, FILLERS

# `escaped`: stored on an object or handed to other code, which may do anything with it.
Fate = Literal["waited", "cancelled", "returned", "escaped"]

_SAME_WORK = COPIES | {"cast", "wrap_future", "ensure_future"}
_HARMLESS = frozenset({"len", "bool", "id", "repr", "str", "isinstance", "discard", "remove"})
_WAITERS = frozenset({"result", "get", "wait", "join", "exception", "get_result", "latest_result"})


@remembered(frozenset())
def fates(project: Project, node: Node) -> frozenset[Fate]:
    parent = node.parent
    if parent is None:
        return frozenset()
    if is_awaited(node):
        return frozenset({"waited"})
    if isinstance(parent, Jump) or is_op(parent, "yield"):
        return frozenset({"returned"})
    if isinstance(parent, Assign | Item):
        targets = parent.targets if isinstance(parent, Assign) else [parent.target]
        others = (each for each in targets if each and each is not node)
        found = frozenset(fate for target in others for fate in _of_target(project, target))
        return found | fates(project, parent) if getattr(parent, "op", "") == ":=" else found
    if isinstance(parent, Loop) and parent.source is node and parent.target:
        return _of_target(project, parent.target)
    if isinstance(parent, Attr):
        return _of_method(project, parent)
    if isinstance(parent, Arg) and isinstance(parent.parent, Call):
        return _of_argument(project, parent.parent, node)
    stored_in = operands(parent, "[]")
    if stored_in[1:] == [node] and isinstance(parent.parent, Assign):  # as in `jobs[future] = name`
        return _of_target(project, stored_in[0], collection=True)
    if isinstance(parent, Comp) or is_op(
        parent, "list", "set", "tuple", "dict", "pair", "star", "[]", "+", "|", "-", "or", "if"
    ):
        return fates(project, parent)
    return frozenset()


def is_given_up(project: Project, call: Call) -> bool:
    """It gives a future that is waited for only with a timeout, and is cancelled."""
    names = [each.id for each in assigned_to(call) if isinstance(each, Name)]
    if len(names) != 1 or is_awaited(call) or not call.scope.holds(".cancel("):
        return False
    methods = (each.parent for each in call.scope.uses(names[0]))
    waits = [called_as(e) for e in methods if isinstance(e, Attr) and e.attr in _WAITERS]
    are_limited = all(each and each.args and not is_none(each.args[0].value) for each in waits)
    return bool(waits) and are_limited and fates(project, call) == {"waited", "cancelled"}


def _of_method(project: Project, method: Attr) -> frozenset[Fate]:
    call = called_as(method)
    if method.attr in ("cancel", "kill") and not isinstance(method.parent, Suite):
        return frozenset({"cancelled"})
    if call and method.attr in ("values", "items", "copy", "pop", "union", "difference"):
        return fates(project, call)
    if call and method.attr in project.catalog.words("same-future"):
        return fates(project, call)
    if method.attr == "result" and not call:  # a broker's handle has an attribute of that name
        return frozenset({"escaped"})
    is_polled = method.attr in ("done", "ready") and any(
        e.source.contains(method) for e in loops_around(method)
    )
    return frozenset({"waited"} if is_polled or method.attr in _WAITERS else ())


def _of_argument(project: Project, call: Call, value: Node) -> frozenset[Fate]:
    if call.name in _HARMLESS or is_logging(call):
        return frozenset()
    if call.name in _SAME_WORK or has_role(project, call.func, "shield", "passthrough"):
        return fates(project, call)
    if isinstance(call.func, Attr) and call.name in FILLERS:
        return _of_target(project, call.func.value, collection=True)
    catalog = project.catalog
    if (
        has_role(project, call.func, "gather")
        or entry_for(project, call.func, catalog.waits) is not None
        or entry_for(project, call.func, catalog.scopes) is not None
    ):
        return frozenset({"waited"})
    return _in_helper(project, call, value)


def _in_helper(project: Project, call: Call, value: Node) -> frozenset[Fate]:
    """What the project's own function does with it. What that returns is the caller's again."""
    found = functions(project, call.func)
    params = found[0].scope.params[found[0].bound :] if len(found) == 1 else []
    param = next((e for e in params if passed_for(call, e, found[0].bound) is value), None)
    if param is None or found[0].scope.name == "__init__":
        return frozenset({"escaped"})
    inside = _of_variable(project, found[0].scope, param.name)
    return (inside - {"returned"}) | fates(project, call) if "returned" in inside else inside


def _of_variable(project: Project, scope: Scope, name: str) -> frozenset[Fate]:
    sharing = (each for each in scope.family() if each is scope or not each.bindings(name))
    uses = (use for each in sharing for use in each.uses(name) if isinstance(use, Name))
    return frozenset(fate for use in uses for fate in fates(project, use))


def _of_target(project: Project, target: Node, collection: bool = False) -> frozenset[Fate]:
    if is_op(target, "[]"):
        return _of_target(project, target.operands[0], collection=True)  # type: ignore[attr-defined]
    if isinstance(target, Op):
        return frozenset(fate for part in target.operands for fate in _of_target(project, part))
    scope = target.scope
    if (
        isinstance(target, Name)
        and scope.bindings(target.id)
        and not (collection and _is_given(project, target))
    ):
        return _of_variable(project, scope, target.id)
    return (
        frozenset() if collection and _only_keeps_alive(project, target) else frozenset({"escaped"})
    )


def _is_given(project: Project, name: Name) -> bool:
    return any(binding.kind == "declared" for binding in definitions(project, name))


def _only_keeps_alive(project: Project, collection: Node) -> bool:
    """A collection that nothing reads, which holds tasks so that they are not garbage collected."""
    word, here = last_word(collection), collection.scope.module
    paths = project.mentioning(word)
    is_private = len(paths) <= 2  # it is made in one file, and may be filled in another
    modules = {here, *project.modules([*paths] if is_private else [])}
    mentions = (each for module in modules for each in module.mentions(word))
    names = (each.dotted_name() for each in mentions if each.is_read and not each.is_annotated)
    methods = {".".join(name[1]) if name else "" for name in names}
    if not methods <= {"add", "discard", "append", "remove"}:
        return False
    return bool(methods & {"discard", "remove"}) or (isinstance(collection, Name) and is_private)
