"""Whether handed-off work is declared to outlive its request."""

from collections.abc import Iterator

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, lineage
from deadline_lint.program.roles import calls_role, calls_with_role
from deadline_lint.program.values import Class
from deadline_lint.semantics.declarations import is_declared
from deadline_lint.semantics.queues.hand_offs import Handoff
from deadline_lint.semantics.timeouts.deadline_contexts import is_detached_function
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.nodes import Call
from deadline_lint.syntax.scopes import Scope


def is_durable(project: Project, found: Handoff) -> bool:
    if calls_role(project, found.work, "detach") or is_declared(project, "durable", found.node):
        return True
    for job in _jobs(project, found):
        if is_declared(project, "durable", job) or is_detached_function(project, job):
            return True
    if found.inner is not None:
        return is_durable(project, found.inner)
    return any(_defers_to_commit(project, cls) for cls in _task_classes(project, found))


def _jobs(project: Project, found: Handoff) -> Iterator[Scope]:
    if found.target and found.target.owner:
        yield found.target.owner
    if work := (found.work.func if isinstance(found.work, Call) else found.work):
        yield from (each.scope for each in functions(project, work))


def _task_classes(project: Project, found: Handoff) -> Iterator[Scope]:
    task = found.target
    if task and task.owner and task.owner.kind == "class":
        yield task.owner
    for decorator in task.origins if task else ():
        if base := written(decorator, found.spec.base):
            yield from (
                value.scope for value in evaluate(project, base) if isinstance(value, Class)
            )


@remembered(False)
def _defers_to_commit(project: Project, task_class: Scope) -> bool:
    """Whether it overrides a way to enqueue with a commit hook, or leaves the sending to others."""
    words = project.catalog.enqueues.words
    methods = (method for cls in lineage(project, task_class) for method in cls.nested)
    return any(
        calls_with_role(project, method.calls, "commit-hook")
        or words.isdisjoint(call.name for call in method.calls)
        for method in methods
        if method.name in words
    )
