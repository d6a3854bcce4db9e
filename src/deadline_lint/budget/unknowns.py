"""What a request reaches that may wait, for all that is known."""

import sys
from collections.abc import Iterable

from deadline_lint.budget.callbacks import properties_read, wrappers_of
from deadline_lint.budget.costs import Cost, unresolved
from deadline_lint.budget.leaves import label_of, site_of
from deadline_lint.program.callees import callees, edges_from
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import has_role
from deadline_lint.program.values import Class, Container, Library, Written
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import is_awaited, passed_to
from deadline_lint.syntax.nodes import Attr, Call
from deadline_lint.syntax.scopes import Scope

NOT_KNOWN = "what it runs is not known"


def doubt_about(project: Project, call: Call) -> str:
    """Why a call that is no known wait could still be one; nothing if it cannot."""
    func, catalog = call.func, project.catalog
    values = evaluate(project, func)
    # A callable parameter is counted where it is passed, and the next handler as an endpoint.
    if own_parameter(func) or any(kind.next_handler == call.name for kind in catalog.handler_kinds):
        return ""
    if (job := handoff(project, call)) and job.spec.kind == "broker":
        return "how long the broker takes to accept it is not known"
    if callees(project, call) or any(isinstance(each, Class) for each in values):
        return ""
    names = sorted(each.name for each in values if isinstance(each, Library))
    for name in names:
        plain, package = name.replace("()", ""), name.partition(".")[0].removesuffix("()")
        if plain in catalog.role("never-waits") or has_role(project, func, "never-waits"):
            continue
        if plain in catalog.role("may-wait"):
            return f"how long {'.'.join(plain.split('.')[:2])} waits is not known"
        if package not in catalog.libraries and package not in sys.stdlib_module_names:
            return f"no rule pack describes {package}"
        # A pack describes its library's objects, not whatever a program has hung on them.
        if package in catalog.libraries and name.partition("()")[2].count(".") > 1:
            return NOT_KNOWN
    receivers = evaluate(project, func.value) if isinstance(func, Attr) else ()
    is_data = receivers and all(isinstance(each, Written | Container) for each in receivers)
    is_plain = is_data or call.name.startswith("__") or has_role(project, func, "never-waits")
    return "" if names or is_plain else NOT_KNOWN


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
        # The tree has the waits, and the awaits that are in doubt.
        taker = passed_to(call)
        if is_awaited(call) or (taker and time_scope(project, taker)):
            continue
        if not (doubt := doubt_about(project, call)) or doubt in doubts:
            continue
        sent, waits = outbound(project, call), resource_wait(project, call)
        if not ((sent and not sent.spec.connected) or waits or waiting(project, call)):
            doubts[doubt] = unresolved(label_of(call), site_of(project, call), doubt)
    return list(doubts.values()), list(below)
