"""The cost of a query, or of a wait for a pooled connection, a shared lock or a child process."""

from msgspec.structs import replace

from deadline_lint.budget.costs import Cost
from deadline_lint.budget.databases import databases_for, is_write
from deadline_lint.budget.leaves import limited_wait, unknown
from deadline_lint.program.project import Project
from deadline_lint.program.roles import says
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.resources.waits import NOUNS, ResourceWait, has_ended, resource_wait
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit
from deadline_lint.syntax.nodes import Node


def resource_costs(project: Project, node: Node) -> list[Cost]:
    wait = resource_wait(project, node)
    if wait is None or has_ended(project, wait):
        return []
    if wait.spec.kind == "commit":
        return [unknown(project, node, "a commit is never cut", "wait")]
    is_cut = wait.spec.watched and is_under_ingress(project, node)
    if wait.spec.kind == "query" and wait.limit.kind == "unlimited":
        return _query_costs(project, wait, is_cut)
    return [_cost(project, wait, NOUNS[wait.spec.kind], wait.limit, is_cut)]


def _query_costs(project: Project, wait: ResourceWait, is_cut: bool) -> list[Cost]:
    found, noun = databases_for(project, wait), NOUNS["query"]
    if found and all(each.is_private for each in found):
        return []
    is_cut = is_cut and all(each.is_watched for each in found)
    if is_cut and (writes := is_write(project, wait.node)) is not False:
        is_uncut = says(project, wait.name, "read-cutting-driver") or any(
            each.has_uncut_writes for each in found
        )
        if is_uncut and writes:
            is_cut, noun = False, "a write, which the runtime does not cut"
        elif is_uncut or (writes and any(each.autocommits for each in found)):
            return [unknown(project, wait.node, "it may be a write that is never cut", "wait")]
    if (count := len({each.identity for each in found})) > 1:
        noun += f" on one of {count} databases"
    limit = UNKNOWN if any(each.may_be_limited for each in found) else wait.limit
    cost = _cost(project, wait, noun, limit, is_cut)
    return [replace(cost, client=found[0].site if found else None)]


def _cost(project: Project, wait: ResourceWait, noun: str, limit: Limit, is_cut: bool) -> Cost:
    if is_cut and limit.seconds is None:
        limit = Limit("unlimited")
    cost = limited_wait(project, "wait", wait.node, limit, wait.is_asynchronous, is_cut)
    return replace(cost, note=", ".join(filter(None, (noun, cost.note))))
