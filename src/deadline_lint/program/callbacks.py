"""What becomes of a function that is named and not called: it is run, stored or put aside."""

from typing import Literal

from deadline_lint.program.bounds import MOST_HAND_ONS
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import has_role, says
from deadline_lint.program.values import Class
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import (
    assigned_to,
    called_as,
    is_awaited,
    passed_to,
)
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    If,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    is_on_self,
    is_op,
    operands,
    receiver_of,
)
from deadline_lint.syntax.stores import ADDERS

_Fate = Literal["aside", "kept", "returned", "run"]


@cached
def is_put_aside(project: Project, reference: Node) -> bool:
    """Whether the function is only named or described, or is left for a later event to run."""
    scope = reference.scope
    if is_kept(reference):  # what a constructor keeps may be run by the object's next method
        return scope.name != "__init__" and all(e.start <= reference.start for e in scope.calls)
    fates = _fates(project, reference, MOST_HAND_ONS)
    # An object that enrols its own method as it is made is called back later.
    is_enrolled = "kept" in fates and scope.name == "__init__" and is_on_self(reference)
    return "run" not in fates and (is_enrolled or ("aside" in fates and "kept" not in fates))


def is_only_stored(project: Project, reference: Node) -> bool:
    """By the helper that it is given to, for other code to run."""
    return _fates(project, reference, MOST_HAND_ONS) - {"aside"} == {"kept"}


def _fates(project: Project, node: Node, hops: int) -> set[_Fate]:
    """Through variables and the project's own functions. What is not followed may be run."""
    parent, taker = node.parent, passed_to(node)
    if isinstance(parent, Attr):
        is_described = parent.attr.startswith("_") and not called_as(parent)
        return {"aside" if is_described or _is_target(parent) else "run"}
    if isinstance(parent, Jump):
        return {"returned"}
    if _is_target(node) or isinstance(parent, If) or is_op(parent, "not", "is", "is not", "format"):
        return set()
    if taker and has_role(project, taker.func, "subscription", "runs-later", "after-response"):
        return {"aside"}
    if taker and _adds_listener(project, taker):
        return {"aside"}
    if taker and has_role(project, taker.func, "partial"):
        return _fates(project, taker, hops)
    if taker and taker.name == "getattr":
        return _fates(project, taker, hops) or {"aside"}
    if hops < MOST_HAND_ONS and _is_stored(node):
        return {"kept"}
    if taker and _makes_object(project, taker):
        return {"kept"}
    targets = assigned_to(node)
    variables = [(node.scope, each.id) for each in targets if isinstance(each, Name)]
    for each in functions(project, taker.func) if taker else ():
        params = (
            e for e in each.scope.params if taker and passed_for(taker, e, each.bound) is node
        )
        variables += ((each.scope, param.name) for param in params)
    if not variables or (taker and not hops) or len(variables) < len(targets):
        return {"run"}
    found: set[_Fate] = set()
    for scope, name in variables:
        for mention in scope.module.mentions(
            name, scope.body_start if taker else node.end, scope.end
        ):
            if mention.form == "name" and "run" not in found and (use := mention.parse()):
                found |= _fates(project, use, hops - bool(taker))
    is_made = any(scope.name == "__init__" for scope, _ in variables)
    if taker and "kept" in found and (is_made or _is_used_at_once(taker)):
        return {"run"}
    # A helper that gives back either the function or its name is taken to give the name.
    return _fates(project, taker, hops - 1) if taker and found == {"returned"} else found


def _is_stored(node: Node) -> bool:
    """In a field, or in a collection that a field holds."""
    taker = passed_to(node)
    holders = [receiver_of(taker)] if taker and taker.name in ADDERS else assigned_to(node)
    return any(isinstance(next(iter(operands(e, "[]")), e), Attr) for e in holders)


def _makes_object(project: Project, call: Call) -> bool:
    """Of a class of the project that only holds what it is given, as a dataclass does."""
    is_class = any(isinstance(each, Class) for each in evaluate(project, call.func))
    return is_class and isinstance(call.parent, Jump) and not functions(project, call.func)


def _is_used_at_once(call: Call) -> bool:
    """Whether its function waits for the result, or calls a method of it."""
    return any(is_awaited(e) or isinstance(e.parent, Attr | Item | Loop) for e in uses_of(call))


def uses_of(made: Node) -> list[Node]:
    variables = (each.id for each in assigned_to(made) if isinstance(each, Name))
    return [made, *(use for each in variables for use in made.scope.uses(each))]


def _adds_listener(project: Project, call: Call) -> bool:
    """By its name, and as it waits for nothing."""
    is_named = says(project, call.name, "listener-word") and says(project, call.name, "adding-word")
    return is_named and not is_awaited(call) and bool(functions(project, call.func))


def _is_target(node: Node) -> bool:
    return node in getattr(node.parent, "targets", ())


def is_kept(reference: Node) -> bool:
    """In an object's field, as it is or inside something that is made with it."""
    taker = passed_to(reference)
    is_made = isinstance(taker, Call) and taker.name[:1].isupper()
    return any(isinstance(e, Attr) for e in assigned_to(taker if taker and is_made else reference))
