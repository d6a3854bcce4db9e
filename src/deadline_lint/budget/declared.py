"""Where a handler gets a budget from."""

from fnmatch import fnmatchcase

from deadline_lint.program.constants import literals, number, strings
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.applications import (
    Ingress,
    apps_of,
    ingress_of,
    member_uses_runtime,
    uses_runtime,
)
from deadline_lint.semantics.entry_points.endpoints import Endpoint
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.nodes import operands


@cached
def has_budget(project: Project) -> bool:
    """Whether a budget is set anywhere, or the move to one has begun."""
    members = project.workspace.members
    return any(each.config.budget or member_uses_runtime(project, each.folder) for each in members)


def may_have_budget(project: Project, endpoint: Endpoint) -> bool:
    """A test that follows no call, so that handlers with no budget cost a check nothing."""
    function = endpoint.handler.function
    if project.settings(function.module).budget or ingress_budget(project, endpoint):
        return True
    nodes = [*function.node.decorators, *(function.calls if function.holds("with") else ())]
    return any((scope := time_scope(project, node)) and scope.spec.budget for node in nodes)


def ingress_budget(project: Project, endpoint: Endpoint) -> float | None:
    """Where several apps could serve the endpoint, the most generous budget among them."""
    if not uses_runtime(project, endpoint.handler.function.module):
        return None
    ingresses = (ingress_of(project, app) for app in apps_of(project, endpoint.handler))
    budgets = [_budget_for(project, ingress, endpoint) for ingress in ingresses if ingress]
    return None if None in budgets else max(filter(None, budgets), default=None)


def _budget_for(project: Project, ingress: Ingress, endpoint: Endpoint) -> float | None:
    for table in literals(project, ingress.routes) if ingress.routes else ():
        for route, seconds in filter(None, (operands(i, "pair") for i in operands(table, "dict"))):
            if any(_matches(text, endpoint) for text in strings(project, route)):
                return number(project, seconds)
    return ingress.budget


def _matches(route: str, endpoint: Endpoint) -> bool:
    """`route` is as the middleware takes it: `/reports/*` or `POST /files`."""
    method, _, pattern = route.rpartition(" ")
    return any(
        fnmatchcase(path, pattern) and (not methods or method.strip().upper() in ("", *methods))
        for path, methods in endpoint.paths.items()
    )
