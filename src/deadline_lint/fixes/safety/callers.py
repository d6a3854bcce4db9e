"""Every way by which a function can come to run while a deadline is active."""

from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from deadline_lint.fixes.safety.duties import WORK, duty_at, duty_when_handed_to, taker_of
from deadline_lint.fixes.safety.other_names import calls_as_argument, calls_by_alias
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into
from deadline_lint.program.edges import Edge, edge_at
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.offline import (
    is_cleanup_function,
    is_offline,
    is_registered_offline,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.timeouts.deadline_contexts import is_detached_function
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import contexts_around, is_awaited, passed_to
from deadline_lint.syntax.nodes import Call, Jump, Node
from deadline_lint.syntax.scopes import Scope


class Link(Struct, frozen=True):
    """One call to a function, or one place where it is handed to other code."""

    node: Node
    callee: Scope
    # `WORK`, or what makes it finish whatever time is left, such as "cleanup".
    duty: str
    is_call: bool = True

    @property
    def caller(self) -> Scope:
        return self.node.scope


class Callers(Struct, frozen=True):
    # For the function and each one above it, the links into it that a deadline can come through.
    into: dict[Scope, list[Link]]
    # Those that can start under a deadline: handlers, and functions with no known caller.
    entries: set[Scope]
    # Those whose result may go to a caller that is not among the links.
    partly_known: set[Scope]
    # Whether the call graph knows every caller of each, and whether the search met its limit.
    is_complete: bool
    is_cut: bool
    # The links that still carry a deadline once all but the request's own work is detached.
    open_links: list[Link]

    @property
    def links(self) -> list[Link]:
        return [link for links in self.into.values() for link in links]


class _Ways(Struct, frozen=True):
    """How one function comes to run."""

    links: list[Link] = []
    is_entry: bool = False
    # It is returned, listed or handed on, so that its result cannot be followed.
    is_lost: bool = False
    is_complete: bool = True


@cached
def callers_of(project: Project, start: Scope, most: int) -> Callers:
    into: dict[Scope, _Ways] = {}
    pending = deque([start])
    while pending and len(into) < most:
        if (function := pending.popleft()) not in into:
            into[function] = _ways_into(project, function)
            pending += (link.caller for link in into[function].links)
    unvisited = {*pending} - {*into}
    entries = unvisited | {f for f, ways in into.items() if ways.is_entry or not ways.is_complete}
    links = [link for each in into.values() for link in each.links]
    timed = reachable(entries, links)
    exposed = reachable(entries, (link for link in links if link.duty == WORK))
    return Callers(
        {f: [link for link in into[f].links if link.caller in timed] for f in into if f in timed},
        entries,
        unvisited | {f for f, ways in into.items() if ways.is_lost},
        all(each.is_complete for each in into.values()) and not unvisited,
        bool(unvisited),
        [link for link in links if link.duty == WORK and link.caller in exposed],
    )


def reachable(entries: set[Scope], links: Iterable[Link]) -> set[Scope]:
    below: dict[Scope, list[Scope]] = {}
    for link in links:
        below.setdefault(link.caller, []).append(link.callee)
    found, pending = {*entries}, [*entries]
    while pending:
        callees = below.pop(pending.pop(), [])
        found.update(callees)
        pending += callees
    return found


@cached
def _ways_into(project: Project, function: Scope) -> _Ways:
    if function.kind != "function" or is_offline_file(project, function.module):
        return _Ways()
    if is_cleanup_function(function):
        return _Ways(is_entry=True)
    found, offline = edges_into(project, function), is_offline(project, function)
    edges = [
        edge
        for edge in found.edges
        if edge.node.scope is not function and not is_offline_file(project, edge.caller.module)
    ]
    aliased = (
        call for each in edges if not each.call for call in calls_by_alias(project, each.node)
    )
    edges += [edge_at(project, call.func, function) for call in aliased]
    # Once it is returned, or listed in a table at module level, anything may call it.
    released = [
        edge
        for edge in edges
        if not edge.call
        and (edge.node.scope.kind != "function" or isinstance(edge.node.parent, Jump))
    ]
    is_handler = handler_of(project, function) is not None
    links = [
        _link(project, edge)
        for edge in edges
        if edge.node.scope.kind == "function"
        and (edge.call or not (offline or (edge in released and not _is_property(function))))
        and not is_free_of_deadline(project, edge.site)
        and not is_registered_offline(project, edge.node)
    ]
    if offline:
        return _Ways(links)
    is_entry = not edges or bool(released) or is_handler
    named = (link.node for link in links if not link.is_call and link.duty == WORK)
    is_lost = not (is_handler or _is_property(function)) and (
        bool(released) or not all(_is_followed(project, each) for each in named)
    )
    return _Ways(links, is_entry, is_lost, found.complete)


def _is_followed(project: Project, reference: Node) -> bool:
    """Whether the calls that come of naming a function are known: a job's, or by another name."""
    taker = taker_of(reference)
    is_job = taker is not None and handoff(project, taker) is not None
    return is_job or any(each(project, reference) for each in (calls_by_alias, calls_as_argument))


def _link(project: Project, edge: Edge) -> Link:
    node, callee = edge.site, edge.callee
    is_property = not edge.call and _is_property(callee)
    runs_here = is_property or (edge.call is not None and not callee.node.is_async)
    taker = None if runs_here or is_awaited(node) else taker_of(node)
    # A variable may hold the result of a blocking namesake, and no coroutine.
    called = [each.scope.node.is_async for each in functions(project, edge.node)] if taker else []
    is_coroutine = edge.call is not None and (passed_to(node) is taker or {*called} == {True})
    duty = duty_when_handed_to(project, taker, is_coroutine) if taker else WORK
    places = [node, *(() if edge.call else calls_as_argument(project, node))]
    duty = next(
        (each for each in (duty, *(duty_at(project, at) for at in places)) if each != WORK), WORK
    )
    return Link(node, callee, duty, edge.call is not None or is_property)


def _is_property(function: Scope) -> bool:
    return any("property" in each.text for each in function.node.decorators)


def is_free_of_deadline(project: Project, node: Node) -> bool:
    """Detached already. A commit hook is declared durable too, but runs under the deadline."""
    opened = [item.value for item in contexts_around(node)]
    takers = [outer for outer in node.ancestors() if isinstance(outer, Call)]
    return is_detached_function(project, node.scope) or any(
        calls_role(project, each, "detach") for each in (*opened, *takers)
    )
