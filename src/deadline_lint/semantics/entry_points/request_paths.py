"""Finds a short and sure chain of calls from a handler to a place.

The cheap question comes first: how near a handler seems to be, by the names that are written.
Only the mentions that can lie on a chain of that length are parsed and confirmed, and only on a
confirmed chain are guards and arguments read.

That first walk can cross thousands of files. So it goes by stored links between functions' names,
and opens none of them: an edit that changes no link leaves every walk standing.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.bounds import LONGEST_REQUEST_PATH, MOST_NEEDS, MOST_TRIES_FOR_SURENESS
from deadline_lint.program.callbacks import is_put_aside
from deadline_lint.program.callers import confirm
from deadline_lint.program.candidates import Candidate, candidates
from deadline_lint.program.doubts import (
    caveat_of,
    doubt_of,
    doubt_of_verbs,
    leads_nowhere,
)
from deadline_lint.program.edges import Edge
from deadline_lint.program.feasibility import Needs, allows_verbs, needs_at, through
from deadline_lint.program.name_matches import is_trusted
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import receiver_above
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.liveness import Cover, Place, scope_at
from deadline_lint.semantics.entry_points.offline import is_offline, is_registered_offline
from deadline_lint.semantics.entry_points.registrations import of_family
from deadline_lint.semantics.entry_points.request_handler import HTTP_METHODS, RequestHandler
from deadline_lint.semantics.entry_points.view_classes import is_left_out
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
FunctionName = tuple[str, str]


class RequestPath(Struct, frozen=True):
    handler: RequestHandler
    # From the handler down to the place.
    edges: tuple[Edge, ...] = ()
    # For each edge, what makes it doubtful, if anything.
    caveats: tuple[str, ...] = ()
    # The class that the handler's `self` must be of.
    receiver: Scope | None = None

    @property
    def is_doubtful(self) -> bool:
        return any(self.caveats)


class _Way(Struct, frozen=True):
    """A chain from the start of a function down to the place, and what it asks of a caller."""

    function: Scope
    needs: Needs = frozenset()
    # The class that `self` must be of.
    receiver: Scope | None = None
    edges: tuple[Edge, ...] = ()
    calls: int = 0
    doubt: int = 0
    caveats: tuple[str, ...] = ()


def request_path(project: Project, place: Place, cover: Cover | None = None) -> RequestPath | None:
    found = seek_request_path(project, place, cover)
    return found if isinstance(found, RequestPath) else None


def may_serve_requests(project: Project, place: Place, cover: Cover | None = None) -> bool:
    """For a fix, which must allow for every caller: no guard or argument rules a path out."""
    return isinstance(seek_request_path(project, place, cover, False), RequestPath)


def seek_request_path(
    project: Project, place: Place, cover: Cover | None, is_strict: bool = True
) -> RequestPath | NoPath:
    """The surest path from a handler to `place` that can run, and on which nothing covers it.

    One with a caveat is given only if there is no other.
    """
    if isinstance(place, Node) and not _is_open(project, place, cover):
        return "none"
    function = scope_at(place)
    if not function.name and function.parent:  # a lambda is reached through where it is written
        node = function.node
        if is_registered_offline(project, node) or (is_strict and is_put_aside(project, node)):
            return "none"
        return seek_request_path(project, node, cover, is_strict)
    if (seeming := seems_on_request_path(project, function)) != "yes":
        return seeming
    needs = needs_at(project, place) if is_strict and isinstance(place, Node) else Needs()
    return "none" if needs is None else _search(project, _Way(function, needs), cover, is_strict)


@cached
def _search(
    project: Project, start: _Way, cover: Cover | None, is_strict: bool
) -> RequestPath | NoPath:
    """Goes on with the way that promises the fewest calls and doubts in all.

    Each is queued with the calls that it still needs at least, and gives one longer way at a time.
    """
    queue: list[tuple[tuple[int, ...], int, _Way, int, Iterator[_Way]]] = []
    # The calls and doubts of the ways that have entered each function, by what they ask of it.
    entered: dict[Scope, dict[object, list[tuple[int, int]]]] = defaultdict(dict)
    numbers, tries, is_picky = count(), 0, is_strict
    found: NoPath = "none"

    def rank(way: _Way, left: int) -> tuple[int, ...]:
        return any(way.caveats), way.calls + left + way.doubt * is_picky, left, way.doubt

    def put(way: _Way, left: int, longer: Iterator[_Way] | None = None) -> None:
        if way.calls + left <= LONGEST_REQUEST_PATH:
            longer = longer or _longer(project, way, left, cover, is_strict)
            heappush(queue, (rank(way, left), -next(numbers), way, left, longer))

    put(start, 0)
    while queue:
        _, _, way, left, longer = heappop(queue)
        is_near = _nearness(project, way.function, left) == "yes"
        if is_near and (handler := _serving(project, way, is_strict)):
            return RequestPath(handler, way.edges, way.caveats, way.receiver)
        if not is_near or (above := next(longer, None)) is None:
            if way.calls + left == LONGEST_REQUEST_PATH and _is_cut(project, way.function, left):
                found = "incomplete"
            put(way, left + 1)
            continue
        put(way, left, longer)
        known = entered[above.function]
        state = above.needs, above.receiver, any(above.caveats), above.edges[0].call is None
        if state not in known and len(known) >= MOST_NEEDS and above.needs:
            found = "incomplete"
        elif all(
            above.calls < e[0] or (is_picky and above.doubt < e[1]) for e in known.get(state, ())
        ):
            known.setdefault(state, []).append((above.calls, above.doubt))
            put(above, way.calls + left - above.calls)
        if (tries := tries + 1) > MOST_TRIES_FOR_SURENESS and is_picky:
            is_picky = False
            queue = sorted((rank(each[2], each[3]), *each[1:]) for each in queue)
    return found


def _longer(
    project: Project, way: _Way, left: int, cover: Cover | None, is_strict: bool
) -> Iterator[_Way]:
    """By the callers through which a handler is `left` calls away, and no fewer."""
    for found, caller, rest in _above(project, way.function, left):
        if found != "yes" or (left > 1 and _nearness(project, caller, rest - 1) == "yes"):
            continue
        for edge in _edges(project, way.function, caller):
            receivers = receiver_above(project, edge, way.receiver)
            if receivers and carries_request(project, edge, cover):
                calls, edges = way.calls + left - rest, (edge, *way.edges)
                above = _Way(caller, Needs(), receivers[0], edges, calls)
                yield from _judged(project, above, way) if is_strict else [above]


@cached
def _nearness(project: Project, function: Scope, calls: int) -> Literal["yes"] | NoPath:
    """As `_seems_near`, by confirmed edges. All searches share it, so none tries a dead end."""
    found = _seems_near(project, name_of(function), calls)
    if found != "yes" or handler_of(project, function):
        return found
    if any(each[0] == "yes" for each in _above(project, function, calls)):
        return "yes"
    return "incomplete" if _is_cut(project, function, calls) else "none"


def _above(project: Project, function: Scope, calls: int) -> Iterator[tuple[str, Scope, int]]:
    """Each caller's nearness, with the calls that are left there."""
    if not calls or is_offline(project, function) or is_detached_function(project, function):
        return
    for caller, name, steps in _named_callers(project, function):
        found = _seems_near(project, name, calls - steps)
        if found == "yes" and any(_edges(project, function, caller)):
            yield _nearness(project, caller, calls - steps), caller, calls - steps
        elif found == "incomplete":
            yield found, caller, calls - steps


@cached
def _named_callers(project: Project, function: Scope) -> list[tuple[Scope, FunctionName, int]]:
    own, callers = name_of(function), possible_callers(project, function)[0]
    return [(e, name := name_of(e), -_calls_left(own, name, 0)) for e in callers]


def _edges(project: Project, function: Scope, caller: Scope) -> Iterator[Edge]:
    edges = (confirm(project, function, e) for e in possible_callers(project, function)[0][caller])
    return (each for each in edges if each and carries_request(project, each, None))


def _judged(project: Project, way: _Way, below: _Way) -> Iterator[_Way]:
    """With what it needs and how doubtful it is, unless its first edge rules it out."""
    edge = way.edges[0]
    passage = through(project, edge, below.needs, below.receiver)
    if passage and not leads_nowhere(project, edge, below.edges):
        caveat = caveat_of(project, edge, passage.is_unlikely)
        doubt = below.doubt + doubt_of(project, edge, caveat, below.doubt)
        if names_a_handler(project, *name_of(way.function)):
            handler = handler_of(project, way.function)
            doubt += doubt_of_verbs(handler.methods if handler else (), doubt)
        yield replace(way, needs=passage.needs, doubt=doubt, caveats=(caveat, *below.caveats))


@cached
def _is_cut(project: Project, function: Scope, left: int) -> bool:
    """Whether a bound hid some of its callers, or of theirs."""
    if left and possible_callers(project, function)[1] == "incomplete":
        return True
    return any(each[0] == "incomplete" for each in _above(project, function, left))


def _serving(project: Project, way: _Way, is_strict: bool) -> RequestHandler | None:
    handler = handler_of(project, way.function)
    if handler is None or not allows_verbs(way.needs, handler.methods or HTTP_METHODS):
        return None
    # The base of the project's own views leads only to the subclasses that are routed.
    is_routed = not (handler.is_of_own_view and way.receiver) or of_family(project, way.receiver)
    return handler if is_routed and not (is_strict and is_left_out(project, handler)) else None


def seems_on_request_path(project: Project, function: Scope) -> Literal["yes"] | NoPath:
    """What the names suggest, with no call confirmed. Unless it says yes, there is no path."""
    for calls in range(LONGEST_REQUEST_PATH + 1):
        if (found := _seems_near(project, name_of(function), calls)) == "yes":
            break
    return found


@cached
def _seems_near(project: Project, function: FunctionName, calls: int) -> Literal["yes"] | NoPath:
    if names_a_handler(project, *function):
        return "yes"
    callers, found = _callers_by_name(project, *function) if calls else ([], "none")
    for caller in callers:
        above = _seems_near(project, caller, _calls_left(function, caller, calls))
        if above == "yes":
            return above
        found = above if above == "incomplete" else found
    return found


def _calls_left(function: FunctionName, caller: FunctionName, calls: int) -> int:
    """A nested function counts as part of the one around it."""
    return calls if caller == (function[0], function[1].rpartition(".")[0]) else calls - 1


def name_of(function: Scope) -> FunctionName:
    return function.module.path, function.qualname


@cached
def functions_named(project: Project, path: str, name: str) -> list[Scope]:
    mentions = project.open(path).mentions(name.rpartition(".")[2]) if name else []
    found = (each.scope for each in mentions if each.form == "definition")
    return [each for each in found if each.qualname == name]


@concluded
def names_a_handler(project: Project, path: str, name: str) -> bool:
    return any(handler_of(project, each) for each in functions_named(project, path, name))


@concluded
def _callers_by_name(project: Project, path: str, name: str) -> tuple[list[FunctionName], NoPath]:
    found = [possible_callers(project, each) for each in functions_named(project, path, name)]
    callers = dict.fromkeys(name_of(each) for callers, _ in found for each in callers)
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


@cached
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
