"""Where code is reached from: a request, other live code, or only offline code and cleanup."""

from collections import deque
from collections.abc import Callable, Iterator

from msgspec import Struct

from deadline_lint.facts.flow import is_awaited, passed_to
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Node
from deadline_lint.facts.scopes import Scope
from deadline_lint.model.handlers import RequestHandler, handler_of, may_nest_handlers
from deadline_lint.model.offline import (
    in_cleanup,
    is_cleanup_function,
    is_offline,
    is_offline_file,
    is_registered_offline,
    under_main_guard,
)
from deadline_lint.model.scopes import is_detached, is_detached_function
from deadline_lint.project.callers import Mention, Use, confirm, is_distinctive, mentions, uses
from deadline_lint.project.memo import remembered
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import entry_for, library_bases

# A place in the code, or the start of a function.
Place = Node | Scope
# Whether something at a call, such as a timeout scope, covers all that the call reaches.
Cover = Callable[[Project, Node], bool]

# How many functions one search may visit, which keeps a hub of the call graph cheap.
_MOST_VISITS = 300
_MOST_CONFIRMATIONS = 60


class RequestPath(Struct, frozen=True):
    handler: RequestHandler
    # The calls from the handler down to the place, each with the function that it enters.
    steps: tuple[tuple[Use, Scope], ...] = ()


def scope_at(place: Place) -> Scope:
    return place if isinstance(place, Scope) else place.scope


def is_live(project: Project, place: Place, cover: Cover | None = None) -> bool:
    """Whether anything but offline code and cleanup can get here with nothing covering it."""
    if isinstance(place, Node) and (
        in_cleanup(place) or is_detached(project, place) or (cover and cover(project, place))
    ):
        return False
    return bool(_exposed(project, scope_at(place), cover, True))


def serves_live_code(project: Project, node: Node) -> bool:
    """Whether something that is set up at import is kept for live code to use."""
    module = node.scope.module
    at_import = node.scope.kind != "function" and not under_main_guard(node)
    return at_import and not is_offline_file(project, module) and "__main__" not in module.code


def is_covered(project: Project, place: Place, cover: Cover) -> bool:
    """Whether `cover` holds here or in every caller, offline ones included."""
    return (isinstance(place, Node) and cover(project, place)) or not _exposed(
        project, scope_at(place), cover, False
    )


@remembered(True)
def _exposed(project: Project, start: Scope, cover: Cover | None, live_only: bool) -> bool:
    pending, seen = [(start, cover)], {(start, cover)}
    while pending and len(seen) < _MOST_VISITS:
        function, covering = pending.pop()
        if handler_of(project, function) or (live_only and _is_library_hook(project, function)):
            return True
        if (
            is_offline(project, function)
            or is_cleanup_function(function)
            or is_detached_function(project, function)
        ):
            if live_only:
                continue
            if function.kind != "function":
                return True
        used = False
        for use in _uses(project, function, live_only):
            used |= use is None or use.certain  # a match by name cannot show that there is no other
            if use is None:
                continue
            node = use.call or use.node
            if live_only and (
                in_cleanup(node)
                or is_detached(project, node)
                or is_registered_offline(project, use.node)
            ):
                continue
            if use.caller.kind != "function" and use.call is None and not under_main_guard(node):
                return True  # put in a table or a registry, from which anything may call it
            onward = (
                covering if (use.call or use.table) and not _is_spawned(project, node) else None
            )
            if onward and onward(project, node):
                continue
            if not onward and not live_only:
                return True
            if (use.caller, onward) not in seen:
                seen.add((use.caller, onward))
                pending.append((use.caller, onward))
        if not used and not (live_only and _is_entry_point(function)):
            return True
    return bool(pending)


def _uses(project: Project, function: Scope, live_only: bool) -> Iterator[Use | None]:
    """The function's uses by others. `None` stands for one in an offline file, left unparsed."""
    own = function.module
    for mention in mentions(project, function):
        module = mention.outer.module
        if mention.word and module is own and function.start <= mention.offset < function.end:
            continue
        if module is not own and is_offline_file(project, module):
            # A method that only tests call by name is there for a framework, or for dispatch.
            if live_only and not function.owner:
                yield None
        elif use := confirm(project, function, mention):
            if use.certain or is_distinctive(function.name) or module is own:
                yield use


def _is_library_hook(project: Project, function: Scope) -> bool:
    """A method that extends a library class's own is called by that library."""
    extends = function.owner is not None and f"super().{function.name}" in function.code
    if not extends or function.name.startswith("__") or is_offline(project, function):
        return False
    return bool(function.owner and library_bases(project, function.owner))


def _is_entry_point(function: Scope) -> bool:
    return function.name == "main" and function.owner is None


def _is_spawned(project: Project, call: Node) -> bool:
    taker = passed_to(call)
    spec = taker and entry_for(project, taker.func, project.catalog.enqueues)
    return bool(spec and not spec.supervised and not is_awaited(taker))  # type: ignore[arg-type]


def request_path(project: Project, place: Place, cover: Cover | None = None) -> RequestPath | None:
    """A shortest path from a handler to `place` on which nothing covers it."""
    if isinstance(place, Node) and (
        is_detached(project, place) or (cover and cover(project, place))
    ):
        return None
    return _path_to(project, scope_at(place), cover)  # type: ignore[no-any-return]


def may_be_on_request_path(project: Project, module: Module, offset: int) -> bool:
    """A test that hardly parses. When it says no, there is no path."""
    outer = module.scope.outlined_at(offset)
    function = _searched(project, outer, offset) if outer.kind == "function" else outer
    return _nearest_handler(project, function, frozenset()) is not None


Edge = tuple[Scope, Mention]


@remembered(None)
def _path_to(project: Project, function: Scope, cover: Cover | None) -> RequestPath | None:
    """Searches over mentions in the text, then parses only the chain found, to confirm it."""
    if not function.name and function.parent:  # a lambda is reached through where it is written
        outer = request_path(project, function.node, cover)
        return None if outer is None or is_registered_offline(project, function.node) else outer
    refuted: frozenset[Edge] = frozenset()
    for _ in range(_MOST_CONFIRMATIONS):
        found = _nearest_handler(project, function, refuted)
        if found is None:
            return None
        handler, edges = found
        steps = []
        for callee, mention in reversed(edges):
            use = confirm(project, callee, mention)
            if use is None or not _carries_request(project, use, callee, cover):
                refuted |= {(callee, mention)}
                break
            steps.append((use, callee))
        else:
            return RequestPath(handler, tuple(reversed(steps)))
    return None


def _serves(project: Project, function: Scope) -> bool:
    return not is_offline(project, function) and not is_detached_function(project, function)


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


@remembered(None)
def _nearest_handler(
    project: Project, start: Scope, refuted: frozenset[Edge]
) -> tuple[RequestHandler, list[Edge]] | None:
    """The handler, and the mentions that lead from it down to `start`."""
    came_from: dict[Scope, Edge | None] = {start: None}
    pending = deque([start])
    for _ in range(_MOST_VISITS):
        if not pending:
            break
        function = pending.popleft()
        handler, callers = _above(project, function)
        if handler:
            edges = []
            while edge := came_from[function]:
                edges.append(edge)
                function = edge[0]
            return handler, edges
        for caller, mention in callers:
            if caller not in came_from and not (refuted and (function, mention) in refuted):
                came_from[caller] = (function, mention)
                pending.append(caller)
    return None


@remembered((None, []))
def _above(
    project: Project, function: Scope
) -> tuple[RequestHandler | None, list[tuple[Scope, Mention]]]:
    if handler := handler_of(project, function):
        return handler, []
    if is_offline_file(project, function.module) or (
        "@" in function.header_code and not _serves(project, function)
    ):
        return None, []
    found = (each for each in mentions(project, function) if each.outer.kind == "function")
    return None, [(_searched(project, each.outer, each.offset), each) for each in found]


def _searched(project: Project, outer: Scope, offset: int) -> Scope:
    """A function stands for those nested in it, unless they may be handlers."""
    return outer.scope_at(offset) if may_nest_handlers(project, outer) else outer
