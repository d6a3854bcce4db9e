"""What a request reaches that may wait, for all that is known."""

from collections.abc import Iterable

from deadline_lint.budget.costs import Cost
from deadline_lint.budget.doubts import NOT_KNOWN, doubt_about, passes_request_on
from deadline_lint.budget.leaves import unknown
from deadline_lint.budget.steps import (
    called_at,
    calls_of_closure,
    is_stub,
    methods_named,
    properties_read,
    wrappers_of,
)
from deadline_lint.budget.tree import function_costs
from deadline_lint.program.bounds import FEW_DEFINITIONS
from deadline_lint.program.callees import edges_from
from deadline_lint.program.name_matches import BUILT_IN_METHODS
from deadline_lint.program.project import Project
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import is_awaited, passed_to
from deadline_lint.syntax.nodes import Attr, Call
from deadline_lint.syntax.scopes import Scope, function_of


def _namesakes(project: Project, call: Call) -> list[Scope]:
    """On an unknown object, a method that only the project has is one of these."""
    name = call.name
    is_common = name in BUILT_IN_METHODS or name in project.catalog.method_owners
    if is_common or not isinstance(call.func, Attr) or name in project.catalog.resources.words:
        return []
    return [each for each in methods_named(project, name) if not is_stub(each)]


def unknowns_below(project: Project, functions: Iterable[Scope]) -> list[Cost]:
    """The nearest call for each reason. There are too many of them to stand in the tree."""
    found: dict[str, Cost] = {}
    reached = list(functions)
    seen = set(reached)
    for function in reached:
        doubts, below = _unknowns_in(project, function)
        for each in doubts:
            found.setdefault(each.doubt, each)
        reached += (each for each in below if each not in seen)
        seen.update(below)
    # A callable is counted where it is passed, which for a factory's may be outside any request.
    seen |= {e for f in reached for _, w in wrappers_of(project, f) for e in w.functions_outwards()}
    for call in (each for function in reached for each in calls_of_closure(function)):
        param = own_parameter(call.func)
        if param and function_of(param) not in seen and not passes_request_on(project, call):
            found.setdefault(NOT_KNOWN, unknown(project, call, NOT_KNOWN))
    return list(found.values())


@cached
def _unknowns_in(project: Project, function: Scope) -> tuple[list[Cost], list[Scope]]:
    doubts: dict[str, Cost] = {}
    below = dict.fromkeys(each for _, each in wrappers_of(project, function))
    for node in function.nodes:
        below |= dict.fromkeys(properties_read(project, node) if isinstance(node, Attr) else ())
    for call in function.calls:
        edges = edges_from(project, call)
        below |= {each.callee: None for each in edges if each.kind not in ("spawn", "hand-off")}
        below |= dict.fromkeys(called_at(project, call) if edges else ())
        # The tree has the waits, and the awaits that are in doubt.
        taker = passed_to(call)
        if is_awaited(call) or (taker and time_scope(project, taker)):
            continue
        doubt = doubt_about(project, call)
        if doubt == NOT_KNOWN and not edges and (alike := _namesakes(project, call)):
            if len(alike) <= FEW_DEFINITIONS and not any(function_costs(project, e) for e in alike):
                below |= dict.fromkeys(alike)
                continue
        if not doubt or doubt in doubts:
            continue
        sent, waits = outbound(project, call), resource_wait(project, call)
        if not ((sent and not sent.spec.connected) or waits or waiting(project, call)):
            doubts[doubt] = unknown(project, call, doubt)
    return list(doubts.values()), list(below)
