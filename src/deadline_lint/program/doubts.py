"""How far an edge falls short of a plain call that always runs."""

from collections.abc import Sequence
from typing import Literal

from deadline_lint.program.bounds import FEW_DEFINITIONS, MOST_HAND_ONS
from deadline_lint.program.callees import functions, invocation
from deadline_lint.program.candidates import PROTOCOL_METHODS
from deadline_lint.program.edges import Edge
from deadline_lint.program.name_matches import is_likely
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import decorated_with, evaluate
from deadline_lint.program.roles import calls_role, has_role, says
from deadline_lint.program.values import Class
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import (
    assigned_to,
    called_as,
    enclosing_clause,
    is_awaited,
    passed_to,
)
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Def,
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
from deadline_lint.syntax.scopes import Scope
from deadline_lint.syntax.stores import ADDERS

# Each is worth as many calls of a path's length.
_PER_CONDITION, _PASSED_ON, _OVERRIDE, _ONE_OF_MANY = 1, 1, 1, 2
_SET_UP, _LEFT_RUNNING, _SPARSE, _FALL_BACK, _STRONG = 2, 2, 3, 4, 6
_MOST_CONDITIONS = 3
_MANY_OPTIONS = 5
_BY_NAME = "matched by name"
_Fate = Literal["aside", "kept", "returned", "run"]


def caveat_of(project: Project, edge: Edge, is_unlikely: bool) -> str:
    """A doubt so strong that the trace says it, and that no error rests on."""
    if is_unlikely:
        return "with arguments that seem to rule the rest out"
    if _is_left_for_later(project, edge):
        return "which other code may run"
    return _BY_NAME * (edge.certainty == "name")


def doubt_of(project: Project, edge: Edge, caveat: str, below: int) -> int:
    """`below` is the doubt of the chain that the edge leads to."""
    return (
        _own_doubt(project, edge)
        + _STRONG * (caveat not in ("", _BY_NAME))
        + _SPARSE * bool(below and _is_sparse(edge))
    )


@cached
def _own_doubt(project: Project, edge: Edge) -> int:
    site, callee = edge.site, edge.callee
    # An early return mostly turns away bad input, and says little of what is usual.
    tests = sum(isinstance(e, If) and not e.test.contains(site) for e in site.ancestors())
    is_dispatched = edge.certainty != "resolved"
    is_one_of_many = is_dispatched and project.mentioning(f"def {callee.name}")[FEW_DEFINITIONS:]
    is_spawned = edge.kind == "spawn" or calls_role(project, passed_to(site), "own-thread")
    return (
        _OVERRIDE * is_dispatched
        + _ONE_OF_MANY * bool(is_one_of_many)
        + _PER_CONDITION * min(tests, _MOST_CONDITIONS)
        + _SET_UP * (callee.name == "__init__")
        + _LEFT_RUNNING * is_spawned
        + _FALL_BACK * bool(enclosing_clause(site) or _has_rival(callee))
        + _PASSED_ON * (not invocation(project, edge) and not decorated_with(callee, "property"))
    )


def _has_rival(closure: Scope) -> bool:
    """Its function defines another of that name, and only one of them is made."""
    maker = closure.parent
    return bool(maker and maker.kind == "function" and maker.bindings(closure.name)[1:])


@cached
def _is_left_for_later(project: Project, edge: Edge) -> bool:
    """A function is stored; or an object is, before it is called, entered or iterated."""
    site, callee = edge.site, edge.callee
    if edge.call:
        is_making = callee.name in PROTOCOL_METHODS and edge.call.name != callee.name
        return is_making and (_is_kept(site) or isinstance(site.parent, Jump))
    if edge.table or decorated_with(callee, "property") or isinstance(site.parent, Def):
        return False
    is_variable = any(isinstance(each, Name) for each in assigned_to(site))
    is_wrapper = isinstance(site.parent, Jump) and callee.parent is site.scope
    if _is_kept(site) or not (passed_to(site) or is_variable or is_wrapper):
        return True
    return _fates(project, site, MOST_HAND_ONS) - {"aside"} == {"kept"}


def _is_sparse(edge: Edge) -> bool:
    """A call that leaves most of many options unset takes few of the branches below."""
    if edge.call is None or any(each.star for each in edge.call.args):
        return False
    options = sum(each.default is not None for each in edge.callee.params)
    return options >= _MANY_OPTIONS and len(edge.call.args) * 3 <= options


def doubt_of_verbs(verbs: Sequence[str], below: int) -> int:
    """A request that only reads seldom runs what is kept for later, or far down a branch."""
    return _FALL_BACK * (below >= _STRONG and bool(verbs) and {*verbs} <= {"GET", "HEAD"})


def leads_nowhere(project: Project, edge: Edge, below: Sequence[Edge]) -> bool:
    """Whether the request that passes this reference does not run the function by it."""
    if _runs_at_import(edge, next(iter(below), None)):
        return True
    if edge.certainty == "name" and not is_likely(project, edge):
        return True
    if edge.call and _is_other_twin(edge):
        return True
    if edge.call and _gives_function(below):
        kept = [each.attr for each in assigned_to(edge.call) if isinstance(each, Attr)]
        if _is_kept(edge.call):
            return not any(called_as(use) for name in kept for use in edge.call.scope.uses(name))
        return is_put_aside(project, edge.call)
    is_run = edge.call or edge.table or decorated_with(edge.callee, "property")
    return not is_run and is_put_aside(project, edge.node)


def _is_other_twin(edge: Edge) -> bool:
    """An object that serves `for` and `async for`, or both kinds of `with`, is used one way."""
    name, cls, site = edge.callee.name, edge.callee.owner, edge.site
    is_async = name.startswith("__a")
    twin = f"__{name[3:]}" if is_async else f"__a{name[2:]}"
    if not (cls and name in PROTOCOL_METHODS and cls.bindings(twin)) or edge.node.text.endswith(
        name
    ):
        return False
    kinds = {is_awaited(each) for each in _uses_of(site) if isinstance(each.parent, Item | Loop)}
    return is_async not in (kinds or {"async def " in site.scope.module.code})


def _gives_function(below: Sequence[Edge]) -> bool:
    """Whether the chain starts in a factory, which only returns the next function."""
    for edge in below:
        if not isinstance(edge.site.parent, Jump) or decorated_with(edge.callee, "property"):
            return False
        if edge.call is None:
            return True
    return False


@cached
def is_put_aside(project: Project, reference: Node) -> bool:
    """Whether the function is only named or described, or is left for a later event to run."""
    scope = reference.scope
    if _is_kept(reference):  # what a constructor keeps may be run by the object's next method
        return scope.name != "__init__" and all(e.start <= reference.start for e in scope.calls)
    fates = _fates(project, reference, MOST_HAND_ONS)
    # An object that enrols its own method as it is made is called back later.
    is_enrolled = "kept" in fates and scope.name == "__init__" and is_on_self(reference)
    return "run" not in fates and (is_enrolled or ("aside" in fates and "kept" not in fates))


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
    return any(is_awaited(e) or isinstance(e.parent, Attr | Item | Loop) for e in _uses_of(call))


def _uses_of(made: Node) -> list[Node]:
    variables = (each.id for each in assigned_to(made) if isinstance(each, Name))
    return [made, *(use for each in variables for use in made.scope.uses(each))]


def _adds_listener(project: Project, call: Call) -> bool:
    """By its name, and as it waits for nothing."""
    is_named = says(project, call.name, "listener-word") and says(project, call.name, "adding-word")
    return is_named and not is_awaited(call) and bool(functions(project, call.func))


def _is_target(node: Node) -> bool:
    return node in getattr(node.parent, "targets", ())


def _is_kept(reference: Node) -> bool:
    """In an object's field, as it is or inside something that is made with it."""
    taker = passed_to(reference)
    is_made = isinstance(taker, Call) and taker.name[:1].isupper()
    return any(isinstance(e, Attr) for e in assigned_to(taker if taker and is_made else reference))


def _runs_at_import(edge: Edge, onward: Edge | None) -> bool:
    """The body of a decorator, or of a call in a default, has run before any request."""
    is_run = (header := edge.header) and (edge.call or edge.node.parent is header)
    if not is_run or edge.callee.name.startswith("__"):
        return False
    return onward is None or bool(
        onward.call
        and onward.call.scope is edge.callee
        and onward.callee.parent is not edge.callee
        and not onward.callee.find("def ", "lambda")
        and not any(isinstance(each, Jump) for each in onward.call.ancestors())
    )
