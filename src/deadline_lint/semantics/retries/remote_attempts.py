"""Whether what is repeated is a call to another service, and not a prompt or a local wait."""

from deadline_lint.program.callees import Descent
from deadline_lint.program.project import Project
from deadline_lint.program.roles import says
from deadline_lint.semantics.call_kinds import asks_a_person
from deadline_lint.semantics.caught_errors import is_own_error, short
from deadline_lint.semantics.effects.local_work import is_local_work
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.retries.retry import Failures
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import handlers_around, is_awaited
from deadline_lint.syntax.nodes import Call, words

_LOCKING = frozenset({"acquire", "flock", "lockf", "locking"})
_IDLE_WAITS = frozenset({"wait", "get", "receive", "recv", "join"})


def is_retrying(
    project: Project, work: list[Call], failures: Failures, pauses: bool, calls: list[Call]
) -> bool:
    """Whether going round on these failures is the code's own choice, and repeats remote work."""
    return (
        failures.seen
        and _is_remote(project, work, failures, pauses)
        and not asks_a_person(project, calls)
    )


def _is_remote(project: Project, work: list[Call], failures: Failures, pauses: bool) -> bool:
    """Whether the attempts look like calls to another service, and not prompts or local waits."""
    if (
        failures.statuses
        or failures.absorbed
        or any(_leaves_process(project, call) for call in work)
    ):
        return True
    errors = [short(name) for name in failures.errors]
    tried = [call for call in work if any(handlers_around(call))]
    spelled = {word for call in tried or work for word in words(call)}
    waits = [
        bool(waiting(project, e)) or e.name in ("wait", "result", "communicate") for e in tried
    ]
    only_waits = any(waits) and (all(waits) or errors == ["TimeoutExpired"])
    if spelled & _LOCKING and "pool" not in snake_case(" ".join(spelled)).split("_"):
        return False
    if errors and all("Lock" in name or (only_waits and "Timeout" in name) for name in errors):
        return False
    if set(errors) == {"TimeoutError"} and any(time_scope(project, call) for call in work):
        return not spelled & _IDLE_WAITS
    if any(own_parameter(call.func) for call in work) or any(
        says(project, each, "remote-error-word") for each in errors
    ):
        return True
    is_own = all(is_own_error(project, each) for each in failures.errors)
    if not is_own and any(says(project, each, "contention-word") for each in errors):
        # Only a database raises these. One that is picked by another message calls for a repair.
        if all(says(project, each.text, "contention-word") for each in failures.selectors):
            return True
    if pauses or (any(map(is_awaited, tried)) and not is_own):
        return not all(_stays_local(project, call) for call in work)
    return any(outbound(project, call) for call, _ in Descent(project, tried, (), may_call_out))


def _stays_local(project: Project, call: Call) -> bool:
    queued = handoff(project, call)
    return is_local_work(project, queued.work if queued else call.func)


def _leaves_process(project: Project, call: Call) -> bool:
    queued = handoff(project, call)
    return outbound(project, call) is not None or (
        queued is not None and queued.spec.kind == "broker"
    )
