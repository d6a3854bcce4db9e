"""Makes sure that a place which starts to mind the deadline stops only the request's own work."""

from collections import deque

from deadline_lint.facts.flow import exits, following, handlers_around, loops_around
from deadline_lint.facts.nodes import Call, Node
from deadline_lint.fixes.draft import Draft
from deadline_lint.fixes.edits import Declined
from deadline_lint.fixes.guards import detach
from deadline_lint.fixes.routes import Link, Routes, duty_at, reachable, routes_to
from deadline_lint.fixes.writes import may_write, write_after, write_before
from deadline_lint.model.errors import covers, error_types
from deadline_lint.model.retries import decorating, retry_at
from deadline_lint.project.project import Project

_MOST_GUARDS = 6
# How many calls up an earlier write still counts as part of the same operation.
_OPERATION_DEPTH = 4
_DUTIES = {"cleanup": "cleanup", "background": "background work"}


def where(node: Node) -> str:
    return f"{node.scope.module.path}:{node.line}"


def protect(draft: Draft, node: Node, writes: bool) -> None:
    """Adds the guards that `node` needs once it can stop, or marks the fix as unsafe.

    `writes` says whether stopping at `node` can itself lose a write.
    """
    project = draft.project
    if duty_at(project, node) != "work":
        raise Declined("it is cleanup, which must run after the deadline too")
    routes = routes_to(project, node.scope)
    if not routes.complete:
        draft.unsafe("it has too many callers to show that none is cleanup")
        return
    durable = _outermost([link for link in routes.links if link.duty != "work"], routes, node)
    if durable and not _serves_requests(routes, durable, node):
        raise Declined(f"only {_describe(durable[0])} reaches it")
    second_writes = _second_writes(draft, node, writes, routes, durable)
    guarded = [*durable, *second_writes]
    if second_writes and (
        len(guarded) > _MOST_GUARDS or not _serves_requests(routes, guarded, node)
    ):
        draft.unsafe(
            f"it may cut off a write that follows another, at {where(second_writes[0].node)}"
        )
        guarded = durable
    if len(durable) > _MOST_GUARDS:
        raise Declined(f"{len(durable)} places share it, such as {_describe(durable[0])}")
    for link in guarded:
        _guard(draft, link)


def _describe(link: Link) -> str:
    return f"the {_DUTIES.get(link.duty, 'second write')} at {where(link.node)}"


def _guard(draft: Draft, link: Link) -> None:
    if draft.project.config.time_left_function:
        raise Declined(f"{_describe(link)} shares it, and only `deadlines` can detach that")
    try:
        detach(draft, link.node, link.is_call)
    except Declined as reason:
        raise Declined(f"{_describe(link)} shares it, and cannot be detached: {reason}") from None


def _outermost(links: list[Link], routes: Routes, node: Node) -> list[Link]:
    """Less those that a deadline can only get to through another of them."""
    exposed = reachable(routes.entries, [link for link in routes.links if link not in links])
    return [link for link in links if link.caller in exposed]


def _serves_requests(routes: Routes, guarded: list[Link], node: Node) -> bool:
    open_links = [link for link in routes.links if link not in guarded]
    return node.scope in reachable(routes.entries, open_links)


def _second_writes(
    draft: Draft, node: Node, writes: bool, routes: Routes, guarded: list[Link]
) -> list[Link]:
    """The calls above `node` at which it first comes to stand between two writes."""
    project = draft.project
    earlier = write_before(project, node)
    later = write_after(project, node) is not None
    if earlier and (writes or later):
        draft.unsafe(f"it may cut off a write that follows the one at {where(earlier)}")
        return []
    found: list[Link] = []
    start = (node.scope, earlier is not None, later)
    pending, seen = deque([(start, 0)]), {start}
    while pending:
        (function, before, after), depth = pending.popleft()
        for link in routes.into.get(function, ()) if depth < _OPERATION_DEPTH else ():
            if link in guarded or link in found:
                continue
            wrote = before or write_before(project, link.node) is not None
            will_write = after or write_after(project, link.node) is not None
            if wrote and (will_write or (writes and _writes_by(project, link, node))):
                found.append(link)
            elif (state := (link.caller, wrote, will_write)) not in seen:
                seen.add(state)
                pending.append((state, depth + 1))
    return found


def _writes_by(project: Project, link: Link, node: Node) -> bool:
    """A general helper, such as `request(method, path)`, writes only for some of its callers."""
    is_general = isinstance(node, Call) and link.callee is node.scope and may_write(project, node)
    return not (is_general and isinstance(link.node, Call)) or may_write(project, link.node)


def refuse_to_spin(draft: Draft, node: Node, error: str) -> None:
    """Once the budget is spent every attempt fails at once, so an endless retry would never end."""
    project = draft.project
    places = [
        node,
        *(link.node for link in routes_to(project, node.scope).links if link.duty == "work"),
    ]
    for place in places:
        retries = [retry_at(project, loop) for loop in loops_around(place)]
        retries += decorating(project, place.scope) if place.scope.kind == "function" else ()
        if any(each and not each.bounded for each in retries) or _loops_on(project, place, error):
            draft.unsafe(f"the loop around {where(place)} would go on for ever once time is spent")
            return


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
