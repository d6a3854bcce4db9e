"""Which endpoints reach each finding.

A worker walks up from the finding to handlers, and lists what each endpoint of its own files runs.
The two are joined at the end, so an edit to one endpoint leaves other files' findings standing.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from deadline_lint.budget.reaching import handlers_reaching
from deadline_lint.checks import RULES
from deadline_lint.findings import Finding, Step
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import lineage
from deadline_lint.run.analysis import Fault
from deadline_lint.run.weighing import weigh
from deadline_lint.semantics.entry_points.endpoints import endpoints_in, run_for
from deadline_lint.semantics.one_time import is_one_time
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Node
from deadline_lint.syntax.scopes import Scope


class Listed(Struct, array_like=True):
    """An endpoint, as plain data."""

    step: Step
    # The key of each function that it runs, with what that is to it.
    runs: dict[str, str]
    # The keys of the classes that its view is one of.
    classes: list[str]


class Reached(NamedTuple):
    """A handler from which a finding is reached."""

    key: str
    # The class that `self` must be of, if any.
    receiver: str = ""
    # Its file, if it is an endpoint by itself, so that no other file's endpoint can run it.
    path: str = ""


def _key(scope: Scope | None) -> str:
    return f"{scope.module.path} {scope.qualname}" if scope else ""


def listed_in(project: Project, module: Module) -> list[Listed]:
    return [
        Listed(
            Step(project.absolute(module), each.handler.function.node.line, each.name),
            {_key(function): kind for function, kind in run_for(project, each).items()},
            [*map(_key, lineage(project, each.view))] if each.view else [],
        )
        for each in endpoints_in(project, module)
    ]


def handlers_above(project: Project, fault: Fault, is_ranked: bool) -> list[Reached]:
    """That of the fault's trace first; then, if its rank depends on them, all that lead to it."""
    finding, hit, path = fault.finding, fault.hit, fault.path
    if is_ranked:
        weigh(project, fault)
    if not (path and hit):
        return []
    found = [_reached(project, path.handler.function, path.receiver)]
    # A fault in the set-up is shown at one of its uses, whose endpoints are not all of them.
    if is_ranked and not (finding.is_local or finding.is_vendored or RULES[finding.code].at_set_up):
        place = hit.place or hit.node
        found += (_reached(project, *e) for e in handlers_reaching(project, place, hit.unless))
        # A policy that is given to a client once holds for every request after.
        retry = retry_at(project, hit.node)
        lasts = hit.set_up or (retry and retry.kind == "transport")
        finding.is_unreached = not (found[1:] or lasts)
        sites = [place, *(edge.site for edge in path.edges)] if finding.is_unreached else []
        finding.at_first_use = any(isinstance(e, Node) and is_one_time(project, e) for e in sites)
    return found


def _reached(project: Project, handler: Scope, receiver: Scope | None) -> Reached:
    endpoints = endpoints_in(project, handler.module)
    is_own = any(each.handler.function is handler and not each.view for each in endpoints)
    return Reached(_key(handler), _key(receiver), handler.module.path if is_own else "")


def name_endpoints(reached: Iterable[tuple[Finding, list[Reached]]], listed: list[Listed]) -> None:
    """Starts each trace at an endpoint, and fills in those that reach each finding."""
    running = defaultdict(list)
    for each in sorted(listed, key=lambda each: (each.step.path, each.step.line)):
        for key in each.runs:
            running[key].append(each)

    def endpoints(handler: Reached) -> list[Listed]:
        wanted = handler.receiver
        return [
            e for e in running[handler.key] if not (wanted and e.classes) or wanted in e.classes
        ]

    for finding, (traced, *others) in reached:
        finding.endpoints = [*{e.step: None for handler in others for e in endpoints(handler)}]
        # Middleware runs for any request, so none is put before it. A hook seldom acts on a GET.
        heads = [each.step for each in endpoints(traced) if each.runs[traced.key] != "middleware"]
        if heads and not RULES[finding.code].at_set_up:
            head = min(heads, key=lambda e: (e not in finding.endpoints, e.note.startswith("GET ")))
            first, *rest = finding.trace
            is_same = (first.path, first.line) == (head.path, head.line)
            hook = Step(first.path, first.line, f"runs {traced.key.rpartition(' ')[2]}")
            finding.trace = [head, *([] if is_same else [hook]), *rest]
