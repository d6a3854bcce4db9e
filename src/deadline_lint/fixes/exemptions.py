"""The routes that need a budget of their own, because their fixed waits cannot fit the app's."""

from math import ceil

from msgspec import Struct

from deadline_lint.budget.declared import ingress_budget
from deadline_lint.budget.handlers import handler_budget
from deadline_lint.budget.spans import exceeds
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.endpoints import endpoints_in, run_for
from deadline_lint.syntax.module import Module


class Exemption(Struct):
    # As the middleware's `routes=` takes it, such as `POST /reports/*`.
    route: str
    # Room for the fixed waits, on top of the usual budget.
    seconds: int
    path: str
    line: int


def exemptions_in(project: Project, module: Module) -> list[Exemption]:
    found: list[Exemption] = []
    for endpoint in endpoints_in(project, module):
        if budget := ingress_budget(project, endpoint):
            waits = handler_budget(project, endpoint, run_for(project, endpoint))
            fixed, line = waits.tree.span.fixed, waits.site.line
            routes = map(_as_glob, waits.routes) if exceeds(fixed, budget) else ()
            found += (Exemption(each, ceil(fixed + budget), module.path, line) for each in routes)
    return found


def _as_glob(route: str) -> str:
    """A segment that holds a parameter becomes `*`."""
    method, _, path = route.rpartition(" ")
    segments = path.removeprefix("^").removesuffix("$").removeprefix("/").split("/")
    glob = "".join("/*" if {*each} & {*"{<([\\"} else f"/{each}" for each in segments)
    return f"{method} {glob}".lstrip()
