"""Where the runtime is sure to be running, and so to end the waits that it watches."""

from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.applications import (
    App,
    applications,
    apps_of,
    has_own_middleware,
    ingress_of,
    uses_runtime,
)
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.timeouts.deadline_contexts import starts_budget
from deadline_lint.storage.conclusions import concluded
from deadline_lint.syntax.nodes import Node


def is_under_ingress(project: Project, node: Node) -> bool:
    """Whether a request that gets here has a deadline. Ask it at each call on the way, too."""
    module = node.scope.module
    if not uses_runtime(project, module):
        return False
    handler = handler_of(project, node.scope.named)
    if handler and (apps := apps_of(project, handler)):
        is_covered = all(_has_deadline(project, app) for app in apps)
    else:
        is_covered = _covers_service(project, project.member(module).folder)
    return is_covered or starts_budget(project, node)


def _has_deadline(project: Project, app: App) -> bool:
    return bool(ingress_of(project, app)) or has_own_middleware(project, app)


@concluded
def _covers_service(project: Project, folder: str) -> bool:
    """Whether each of its apps has an ingress. With no app in sight, any ingress will do."""
    member, catalog = project.workspace.member_of(folder), project.catalog
    frameworks = sorted({spec.framework for spec in catalog.applications.names.values()})
    found = (app for framework in frameworks for app in applications(project, framework))
    apps = [app for app in found if project.beside(member, [app.node.scope.module.path])]
    if apps:
        return all(_has_deadline(project, app) for app in apps)
    ingresses = (name.split(".") for name in catalog.role("ingress").names)
    return any(project.beside(member, project.mentioning(*words)) for words in ingresses)
