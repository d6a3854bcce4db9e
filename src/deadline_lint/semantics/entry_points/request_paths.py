"""Finds a shortest chain of calls from a handler to a place.

The cheap question comes first: how near a handler seems to be, by the names that are written.
Only the mentions that can lie on a chain of that length are parsed and confirmed.

That first walk can cross thousands of files. So it goes by stored links between functions' names,
and opens none of them: an edit that changes no link leaves every walk standing.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.bounds import LONGEST_REQUEST_PATH, MOST_DEAD_ENDS
from deadline_lint.program.callers import Candidate, candidates, confirm, is_trusted, receiver_above
from deadline_lint.program.edges import Edge
from deadline_lint.program.feasibility import dead_end
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.entry_points.handlers import RequestHandler, handler_of
from deadline_lint.semantics.entry_points.liveness import Cover, Place, scope_at
from deadline_lint.semantics.entry_points.offline import is_offline, is_registered_offline
from deadline_lint.semantics.entry_points.registrations import of_family
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.timeouts.deadline_contexts import is_detached, is_detached_function
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import passed_to
from deadline_lint.syntax.nodes import Call, Node
from deadline_lint.syntax.scopes import Scope

# There is no path, or none was found by a search that could not look everywhere.
NoPath = Literal["none", "incomplete"]
# A path and a qualified name, which outlast an edit. A few functions of a file may share one.
_Name = tuple[str, str]


class RequestPath(Struct, frozen=True):
    handler: RequestHandler
    # From the handler down to the place.
    edges: tuple[Edge, ...] = ()

    @property
    def is_doubtful(self) -> bool:
        return any(edge.certainty == "name" for edge in self.edges)


class _Search(Struct, frozen=True):
    cover: Cover | None
    # The references that an earlier try showed to lead nowhere.
    dead_ends: frozenset[Node] = frozenset()
    by_name: bool = True


def request_path(project: Project, place: Place, cover: Cover | None = None) -> RequestPath | None:
    found = seek_request_path(project, place, cover)
    return found if isinstance(found, RequestPath) else None


def seek_request_path(project: Project, place: Place, cover: Cover | None) -> RequestPath | NoPath:
    """A shortest path from a handler to `place` that can run, and on which nothing covers it.

    One with a match by name is given only if there is no other.
    """
    if isinstance(place, Node) and not _is_open(project, place, cover):
        return "none"
    function = scope_at(place)
    if not function.name and function.parent:  # a lambda is reached through where it is written
        is_registered = is_registered_offline(project, function.node)
        return "none" if is_registered else seek_request_path(project, function.node, cover)
    found = _feasible(project, place, _Search(cover))
    if isinstance(found, RequestPath) and found.is_doubtful:
        certain = _feasible(project, place, _Search(cover, by_name=False))
        return certain if isinstance(certain, RequestPath) else found
    return found


def _feasible(project: Project, place: Place, search: _Search) -> RequestPath | NoPath:
    for calls in range(LONGEST_REQUEST_PATH + 1):
        while isinstance(
            found := _path(project, scope_at(place), calls, search, None), RequestPath
        ):
            edge = dead_end(found.edges, place if isinstance(place, Node) else None)
            if edge is None:
                return found
            if len(search.dead_ends) >= MOST_DEAD_ENDS:
                return "incomplete"
            search = replace(search, dead_ends=search.dead_ends | {edge.node})
    return found


def seems_on_request_path(project: Project, function: Scope) -> Literal["yes"] | NoPath:
    """What the names suggest, with no call confirmed. Unless it says yes, there is no path."""
    for calls in range(LONGEST_REQUEST_PATH + 1):
        if (found := _seems_near(project, _name_of(function), calls)) == "yes":
            break
    return found


@cached
def _seems_near(project: Project, function: _Name, calls: int) -> Literal["yes"] | NoPath:
    if _names_a_handler(project, *function):
        return "yes"
    callers, found = _callers_by_name(project, *function) if calls else ([], "none")
    for caller in callers:
        above = _seems_near(project, caller, _calls_left(function, caller, calls))
        if above == "yes":
            return above
        found = above if above == "incomplete" else found
    return found


@cached
def _path(
    project: Project, function: Scope, calls: int, search: _Search, receiver: Scope | None
) -> RequestPath | NoPath:
    """`receiver` is the class that `self` must be of for the path below to be taken."""
    if (seeming := _seems_near(project, _name_of(function), calls)) != "yes":
        return seeming
    if (handler := handler_of(project, function)) and _is_served(project, handler, receiver):
        return RequestPath(handler)
    if not calls or is_offline(project, function) or is_detached_function(project, function):
        return "none"
    callers, found = possible_callers(project, function)
    for caller, mentions in callers.items():
        left = _calls_left(_name_of(function), _name_of(caller), calls)
        above: RequestPath | Literal["yes"] | NoPath = _seems_near(project, _name_of(caller), left)
        for mention in mentions if above == "yes" else ():
            edge = confirm(project, function, mention)
            if edge and _may_take(project, edge, search):
                for needed in receiver_above(project, edge, receiver):
                    if isinstance(
                        above := _path(project, caller, left, search, needed), RequestPath
                    ):
                        return RequestPath(above.handler, (*above.edges, edge))
        found = "incomplete" if above == "incomplete" else found
    return found


def _may_take(project: Project, edge: Edge, search: _Search) -> bool:
    is_allowed = edge.node not in search.dead_ends and (search.by_name or edge.certainty != "name")
    return is_allowed and carries_request(project, edge, search.cover)


def _is_served(project: Project, handler: RequestHandler, receiver: Scope | None) -> bool:
    """The base of the project's own views leads only to the subclasses that are routed."""
    return not (handler.is_of_own_view and receiver) or bool(of_family(project, receiver))


def _calls_left(function: _Name, caller: _Name, calls: int) -> int:
    """A nested function counts as part of the one around it."""
    return calls if caller == (function[0], function[1].rpartition(".")[0]) else calls - 1


def _name_of(function: Scope) -> _Name:
    return function.module.path, function.qualname


@cached
def _named(project: Project, path: str, name: str) -> list[Scope]:
    mentions = project.open(path).mentions(name.rpartition(".")[2]) if name else []
    found = (each.scope for each in mentions if each.form == "definition")
    return [each for each in found if each.qualname == name]


@concluded
def _names_a_handler(project: Project, path: str, name: str) -> bool:
    return any(handler_of(project, each) for each in _named(project, path, name))


@concluded
def _callers_by_name(project: Project, path: str, name: str) -> tuple[list[_Name], NoPath]:
    found = [possible_callers(project, each) for each in _named(project, path, name)]
    callers = dict.fromkeys(_name_of(each) for callers, _ in found for each in callers)
    return [*callers], "none" if all(rest == "none" for _, rest in found) else "incomplete"


@cached
def possible_callers(
    project: Project, function: Scope
) -> tuple[dict[Scope, list[Candidate]], NoPath]:
    """By their place in the source, those in the function's own file first."""
    found: dict[Scope, list[Candidate]] = {}
    if is_offline_file(project, function.module):
        return found, "none"
    mentions, complete = candidates(project, function)
    for each in sorted(mentions, key=lambda each: each.caller.module is not function.module):
        caller = each.caller
        if caller.kind == "function" and caller is not function:
            found.setdefault(caller, []).append(each)
    return found, "none" if complete else "incomplete"


def carries_request(project: Project, edge: Edge, cover: Cover | None) -> bool:
    site = edge.site
    if not is_trusted(project, edge) or is_registered_offline(project, site):
        return False
    while _is_open(project, site, cover) and not _runs_after_response(project, site):
        if site.scope.name or not site.scope.parent:
            return True
        if is_registered_offline(project, site := site.scope.node):
            break
    return False


def _runs_after_response(project: Project, site: Node) -> bool:
    return not isinstance(site, Call) and calls_role(project, passed_to(site), "after-response")


def _is_open(project: Project, site: Node, cover: Cover | None) -> bool:
    return not is_detached(project, site) and not (cover and cover(project, site))
