"""How far an edge falls short of a plain call that always runs."""

from collections.abc import Iterator, Sequence

from deadline_lint.program.bounds import MOST_HAND_ONS
from deadline_lint.program.callees import functions
from deadline_lint.program.edges import Edge
from deadline_lint.program.feasibility import conditions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import decorated_with
from deadline_lint.program.roles import has_role
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import assigned_to, called_as, enclosing_clause, passed_to
from deadline_lint.syntax.nodes import Attr, Call, Def, If, Jump, Name, Node, Op
from deadline_lint.syntax.scopes import Scope

# Each is worth as many calls of a path's length.
_OVERRIDE, _PER_CONDITION, _PASSED_ON, _FALL_BACK, _UNLIKELY, _KEPT = 1, 1, 1, 4, 6, 6
_MOST_CONDITIONS = 3


def doubt_of(project: Project, edge: Edge, is_unlikely: bool) -> int:
    site = edge.site
    # An early return mostly turns away bad input, and says little of what is usual.
    around = [each for each in site.ancestors() if isinstance(each, If | Op)]
    tests = sum(test.parent in around for test, _ in conditions(site))
    is_called = edge.call or decorated_with(edge.callee, "property")
    is_passed = edge.table or passed_to(site) or isinstance(site.parent, Def)
    return (
        _OVERRIDE * (edge.certainty != "resolved")
        + _PER_CONDITION * min(tests, _MOST_CONDITIONS)
        + _FALL_BACK * bool(enclosing_clause(site))
        + _UNLIKELY * is_unlikely
        + (0 if is_called else _PASSED_ON if is_passed and not _is_kept(site) else _KEPT)
    )


def leads_nowhere(project: Project, edge: Edge, below: Sequence[Edge]) -> bool:
    """Whether the request that passes this reference does not run the function by it."""
    if _runs_at_import(edge, next(iter(below), None)):
        return True
    is_run = edge.call or edge.table or decorated_with(edge.callee, "property")
    return not is_run and is_put_aside(project, edge.node)


def is_put_aside(project: Project, reference: Node, hops: int = MOST_HAND_ONS) -> bool:
    """Whether the function is only described, or is left for a later event to run."""
    parent, taker, scope = reference.parent, passed_to(reference), reference.scope
    if isinstance(parent, Attr):
        is_stored = parent in getattr(parent.parent, "targets", ())
        return is_stored or (parent.attr.startswith("__") and not called_as(parent))
    if _is_kept(reference):
        # What a constructor or a setter is given may be run by the object's next method.
        is_own = hops == MOST_HAND_ONS and scope.name != "__init__"
        return is_own and all(each.start <= reference.start for each in scope.calls)
    if taker and has_role(project, taker.func, "subscription", "runs-later", "after-response"):
        return True
    if taker and has_role(project, taker.func, "partial"):
        return is_put_aside(project, taker, hops)
    if taker:
        variables = [
            (each.scope, param.name)
            for each in functions(project, taker.func)
            for param in each.scope.params
            if passed_for(taker, param, each.bound) is reference
        ]
    else:
        variables = [(scope, e.id) for e in assigned_to(reference) if isinstance(e, Name)]
    uses = [use for function, name in variables for use in _reads(function, name)] if hops else []
    return bool(uses) and all(use and is_put_aside(project, use, hops - 1) for use in uses)


def _reads(function: Scope, name: str) -> Iterator[Node | None]:
    mentions = function.module.mentions(name, function.body_start, function.end)
    nodes = (each.parse() for each in mentions if each.form == "name")
    return (each for each in nodes if not each or each not in getattr(each.parent, "targets", ()))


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
