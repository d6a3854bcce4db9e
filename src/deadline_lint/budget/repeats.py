"""The cost of loops and retries."""

from collections.abc import Sequence
from math import ceil, inf

from msgspec.structs import replace

from deadline_lint.budget.backoffs import library_pauses, strategy_pauses
from deadline_lint.budget.costs import Cost, group, unresolved
from deadline_lint.budget.leaves import excerpt, in_turn, site_of
from deadline_lint.budget.spans import (
    capped,
    duration,
    repeated,
    single_wait,
    stopping_at_deadline,
)
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import calls_role, names_of
from deadline_lint.program.values import Written
from deadline_lint.semantics.retries.failure_kinds import only_refusals
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.client_defaults import policy_of
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.nodes import Call, Loop, Node, is_op, operands


def turns_of(project: Project, loop: Loop) -> float | None:
    """How often a loop can go round, where the code says."""
    if retry := retry_at(project, loop):
        return _attempts(project, retry)
    source = loop.source
    if loop.target and isinstance(source, Call) and source.name == "range":
        bounds = [number(project, each) for each in source.positional]
        known = [each for each in bounds if each is not None]
        start, stop, step = [0, *known, 1][len(known) > 1 :][:3] if known else (0, 0, 0)
        return max(0, ceil((stop - start) / step)) if known == bounds and step else None
    values = evaluate(project, source) if loop.target else ()
    if len(values) != 1 or not isinstance(values[0], Written):
        return None
    literal = values[0].node
    # A list that is kept in a local may have been added to since.
    is_final = literal is source or is_op(literal, "tuple") or literal.scope.kind != "function"
    items = operands(literal, "list", "tuple", "set") if is_final else []
    return len(items) if items and not any(is_op(each, "star") for each in items) else None


def loop_cost(project: Project, loop: Loop, body: Sequence[Cost]) -> Cost:
    if retry := retry_at(project, loop):
        return retry_cost(project, retry, body)
    label = (
        f"for each of {excerpt(loop.source)}" if loop.target else f"while {excerpt(loop.source)}"
    )
    cost = in_turn(project, label, loop.source, body)
    if (turns := turns_of(project, loop)) is None:
        return in_doubt(cost, "counted once, as its turns are not known")
    return replace(cost, span=repeated(cost.span, turns), times=turns, note=f"{turns:,.0f} times")


def retry_cost(project: Project, retry: Retry, attempt: Sequence[Cost]) -> Cost:
    """A loop's sleeps are part of each attempt; a library's pauses come between them."""
    site, attempts = site_of(project, retry.node), _attempts(project, retry)
    once = group("sequence", "retry", site, attempt)
    if attempts is None and not retry.time_limit:
        return in_doubt(once, "counted once, as its attempts are not known")
    times = attempts or inf
    note = f"{times:,.0f} attempts" if times < inf else "no limit on attempts"
    cost = replace(once, span=repeated(once.span, times), times=times, note=note)
    pauses = _pauses(project, retry, times - 1)
    if pauses != 0:
        span = single_wait(pauses or 0, awaited=retry.cancellable)
        backoff = Cost("wait", "backoff", site, span, "all the pauses between attempts")
        if pauses is None:
            backoff = unresolved("backoff", site, "how long it pauses is not known")
        cost = group("sequence", "retry with backoff", site, [cost, backoff])
    if retry.time_limit:
        # An attempt that starts just before the limit runs its course, after one more pause.
        pause = _pauses(project, retry, 1) or 0
        span = capped(cost.span, retry.time_limit + pause + once.span.seconds)
        note = ", ".join(filter(None, (cost.note, f"stops after {duration(retry.time_limit)}")))
        return replace(cost, span=span, note=note)
    if _stops_at_deadline(project, retry):
        span = stopping_at_deadline(cost.span, once.span.heedless)
        return replace(cost, span=replace(span, fixed=once.span.fixed))
    return cost


def in_doubt(cost: Cost, doubt: str) -> Cost:
    return replace(cost, doubt=doubt, complete=False)


def _attempts(project: Project, retry: Retry) -> float | None:
    """A loop that only a refusal sends round, such as a name that is taken, ends soon enough."""
    if retry.bounded:
        return retry.attempts
    is_refused = retry.failures.errors and only_refusals(project, retry.failures)
    return None if retry.kind == "loop" and is_refused and not retry.failures.statuses else inf


def _settings(retry: Retry) -> list[Node]:
    return list(origins(retry.node.source if isinstance(retry.node, Loop) else retry.node))


def _stops_at_deadline(project: Project, retry: Retry) -> bool:
    return retry.timed and (
        retry.policy is None
        or any(
            calls_role(project, each, "stop-deadline", "deadline-retry")
            for each in _settings(retry)
        )
    )


def _pauses(project: Project, retry: Retry, count: float) -> float | None:
    if retry.policy is None or not (retry.pauses or retry.policy.waits_by_default):
        return 0
    calls = [each for each in _settings(retry) if isinstance(each, Call)]
    policy = next((call for call in calls if policy_of(project, call.func)), None)
    if policy is None:
        return None
    for name in names_of(project, policy.func):
        if (total := library_pauses(project, name, policy, count)) is not None:
            return total
    return strategy_pauses(project, retry.pauses[0], policy, count) if retry.pauses else None
