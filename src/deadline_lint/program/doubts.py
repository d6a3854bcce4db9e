"""How far an edge falls short of a plain call that always runs."""

from collections.abc import Sequence
from typing import Literal

from deadline_lint.program.bounds import MOST_HAND_ONS
from deadline_lint.program.callees import functions
from deadline_lint.program.edges import Edge
from deadline_lint.program.name_matches import is_likely
from deadline_lint.program.project import Project
from deadline_lint.program.requirements import conditions
from deadline_lint.program.resolver import decorated_with
from deadline_lint.program.roles import has_role, says
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import (
    assigned_to,
    called_as,
    enclosing_clause,
    is_awaited,
    passed_to,
)
from deadline_lint.syntax.nodes import Attr, Call, Def, If, Jump, Name, Node, Op, is_op

# Each is worth as many calls of a path's length.
_OVERRIDE, _PER_CONDITION, _PASSED_ON = 1, 1, 1
_SET_UP, _SPARSE, _FALL_BACK, _UNLIKELY, _KEPT = 2, 3, 4, 6, 6
_MOST_CONDITIONS = 3
_MANY_OPTIONS = 5


def doubt_of(project: Project, edge: Edge, is_unlikely: bool, below: int) -> int:
    """`below` is the doubt of the chain that the edge leads to."""
    site = edge.site
    # An early return mostly turns away bad input, and says little of what is usual.
    around = [each for each in site.ancestors() if isinstance(each, If | Op)]
    tests = sum(test.parent in around for test, _ in conditions(site))
    is_called = edge.call or decorated_with(edge.callee, "property")
    is_passed = edge.table or passed_to(site) or isinstance(site.parent, Def)
    return (
        _OVERRIDE * (edge.certainty != "resolved")
        + _PER_CONDITION * min(tests, _MOST_CONDITIONS)
        + _SET_UP * (edge.callee.name == "__init__")
        + _FALL_BACK * bool(enclosing_clause(site))
        + _UNLIKELY * is_unlikely
        + _SPARSE * bool(below and _is_sparse(edge))
        + (0 if is_called else _PASSED_ON if is_passed and not _is_kept(site) else _KEPT)
    )


def _is_sparse(edge: Edge) -> bool:
    """A call that leaves most of many options unset takes few of the branches below."""
    if edge.call is None or any(each.star for each in edge.call.args):
        return False
    options = sum(each.default is not None for each in edge.callee.params)
    return options >= _MANY_OPTIONS and len(edge.call.args) * 3 <= options


def doubt_of_verbs(verbs: Sequence[str], below: int) -> int:
    """A request that only reads seldom runs what is kept for later, or far down a branch."""
    return _FALL_BACK * (below >= _KEPT and bool(verbs) and {*verbs} <= {"GET", "HEAD"})


def leads_nowhere(project: Project, edge: Edge, below: Sequence[Edge]) -> bool:
    """Whether the request that passes this reference does not run the function by it."""
    if _runs_at_import(edge, next(iter(below), None)):
        return True
    if edge.certainty == "name" and not is_likely(project, edge):
        return True
    if edge.call and _gives_function(below) and _is_kept(edge.call):
        kept = [each.attr for each in assigned_to(edge.call) if isinstance(each, Attr)]
        return not any(called_as(use) for name in kept for use in edge.call.scope.uses(name))
    is_run = edge.call or edge.table or decorated_with(edge.callee, "property")
    return not is_run and is_put_aside(project, edge.node)


def _gives_function(below: Sequence[Edge]) -> bool:
    """Whether the chain starts in a factory, which only returns the next function."""
    for edge in below:
        if not isinstance(edge.site.parent, Jump) or decorated_with(edge.callee, "property"):
            return False
        if edge.call is None:
            return True
    return False


def is_put_aside(project: Project, reference: Node) -> bool:
    """Whether the function is only named or described, or is left for a later event to run."""
    scope = reference.scope
    if _is_kept(reference):  # what a constructor keeps may be run by the object's next method
        return scope.name != "__init__" and all(e.start <= reference.start for e in scope.calls)
    fates = _fates(project, reference, MOST_HAND_ONS)
    return "aside" in fates and "run" not in fates


def _fates(project: Project, node: Node, hops: int) -> set[Literal["aside", "returned", "run"]]:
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
    targets = assigned_to(node)
    variables = [(node.scope, each.id) for each in targets if isinstance(each, Name)]
    for each in functions(project, taker.func) if taker else ():
        params = (
            e for e in each.scope.params if taker and passed_for(taker, e, each.bound) is node
        )
        variables += ((each.scope, param.name) for param in params)
    if not variables or (taker and not hops) or len(variables) < len(targets):
        return {"run"}
    found: set[Literal["aside", "returned", "run"]] = set()
    for scope, name in variables:
        for mention in scope.module.mentions(
            name, scope.body_start if taker else node.end, scope.end
        ):
            if mention.form == "name" and "run" not in found and (use := mention.parse()):
                found |= _fates(project, use, hops - bool(taker))
    # A helper that gives back either the function or its name is taken to give the name.
    return _fates(project, taker, hops - 1) if taker and found == {"returned"} else found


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
    header = next((each for each in edge.node.ancestors() if isinstance(each, Def)), None)
    is_run = header and header.kind == "def" and (edge.call or edge.node.parent is header)
    if not is_run or edge.callee.name.startswith("__"):
        return False
    return onward is None or bool(
        onward.call
        and onward.call.scope is edge.callee
        and onward.callee.parent is not edge.callee
        and not onward.callee.find("def ", "lambda")
        and not any(isinstance(each, Jump) for each in onward.call.ancestors())
    )
