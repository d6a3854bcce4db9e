"""The handlers from which a request surely gets to a place: the count of `check` and `budget`."""

from typing import NamedTuple

from deadline_lint.budget.steps import calls_of_closure, is_a_choice, is_taken, wrappers_of
from deadline_lint.program.bounds import MOST_CHOICES, MOST_NEEDS
from deadline_lint.program.callers import confirm, edges_into, foreseen_match
from deadline_lint.program.edges import Edge
from deadline_lint.program.feasibility import Needs, needs_at, through
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import receiver_above
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.liveness import Cover, Place, scope_at
from deadline_lint.semantics.entry_points.request_paths import (
    FunctionName,
    functions_named,
    name_of,
    names_a_handler,
    possible_callers,
    request_path,
    seems_on_request_path,
)
from deadline_lint.semantics.one_time import is_one_time
from deadline_lint.storage.conclusions import concluded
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
    ways = [(Start(first), needs, 0)]
    seen = {Start(first): [(needs, 0)]}
    served = _served_above(project, name_of(first.named))
    for (function, receiver), needs, choices in ways:
        callers = served.intersection(_callers(project, *name_of(function.named)))
        paths = frozenset([function.module.path, *(path for path, _ in callers)])
        steps = _steps_into(project, function, paths)
        for edge in (each for each in steps if name_of(each.caller.named) in served):
            passage = through(project, edge, needs, receiver)
            if passage is None or (cover and cover(project, edge.site)):
                continue
            # Where the class is already fixed, this is the same choice as the one below.
            chosen = choices + (receiver is None and is_a_choice(project, edge))
            if chosen > MOST_CHOICES:
                continue
            for each in receiver_above(project, edge, receiver):
                known = seen.setdefault(above := Start(edge.caller, each), [])
                asked = passage.needs if len(known) < MOST_NEEDS else Needs()
                if not any(earlier <= asked and fewer <= chosen for earlier, fewer in known):
                    known.append((asked, chosen))
                    ways.append((above, asked, chosen))
    return [each for each in seen if handler_of(project, each.function)]


@cached
def _served_above(project: Project, first: FunctionName) -> frozenset[FunctionName]:
    """The functions between it and any handler. Above a hub most ways lead to none.

    This goes by stored steps, so an edit has only those in its own file confirmed again.
    """
    order, below = [first], {first: list[FunctionName]()}
    for name in order:
        for caller in _callers(project, *name):
            order += [] if caller in below else [caller]
            below.setdefault(caller, []).append(name)
    pending = [name for name in order if names_a_handler(project, *name)]
    found = {*pending}
    while pending:
        pending += (fresh := {*below[pending.pop()]} - found)
        found |= fresh
    return frozenset(found)


@concluded
def _callers(project: Project, path: str, name: str) -> list[FunctionName]:
    functions = functions_named(project, path, name)
    steps = (edge for each in functions for edge in _steps_into(project, each, None))
    return sorted({name_of(edge.caller.named) for edge in steps})


@cached
def _steps_into(project: Project, function: Scope, paths: frozenset[str] | None) -> list[Edge]:
    """A match by name is left out: one wrong match can bring in every endpoint."""
    is_lambda = not function.name
    edges = edges_into(project, function).edges if is_lambda else _uses(project, function, paths)
    found = [e for e in edges if is_taken(project, e) and not is_one_time(project, e.site)]
    for outer in [*function.functions_outwards()][1:] if calls_of_closure(function) else ():
        for edge in _uses(project, outer, paths):
            if any(function is each for _, each in wrappers_of(project, edge.caller)):
                found.append(edge)
    return found


def _uses(project: Project, function: Scope, paths: frozenset[str] | None) -> list[Edge]:
    """Cheapest first: what can be told without a parse, the look further up, and then the parse."""
    mentions = (each for group in possible_callers(project, function)[0].values() for each in group)
    wanted = (each for each in mentions if paths is None or each.caller.module.path in paths)
    likely = (
        each
        for each in wanted
        if (each.table or foreseen_match(project, function, each.mention) not in (None, "name"))
        and seems_on_request_path(project, each.caller.named) == "yes"
    )
    edges = (confirm(project, function, each) for each in likely)
    return [each for each in edges if each and each.certainty != "name"]
