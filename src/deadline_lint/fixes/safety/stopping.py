"""Makes sure that a place which starts to mind the deadline stops only the request's own work."""

import re
from collections import deque

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.safety.callers import Link, Routes, duty_at, is_shielded, reachable
from deadline_lint.fixes.safety.guards import detach
from deadline_lint.fixes.safety.writes import may_write, write_after, write_before
from deadline_lint.program.project import Project
from deadline_lint.semantics.caught_errors import covers, error_types
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.liveness import Place, scope_at
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.retries.finding import decorating, retry_at
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import exits, following, handlers_around, loops_around
from deadline_lint.syntax.nodes import Call, Node
from deadline_lint.syntax.scopes import Scope

_MOST_GUARDS = 6
# How many calls up an earlier write still counts as part of the same operation.
_OPERATION_DEPTH = 4
# Nearer than this, two calls from one function are followed separately.
_EVERY_PATH_DEPTH = 2
_CLEANS_UP = re.compile(
    r"_*(?:a|async_)?(?:close|commit|roll_?back|release|unlock|tear_?down|clean_?up|shutdown|abort)"
    r"(?:_|$)"
)
_DUTIES = {"cleanup": "cleanup", "background": "background work"}


def where(node: Node) -> str:
    return f"{node.scope.module.path}:{node.line}"


def protect(draft: Draft, place: Place, writes: bool, most_guards: int = _MOST_GUARDS) -> None:
    """Adds the guards that `place` needs once it can stop, or marks the fix as unsafe.

    `writes` says whether stopping there can itself lose a write. Second writes are detached only
    while that takes no more than `most_guards` guards in all.
    """
    project, function = draft.project, scope_at(place)
    if isinstance(place, Node) and duty_at(project, place) != "work":
        raise Declined("it is cleanup, which must run after the deadline too")
    routes = draft.routes(function)
    if hidden := next((each for each in routes.into if _is_called_by_syntax(each)), None):
        draft.unsafe(f"cleanup may reach it through `{hidden.name}`, whose uses cannot be found")
    if (
        function in routes.entries
        and _CLEANS_UP.match(function.name)
        and not handler_of(project, function)
    ):
        draft.unsafe(f"`{function.name}` may be cleanup, and its callers cannot be found")
    if not routes.complete:
        draft.unsafe("it has too many callers to show that none is cleanup")
        return
    durable = _durable_links(routes)
    if durable and not _serves_requests(routes, durable, function):
        raise Declined(f"only {_describe(durable[0])} reaches it")
    if len(durable) > _MOST_GUARDS:
        raise Declined(f"{len(durable)} places share it, such as {_describe(durable[0])}")
    second_writes = []
    if isinstance(place, Node) and (earlier := _write_in_progress(project, place, writes)):
        draft.unsafe(f"it may cut off a write that follows the one at {where(earlier)}")
    else:
        second_writes = _second_writes(project, place, writes, routes, durable)
    guarded = [*durable, *second_writes]
    if second_writes and (
        len(guarded) > most_guards
        or not _serves_requests(routes, guarded, function)
        or not all(_can_guard(draft, link) for link in second_writes)
    ):
        first = where(second_writes[0].node)
        draft.unsafe(f"it may cut off a write that follows another, at {first}")
        guarded = durable
    for link in guarded:
        _guard(draft, link)


def shield(draft: Draft, call: Call, second_writes: bool = True) -> None:
    """Detaches whatever must finish and leads to `call`, which will mind the deadline unedited."""
    project = draft.project
    routes = draft.routes(call.scope)
    if not routes.into or is_shielded(project, call):
        return
    writes = second_writes and may_write(project, call)
    duty = duty_at(project, call)
    if duty != "work" or (writes and write_before(project, call)):
        _guard(draft, Link(call, call.scope, duty, is_call=True))
        return
    guarded = _durable_links(routes)
    guarded += _second_writes(project, call, True, routes, guarded) if writes else ()
    for link in guarded:
        _guard(draft, link)


def _is_called_by_syntax(function: Scope) -> bool:
    """As `del locks[key]` calls `__delitem__`."""
    return function.name in ("__setitem__", "__delitem__", "__setattr__", "__delattr__")


def _can_guard(draft: Draft, link: Link) -> bool:
    try:
        _guard(Draft(draft.project, draft.module, draft.settings), link)
    except Declined:
        return False
    return True


def _describe(link: Link) -> str:
    return f"the {_DUTIES.get(link.duty, 'second write')} at {where(link.node)}"


def _guard(draft: Draft, link: Link) -> None:
    if draft.project.settings(link.node.scope.module).time_left_function:
        raise Declined(f"{_describe(link)} shares it, and only `deadlines` can detach that")
    try:
        detach(draft, link)
    except Declined as reason:
        raise Declined(f"{_describe(link)} shares it, and cannot be detached: {reason}") from None


def _durable_links(routes: Routes) -> list[Link]:
    """Cleanup and background work, less what a deadline only gets to through more of the same."""
    exposed = reachable(routes.entries, [link for link in routes.links if link.duty == "work"])
    return [link for link in routes.links if link.duty != "work" and link.caller in exposed]


def _serves_requests(routes: Routes, guarded: list[Link], function: Scope) -> bool:
    open_links = [link for link in routes.links if link not in guarded]
    return function in reachable(routes.entries, open_links)


def _write_in_progress(project: Project, node: Node, writes: bool) -> Call | None:
    """An earlier write of the same function, if `node` or what follows it writes too."""
    earlier = write_before(project, node)
    return earlier if earlier and (writes or write_after(project, node)) else None


def _second_writes(
    project: Project, place: Place, writes: bool, routes: Routes, guarded: list[Link]
) -> list[Link]:
    """The calls above `place` at which it first comes to stand between two writes."""
    found: list[Link] = []
    # What comes after each step is only looked into once a write is known to come before.
    steps: tuple[Node, ...] = (place,) if isinstance(place, Node) else ()
    start = (scope_at(place), any(write_before(project, each) for each in steps))
    pending, seen = deque([(start, steps, 0)]), {start}
    while pending:
        (function, before), below, depth = pending.popleft()
        for link in routes.into.get(function, ()) if depth < _OPERATION_DEPTH else ():
            if link in guarded or link in found:
                continue
            path = (*below, link.node)
            wrote = before or write_before(project, link.node) is not None
            if wrote and (
                (writes and _writes_by(project, link, place))
                or any(write_after(project, each) for each in path)
            ):
                found.append(link)
            elif depth < _EVERY_PATH_DEPTH or (link.caller, wrote) not in seen:
                seen.add((link.caller, wrote))
                pending.append(((link.caller, wrote), path, depth + 1))
    return found


def _writes_by(project: Project, link: Link, place: Place) -> bool:
    """A general helper, such as `request(method, path)`, writes only for some of its callers."""
    is_general = (
        isinstance(place, Call) and link.callee is place.scope and may_write(project, place)
    )
    return not (is_general and isinstance(link.node, Call)) or may_write(project, link.node)


def refuse_to_spin(draft: Draft, node: Node, error: str) -> None:
    """Once the budget is spent every attempt fails at once, so an endless retry would never end."""
    project = draft.project
    links = draft.routes(node.scope).open_links
    near = {node, *(link.node for link in links if link.callee is node.scope)}
    for place in (node, *(link.node for link in links)):
        # Far above, a loop that no request is seen to reach is a daemon's, which has no deadline.
        if _spins(project, place, error) and (place in near or request_path(project, place)):
            draft.unsafe(f"the loop around {where(place)} would go on for ever once time is spent")
            return


@remembered(False)
def _spins(project: Project, place: Node, error: str) -> bool:
    retries = [retry_at(project, loop) for loop in loops_around(place)]
    retries += decorating(project, place.scope) if place.scope.kind == "function" else ()
    return any(each and not each.bounded for each in retries) or _loops_on(project, place, error)


def _loops_on(project: Project, place: Node, error: str) -> bool:
    """Whether a `while` loop that counts nothing goes round again after this error."""
    for clause in handlers_around(place):
        caught = error_types(project, clause.type)
        if covers(project, caught, error) or covers(project, caught, "builtins.TimeoutError"):
            loop = next(iter(loops_around(clause)), None)
            if loop is None or loop.target or retry_at(project, loop) or clause.parent is None:
                return False
            rest = [*clause.body.statements, *following(clause.parent, loop.body)]
            return exits(rest) <= {"next", "continue"} or "continue" in exits(
                clause.body.statements
            )
    return False
