"""The cost of a query, or of a wait for a pooled connection, a shared lock or a child process."""

from msgspec.structs import replace

from deadline_lint.budget.costs import Cost, Site, unresolved
from deadline_lint.budget.leaves import label_of, limited_wait, site_of
from deadline_lint.program.project import Project
from deadline_lint.semantics.resources.databases import databases_of
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.resources.waits import NOUNS, has_ended, resource_wait
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit
from deadline_lint.syntax.nodes import Node


def resource_costs(project: Project, node: Node) -> list[Cost]:
    wait = resource_wait(project, node)
    if wait is None or has_ended(project, wait):
        return []
    kind, limit = wait.spec.kind, wait.limit
    if kind == "commit":
        return [unresolved(label_of(node), site_of(project, node), "a commit is never cut", "wait")]
    noun = NOUNS[kind]
    is_cut, client = wait.spec.watched and is_under_ingress(project, node), None
    if kind == "query" and limit.kind == "unlimited":
        known = databases_of(project, project.member(node.scope.module).folder)
        is_cut, limit = is_cut and known.are_watched, UNKNOWN if known.may_be_limited else limit
        if known.count > 1:
            noun += f" on one of {known.count} databases"
        if known.first:
            module = project.open(known.first[0])
            client = Site(project.absolute(module), *module.lines.position(known.first[1]))
    if is_cut and limit.seconds is None:
        limit = Limit("unlimited")
    cost = limited_wait(project, "wait", node, limit, wait.is_asynchronous, is_cut)
    return [replace(cost, note=", ".join(filter(None, (noun, cost.note))), client=client)]
