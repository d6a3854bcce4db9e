"""Calls that a request starts, but that are not its own work."""

from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, says
from deadline_lint.semantics.queues.hand_offs import handoff, outcome
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.semantics.queues.waits import Waiting
from deadline_lint.syntax.flow import guards, passed_to
from deadline_lint.syntax.nodes import Call, Node, is_none, is_on_self, last_word, operands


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


def is_handshake(wait: Waiting) -> bool:
    """An object's wait for its own thread to come up, behind `if self._loop is None`."""
    unset = (operands(test, "is") for test, outcome in guards(wait.node) if outcome)
    is_lazy = any(parts and is_on_self(parts[0]) and is_none(parts[-1]) for parts in unset)
    return is_lazy and wait.subject is not None and is_on_self(wait.subject)
