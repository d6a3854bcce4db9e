"""Finds the calls that lead from a handler to a place.

The search runs upwards over mentions in the text, and only the chain that it finds is parsed, to
confirm it. What it rules out is kept for later searches. That changes no answer: the result is
always the first of the shortest chains that hold.
"""

from msgspec import Struct

from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Node
from deadline_lint.facts.scopes import Scope
from deadline_lint.model.handlers import RequestHandler, handler_of, may_nest_handlers
from deadline_lint.model.offline import (
    has_offline_decorator,
    is_offline,
    is_offline_file,
    is_registered_offline,
)
from deadline_lint.model.reach import Cover, Place, scope_at
from deadline_lint.model.scopes import is_detached, is_detached_function
from deadline_lint.project.callers import Mention, Use, confirm, is_distinctive, mentions, uses
from deadline_lint.project.memo import remembered
from deadline_lint.project.project import Project

Edge = tuple[Scope, Mention]

# In a large program some chain of a dozen calls leads almost anywhere, and shows nothing.
_LONGEST_CHAIN = 8


class RequestPath(Struct, frozen=True):
    handler: RequestHandler
    # The calls from the handler down to the place, each with the function that it enters.
    steps: tuple[tuple[Use, Scope], ...] = ()


class _RuledOut(Struct):
    edges: set[Edge] = set()
    # For a function, the number of calls within which no handler leads to it.
    within: dict[Scope, int] = {}


def request_path(project: Project, place: Place, cover: Cover | None = None) -> RequestPath | None:
    """A shortest path from a handler to `place` on which nothing covers it."""
    if isinstance(place, Node) and (
        is_detached(project, place) or (cover and cover(project, place))
    ):
        return None
    function = scope_at(place)
    if not function.name and function.parent:  # a lambda is reached through where it is written
        is_registered = is_registered_offline(project, function.node)
        return None if is_registered else request_path(project, function.node, cover)
    path = _path_to(project, function, None)
    if path and cover and not all(_carries_request(project, *step, cover) for step in path.steps):
        return _path_to(project, function, cover)
    return path


def may_be_on_request_path(project: Project, module: Module, offset: int) -> bool:
    """A test that does not parse the place itself. When it says no, there is no path."""
    outer = module.scope.outlined_at(offset)
    if outer.kind != "function":
        return False
    return _path_to(project, _searched(project, outer, offset), None) is not None


@remembered(None)
def _ruled_out(project: Project, cover: Cover | None) -> _RuledOut:
    return _RuledOut()


@remembered(None)
def _path_to(project: Project, function: Scope, cover: Cover | None) -> RequestPath | None:
    ruled_out = _ruled_out(project, cover)
    while found := _nearest_handler(project, function, ruled_out):
        handler, edges = found
        steps = []
        for callee, mention in edges:  # from the handler down, as many searches share that end
            use = confirm(project, callee, mention)
            if use is None or not _carries_request(project, use, callee, cover):
                ruled_out.edges.add((callee, mention))
                break
            steps.append((use, callee))
        else:
            return RequestPath(handler, tuple(steps))
    return None


def _serves(project: Project, function: Scope) -> bool:
    return not is_offline(project, function) and not is_detached_function(project, function)


@remembered(False)
def _carries_request(project: Project, use: Use, callee: Scope, cover: Cover | None) -> bool:
    node = use.call or use.node
    if not (use.certain or is_distinctive(callee.name)) or not _serves(project, callee):
        return False
    if (
        is_detached(project, node)
        or is_registered_offline(project, node)
        or (cover and cover(project, node))
    ):
        return False
    caller = use.caller
    if caller.parent is None or (
        caller.name and (caller.parent.kind != "function" or handler_of(project, caller))
    ):
        return True
    # The search may have passed over this nested function, so its own uses are checked here.
    outside = (each for each in uses(project, caller) if each.caller.start < caller.start)
    return any(
        _carries_request(project, each, caller, cover) for each in outside
    ) or may_nest_handlers(project, caller.parent)


def _nearest_handler(
    project: Project, start: Scope, ruled_out: _RuledOut
) -> tuple[RequestHandler, list[Edge]] | None:
    """The handler, and the mentions that lead from it down to `start`."""
    came_from: dict[Scope, Edge | None] = {start: None}
    searched: dict[Scope, int] = {}
    level = [start]
    for calls_left in range(_LONGEST_CHAIN, -1, -1):
        level = [each for each in level if ruled_out.within.get(each, -1) < calls_left]
        for function in level:
            if handler := handler_of(project, function):
                return handler, _edges_from(function, came_from)
        searched.update(dict.fromkeys(level, calls_left))
        edges = (
            [edge for function in level for edge in _callers(project, function)]
            if calls_left
            else []
        )
        level = []
        for caller, edge in edges:
            if caller not in came_from and edge not in ruled_out.edges:
                came_from[caller] = edge
                level.append(caller)
    ruled_out.within.update(searched)
    return None


def _edges_from(function: Scope, came_from: dict[Scope, Edge | None]) -> list[Edge]:
    edges = []
    while edge := came_from[function]:
        edges.append(edge)
        function = edge[0]
    return edges


@remembered()
def _callers(project: Project, function: Scope) -> list[tuple[Scope, Edge]]:
    if is_offline_file(project, function.module) or has_offline_decorator(project, function):
        return []
    found = (each for each in mentions(project, function) if each.outer.kind == "function")
    return [(_searched(project, each.outer, each.offset), (function, each)) for each in found]


def _searched(project: Project, outer: Scope, offset: int) -> Scope:
    """A function stands for those nested in it, unless they may be handlers."""
    return outer.scope_at(offset) if may_nest_handlers(project, outer) else outer
