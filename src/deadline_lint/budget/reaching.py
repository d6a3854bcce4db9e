"""The handlers from which a request surely gets to a place: the count of `check` and `budget`."""

from typing import NamedTuple

from deadline_lint.budget.steps import calls_of_closure, is_taken, wrappers_of
from deadline_lint.program.bounds import MOST_NEEDS
from deadline_lint.program.callers import confirm, edges_into, receiver_above
from deadline_lint.program.edges import Edge
from deadline_lint.program.feasibility import Needs, needs_at, through
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.liveness import Cover, Place, scope_at
from deadline_lint.semantics.entry_points.request_paths import (
    possible_callers,
    request_path,
    seems_on_request_path,
)
from deadline_lint.semantics.one_time import is_one_time
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.nodes import Node
from deadline_lint.syntax.scopes import Scope


class Start(NamedTuple):
    function: Scope
    # The class that `self` must be of, if any.
    receiver: Scope | None = None


def handlers_reaching(project: Project, place: Place, cover: Cover | None = None) -> list[Start]:
    """Nearest first. Not by a match by name, one-time work, or a way that its guards rule out."""
    path = request_path(project, place, cover)
    if path is None or path.is_doubtful:
        return []
    if not isinstance(place, Node):
        return _walk(project, place, Needs(), cover)
    needs = None if is_one_time(project, place) else needs_at(project, place)
    return [] if needs is None else _walk(project, scope_at(place), needs, cover)


@cached
def _walk(project: Project, first: Scope, needs: Needs, cover: Cover | None) -> list[Start]:
    ways = [(Start(first), needs)]
    seen = {Start(first): [needs]}
    for (function, receiver), needs in ways:
        for edge in _steps_into(project, function):
            passage = through(project, edge, needs, receiver)
            if passage is None or (cover and cover(project, edge.site)):
                continue
            for each in receiver_above(project, edge, receiver):
                known = seen.setdefault(above := Start(edge.caller, each), [])
                asked = passage.needs if len(known) < MOST_NEEDS else Needs()
                if not any(earlier <= asked for earlier in known):
                    known.append(asked)
                    ways.append((above, asked))
    return [each for each in seen if handler_of(project, each.function)]


@cached
def _steps_into(project: Project, function: Scope) -> list[Edge]:
    """A match by name is left out: one wrong match can bring in every endpoint."""
    edges = _uses(project, function) if function.name else edges_into(project, function).edges
    found = [e for e in edges if is_taken(project, e) and not is_one_time(project, e.site)]
    for outer in [*function.functions_outwards()][1:] if calls_of_closure(function) else ():
        for edge in _uses(project, outer):
            if any(function is each for _, each in wrappers_of(project, edge.caller)):
                found.append(edge)
    return found


def _uses(project: Project, function: Scope) -> list[Edge]:
    """Most mentions are refused without a parse, so that comes before the look further up."""
    mentions = (each for group in possible_callers(project, function)[0].values() for each in group)
    edges = (confirm(project, function, each) for each in mentions)
    sure = (each for each in edges if each and each.certainty != "name")
    return [each for each in sure if seems_on_request_path(project, each.caller.named) == "yes"]
