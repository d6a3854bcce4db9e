"""Which endpoints reach each finding.

A worker walks up from the finding to handlers, and lists what each endpoint of its own files runs.
The two are joined at the end, so an edit to one endpoint leaves other files' findings standing.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from deadline_lint.checks import RULES
from deadline_lint.findings import Finding, Step
from deadline_lint.program.bounds import MOST_VISITS_FOR_REACH, exceeds
from deadline_lint.program.callers import confirm, receiver_above
from deadline_lint.program.edges import Edge
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import lineage
from deadline_lint.run.analysis import Fault
from deadline_lint.semantics.entry_points.endpoints import endpoints_in, run_for
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.liveness import Cover, scope_at
from deadline_lint.semantics.entry_points.offline import is_offline
from deadline_lint.semantics.entry_points.request_paths import (
    carries_request,
    possible_callers,
    seems_on_request_path,
)
from deadline_lint.semantics.one_time import is_one_time
from deadline_lint.semantics.timeouts.deadline_contexts import is_detached_function
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Node
from deadline_lint.syntax.scopes import Scope


class Listed(Struct, array_like=True):
    """An endpoint, as plain data."""

    step: Step
    # The keys of the functions that it runs, and of the classes that its view is one of.
    runs: list[str]
    classes: list[str]


class Reached(NamedTuple):
    """A handler from which a finding is reached."""

    key: str
    # The class that `self` must be of, if any.
    receiver: str = ""
    at_first_use: bool = False
    # Its file, if it is an endpoint by itself, so that no other file's endpoint can run it.
    path: str = ""


def _key(scope: Scope | None) -> str:
    return f"{scope.module.path} {scope.qualname}" if scope else ""


def listed_in(project: Project, module: Module) -> list[Listed]:
    return [
        Listed(
            Step(project.absolute(module), each.handler.function.node.line, each.name),
            [*map(_key, run_for(project, each))],
            [*map(_key, lineage(project, each.view))] if each.view else [],
        )
        for each in endpoints_in(project, module)
    ]


def handlers_above(project: Project, fault: Fault, every: bool) -> list[Reached]:
    """That of the fault's trace first; then, if `every`, all that surely lead to it."""
    if not (fault.path and fault.hit):
        return []
    found = [_reached(project, fault.path.handler.function, None, False)]
    # A fault in the set-up is shown at one of its uses, whose endpoints are not all of them.
    if every and not RULES[fault.finding.code].at_set_up:
        place = fault.hit.place or fault.hit.node
        once = isinstance(place, Node) and is_one_time(project, place)
        above, is_cut = _walk(project, scope_at(place).named, once, fault.hit.unless)
        # One that is cut short may not have come as far as the trace's own handler.
        found += above + found if is_cut else above
        fault.finding.has_more_endpoints = is_cut
    return found


def _reached(project: Project, handler: Scope, receiver: Scope | None, once: bool) -> Reached:
    endpoints = endpoints_in(project, handler.module)
    is_own = any(each.handler.function is handler and not each.view for each in endpoints)
    return Reached(_key(handler), _key(receiver), once, handler.module.path if is_own else "")


@cached
def _walk(
    project: Project, start: Scope, once: bool, cover: Cover | None
) -> tuple[list[Reached], bool]:
    """Nearest first, and whether it stopped at the bound."""
    states: list[tuple[Scope, Scope | None, bool]] = [(start, None, once)]
    seen, found, helpers = set(states), [], 0
    for function, receiver, once in states:
        if handler_of(project, function):
            found.append(_reached(project, function, receiver, once))
        else:
            helpers += 1
        if exceeds(project, helpers, MOST_VISITS_FOR_REACH):
            continue
        for edge in _edges_from_requests(project, function, cover):
            for needed in receiver_above(project, edge, receiver):
                state = edge.caller.named, needed, once or is_one_time(project, edge.site)
                if state not in seen:
                    seen.add(state)
                    states.append(state)
    return found, exceeds(project, helpers, MOST_VISITS_FOR_REACH)


@cached
def _edges_from_requests(project: Project, function: Scope, cover: Cover | None) -> list[Edge]:
    """A match by name is left out: one wrong match can bring in every endpoint."""
    if is_offline(project, function) or is_detached_function(project, function):
        return []
    edges = (
        confirm(project, function, mention)
        for caller, mentions in possible_callers(project, function)[0].items()
        if seems_on_request_path(project, caller) == "yes"
        for mention in mentions
    )
    return [e for e in edges if e and e.certainty != "name" and carries_request(project, e, cover)]


def name_endpoints(reached: Iterable[tuple[Finding, list[Reached]]], listed: list[Listed]) -> None:
    """Starts each trace at an endpoint, and fills in those that reach each finding."""
    running = defaultdict(list)
    for each in sorted(listed, key=lambda each: (each.step.path, each.step.line)):
        for key in each.runs:
            running[key].append(each)

    def endpoints(handlers: Iterable[Reached]) -> list[Step]:
        found = (
            each.step
            for handler in handlers
            for each in running[handler.key]
            if not (handler.receiver and each.classes) or handler.receiver in each.classes
        )
        return list(dict.fromkeys(found))

    for finding, (traced, *others) in reached:
        usual = endpoints(each for each in others if not each.at_first_use)
        finding.endpoints = usual or endpoints(others)
        finding.at_first_use = bool(finding.endpoints) and not usual
        heads = endpoints([traced])
        head = next((each for each in heads if each in finding.endpoints), next(iter(heads), None))
        if head and not RULES[finding.code].at_set_up:
            first, *rest = finding.trace
            is_same = (first.path, first.line) == (head.path, head.line)
            hook = Step(first.path, first.line, f"runs {traced.key.rpartition(' ')[2]}")
            finding.trace = [head, *([] if is_same else [hook]), *rest]
