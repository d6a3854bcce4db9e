"""Calls that a request starts, but that are not its own work."""

from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, says
from deadline_lint.semantics.queues.hand_offs import handoff, outcome
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.syntax.flow import passed_to
from deadline_lint.syntax.nodes import Call, Node, last_word


def is_start_up_migration(project: Project, site: Node) -> bool:
    """Even where the first request sets it off, it has to run to its end."""
    name = site.name if isinstance(site, Call) else last_word(site)
    return says(project, name, "migration-word") and says(project, site.scope.name, "start-up-word")


def is_left_running(project: Project, site: Node) -> bool:
    """Whether it is given to a task, a pool or a thread that its function does not wait for."""
    taker = passed_to(site)
    if taker and calls_role(project, taker, "own-thread"):
        # A function that goes on to read the thread's output waits for it as well.
        return fates(project, taker).isdisjoint(("waited", "returned")) and not site.scope.yields
    queued = handoff(project, taker) if taker else None
    if queued is None or queued.spec.kind not in ("task", "pool") or queued.spec.supervised:
        return False
    return outcome(project, queued).isdisjoint(("waited", "returned"))
