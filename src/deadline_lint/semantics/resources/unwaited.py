"""Calls that a request starts, but that are not its own work."""

from deadline_lint.program.callees import functions
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, libraries, library_bases
from deadline_lint.program.roles import calls_role, says
from deadline_lint.program.values import Class
from deadline_lint.semantics.queues.hand_offs import handoff, outcome
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.semantics.queues.waits import Waiting
from deadline_lint.syntax.flow import guards, passed_to
from deadline_lint.syntax.nodes import (
    Call,
    Node,
    Suite,
    is_none,
    is_on_self,
    is_op,
    last_word,
    operands,
)


def is_unshared(project: Project, site: Node) -> bool:
    return _is_start_up_migration(project, site) or _is_left_running(project, site)


def _is_start_up_migration(project: Project, site: Node) -> bool:
    """Even where the first request sets it off, it has to run to its end."""
    name = site.name if isinstance(site, Call) else last_word(site)
    return says(project, name, "migration-word") and says(project, site.scope.name, "start-up-word")


def _is_left_running(project: Project, site: Node) -> bool:
    """Whether it is given to a task, a pool or a thread that its function does not wait for."""
    taker = passed_to(site)
    if taker and _schedules(project, taker):
        return True
    if taker and _makes_thread(project, taker):
        # A function that goes on to read the thread's output waits for it as well.
        return fates(project, taker).isdisjoint(("waited", "returned")) and not site.scope.yields
    queued = handoff(project, taker) if taker else None
    if queued is None or queued.spec.kind not in ("task", "pool") or queued.spec.supervised:
        return False
    return outcome(project, queued).isdisjoint(("waited", "returned"))


def _schedules(project: Project, call: Call) -> bool:
    """The project's own queue, going by its name, and by an answer that nobody reads."""
    statement = call.parent if is_op(call.parent, "await") else call
    is_unread = statement and (statement.parent is None or isinstance(statement.parent, Suite))
    is_named = is_unread and says(project, call.name, "scheduling-word")
    return bool(is_named and functions(project, call.func))


def _makes_thread(project: Project, call: Call) -> bool:
    values = evaluate(project, call.func) if call.keyword("target") else ()
    bases = (e for v in values if isinstance(v, Class) for e in library_bases(project, v.scope))
    table = project.catalog.role("own-thread")
    return calls_role(project, call, "own-thread") or any(each in table for each in bases)


def threads_joined(project: Project, wait: Waiting) -> list[Call] | None:
    """The calls that made them, as far as they are known. `None` for a wait of another kind."""
    values = libraries(project, wait.node.func)
    table = project.catalog.role("own-thread")
    threads = [each for each in values if each.name.partition("()")[0] in table]
    return [call for each in threads for call in each.origins[:1]] if threads else None


def noun_for(project: Project, wait: Waiting) -> str:
    return "queued work" if threads_joined(project, wait) is None else "a thread"


def is_housekeeping(project: Project, wait: Waiting) -> bool:
    """A wait for a thread to come up, or to wind up, and not for its work."""
    node, made = wait.node, threads_joined(project, wait)
    if made is None:
        return _is_handshake(wait)
    own = [each for each in made if each.scope is node.scope]
    if not own or in_cleanup(project, node):
        return True
    between = (e for e in node.scope.calls if own[0].end < e.start < node.start)
    return any(says(project, each.name, "winding-word") for each in between)


def _is_handshake(wait: Waiting) -> bool:
    """An object's wait for its own thread, behind `if self._loop is None`."""
    unset = (operands(test, "is") for test, outcome in guards(wait.node) if outcome)
    is_lazy = any(parts and is_on_self(parts[0]) and is_none(parts[-1]) for parts in unset)
    return is_lazy and wait.subject is not None and is_on_self(wait.subject)
