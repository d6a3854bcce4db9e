"""Every retry in a piece of code, from a library or hand-written."""

from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.liveness import Cover
from deadline_lint.semantics.retries.loops import retry_loop
from deadline_lint.semantics.retries.places import may_be_policy, may_come_back, may_put_back
from deadline_lint.semantics.retries.policies import applied_to, set_on_class, used_at
from deadline_lint.semantics.retries.recursion import retry_by_putting_back, retry_by_recursion
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.deadline_contexts import is_interrupted, scopes_around
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.nodes import Assign, Call, Def, Loop, Node


@remembered(None)
def retry_at(project: Project, node: Node) -> Retry | None:
    """The retry that a loop, a call or a decorator is."""
    if isinstance(node.parent, Def) and node in node.parent.decorators:
        return applied_to(project, node.parent, node) if node.parent.kind == "def" else None
    if isinstance(node, Loop) and node.body.statements:
        return used_at(project, node) or retry_loop(project, node)
    if isinstance(node, Call) and node.name == node.scope.name:
        return retry_by_recursion(project, node) or used_at(project, node)
    if isinstance(node, Assign) and node.scope.kind == "class":
        return set_on_class(project, node)
    if not isinstance(node, Call):
        return None
    found = used_at(project, node) if may_be_policy(project, node) else None
    if not found and may_come_back(project, node):
        found = retry_by_recursion(project, node)
    return found or (retry_by_putting_back(project, node) if may_put_back(project, node) else None)


def retries(project: Project, nodes: list[Node]) -> Iterator[Retry]:
    for node in nodes:
        if (
            isinstance(node, Loop | Call)
            or isinstance(node.parent, Def)
            or node.scope.kind == "class"
        ):
            if (found := retry_at(project, node)) and not found.is_fallback:
                yield found


def cover_of(retry: Retry) -> Cover | None:
    """A timeout scope ends a retry only if its attempts and sleeps can be cancelled."""
    return is_interrupted if retry.cancellable else _never_cancelled


def _never_cancelled(project: Project, node: Node) -> bool:
    """Only the project's own kind of scope, such as an alarm, can stop blocking code."""
    return any(not scope.spec.names for scope in scopes_around(project, node))
