"""Waits for work that runs elsewhere, and what limits each."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.facts.arguments import own_parameter, written
from deadline_lint.facts.flow import dominates, following, guards, origins
from deadline_lint.facts.nodes import Call, Expr, Item, Loop, Name, Node, With, words
from deadline_lint.model.calls import library_targets
from deadline_lint.model.carriers import suspect_calls
from deadline_lint.model.constants import is_false
from deadline_lint.model.limits import Limit
from deadline_lint.model.queues import handoff, own_limit
from deadline_lint.pack_schema import Wait
from deadline_lint.project.memo import remembered
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import calls_role, entry_for, has_role, libraries


class Waiting(Struct, frozen=True):
    node: Call
    spec: Wait
    limit: Limit
    # The future, the futures or the queue.
    subject: Expr | None


@remembered(None)
def waiting(project: Project, call: Call) -> Waiting | None:
    table = project.catalog.waits
    if not (isinstance(call.func, Name) or table.may_end_in(call.name)):
        return None
    if (
        project.sliced
        and call.name == "get"
        and call.func.end not in suspect_calls(project, call.scope.module)
    ):
        if not any(handoff(project, each) for each in call.scope.calls if each.name != "get"):
            return None
    spec = next((entry for _, entry in library_targets(project, call, table)), None)
    if spec is None and call.keyword("timeout") or spec is None and call.name == "wait":
        spec = entry_for(project, call.func, table)
    if spec is None or is_false(project, written(call, spec.block)):
        return None
    if spec.needs and not written(call, spec.needs):
        return None
    subject = written(call, spec.subject) if spec.subject else getattr(call.func, "value", None)
    return Waiting(call, spec, own_limit(project, call, spec), subject)


def waitings(project: Project, nodes: list[Node]) -> Iterator[Waiting]:
    return (found for node in nodes if isinstance(node, Call) and (found := waiting(project, node)))


def is_finished(project: Project, wait: Waiting) -> bool:
    """Whether the future is known to be done, so that asking for its result does not wait."""
    subject, node = wait.subject, wait.node
    if subject is None:
        return False
    spelled = words(subject)
    for test, _ in [
        *guards(node),
        *((each, True) for outer in node.ancestors() for each in getattr(outer, "tests", ())),
    ]:
        if words(test) & spelled and words(test) & {
            "done",
            "ready",
            "successful",
            "failed",
            "empty",
            "state",
            "status",
            "cancelled",
        }:
            return True
    if isinstance(node.parent, Node) and any(
        isinstance(o, Loop) and o.target is None and words(o.source) & {"empty", "qsize"}
        for o in node.ancestors()
    ):
        return True
    sources = list(origins(subject))
    for each in (source for source in sources if isinstance(source, Call)):
        if (
            each is not node
            and (earlier := waiting(project, each))
            and earlier.spec.subject
            and not wait.spec.subject
        ):
            return True
    variables = {each.id for each in sources if isinstance(each, Name)}
    for earlier in waitings(project, [call for call in node.scope.calls if dominates(call, node)]):
        if (
            earlier.subject
            and earlier.spec.queued
            and earlier.spec.subject
            and words(earlier.subject) & variables
            and (earlier.limit.kind == "unlimited" or _raises_if_cut_short(project, earlier))
        ):
            return True
    makers = [each.origins[0] for each in libraries(project, subject) if each.origins]
    return any(
        joining_block(project, maker)
        and maker.scope is node.scope
        and not joining_block(project, maker).contains(node)
        for maker in makers
    ) or bool(
        own_parameter(subject)
        and not wait.spec.subject
        and "Future" in libraries_text(project, subject)
    )  # type: ignore[union-attr]


def libraries_text(project: Project, node: Node) -> str:
    return " ".join(each.name for each in libraries(project, node))


def _raises_if_cut_short(project: Project, wait: Waiting) -> bool:
    """It gets all the time left, and the next statement checks the budget."""
    is_whole = wait.limit.kind == "derived" and wait.limit.seconds is None
    return is_whole and calls_role(project, next(following(wait.node), None), "budget-check")


def joining_block(project: Project, maker: Call) -> With | None:
    """The `with` that waits for all of a pool's work when it ends."""
    item = maker.parent
    if (
        isinstance(item, Item)
        and isinstance(item.parent, With)
        and has_role(project, maker, "joining-pool")
    ):
        return item.parent
    return None
