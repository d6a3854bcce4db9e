"""How far an edge falls short of a plain call that always runs."""

from collections.abc import Sequence

from deadline_lint.program.bounds import FEW_DEFINITIONS
from deadline_lint.program.callbacks import is_kept, is_only_stored, is_put_aside, uses_of
from deadline_lint.program.callees import invocation
from deadline_lint.program.candidates import PROTOCOL_METHODS
from deadline_lint.program.edges import Edge
from deadline_lint.program.name_matches import is_likely
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import decorated_with
from deadline_lint.program.roles import calls_role
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import (
    assigned_to,
    called_as,
    enclosing_clause,
    is_awaited,
    passed_to,
)
from deadline_lint.syntax.nodes import (
    Attr,
    Def,
    If,
    Item,
    Jump,
    Loop,
    Name,
)
from deadline_lint.syntax.scopes import Scope

# Each is worth as many calls of a path's length.
_PER_CONDITION, _PASSED_ON, _OVERRIDE, _ONE_OF_MANY = 1, 1, 1, 2
_SET_UP, _LEFT_RUNNING, _SPARSE, _FALL_BACK, _STRONG = 2, 2, 3, 4, 6
_MOST_CONDITIONS = 3
_MANY_OPTIONS = 5
_BY_NAME = "matched by name"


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
        return is_making and (is_kept(site) or isinstance(site.parent, Jump))
    if edge.table or decorated_with(callee, "property") or isinstance(site.parent, Def):
        return False
    is_variable = any(isinstance(each, Name) for each in assigned_to(site))
    is_wrapper = isinstance(site.parent, Jump) and callee.parent is site.scope
    if is_kept(site) or not (passed_to(site) or is_variable or is_wrapper):
        return True
    return is_only_stored(project, site)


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
        if is_kept(edge.call):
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
    kinds = {is_awaited(each) for each in uses_of(site) if isinstance(each.parent, Item | Loop)}
    return is_async not in (kinds or {"async def " in site.scope.module.code})


def _gives_function(below: Sequence[Edge]) -> bool:
    """Whether the chain starts in a factory, which only returns the next function."""
    for edge in below:
        if not isinstance(edge.site.parent, Jump) or decorated_with(edge.callee, "property"):
            return False
        if edge.call is None:
            return True
    return False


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
