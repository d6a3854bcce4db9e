"""Tells the request's own work, which may stop at the deadline, from what has to finish."""

from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.shared_state import is_midway
from deadline_lint.fixes.safety.writes import may_write
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, entry_for
from deadline_lint.semantics.entry_points.offline import is_cleanup_function
from deadline_lint.semantics.queues import hand_offs as queues
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.settings.catalog import Table, snake_case
from deadline_lint.syntax.flow import (
    assigned_to,
    enclosing_clause,
    handlers_around,
    is_awaited,
    loops_around,
    origins,
    passed_to,
)
from deadline_lint.syntax.nodes import Call, Node, Suite, calls_in
from deadline_lint.syntax.scopes import Scope

# Each is worded to follow "the".
WORK, CLEANUP, BACKGROUND = "request's work", "cleanup", "background work"
SHARED = "work that other requests await"
MIDWAY = "work under a lock or a flag that an error would leave set"
# A thread inherits no deadline, so this needs no guard.
THREAD = "thread"


def duty_at(project: Project, node: Node) -> str:
    """What `node` is within its own function."""
    scope, facts = node.scope, library_facts(project)
    if scope.kind != "function":
        return WORK
    # After the one `yield` of a dependency or fixture, or in a hook that ends the request.
    once = [each for each in scope.yields[:1] if not scope.yields[1:] and not loops_around(each)]
    is_tear_down = any(each.end <= node.start for each in once)
    if is_cleanup_function(scope) or is_tear_down or is_decorated(project, scope, facts.runs_later):
        return CLEANUP
    clause = enclosing_clause(node)
    is_retrying = clause and any(retry_at(project, loop) for loop in loops_around(clause)[:1])
    if in_cleanup(project, node) and not is_retrying:
        return CLEANUP
    if not any(handlers_around(node)) and is_midway(project, node):
        return MIDWAY
    told = (call.name for each in handlers_around(node) for call in calls_in(each))
    is_one_flight = scope.node.is_async and is_decorated(project, scope, facts.memoisers)
    return SHARED if is_one_flight or not facts.words("share-error").isdisjoint(told) else WORK


def is_decorated(project: Project, function: Scope, table: Table[bool]) -> bool:
    decorators = function.node.decorators
    return any(entry_for(project, getattr(each, "func", each), table) for each in decorators)


def taker_of(node: Node) -> Call | None:
    """The call that gets the function or coroutine: directly, or through a partial or a name."""
    taker = passed_to(node)
    if taker and taker.name == "partial":
        return taker_of(taker)
    names = [target.text for target in assigned_to(node)] if taker is None else []
    later = (use for name in names for use in node.scope.uses(name) if use.start > node.end)
    return taker or next(filter(None, map(passed_to, later)), None)


def duty_when_handed_to(project: Project, taker: Call, is_coroutine: bool) -> str:
    facts = library_facts(project)
    if found := queues.handoff(project, taker):
        fates = {"waited"} if found.spec.supervised else queues.outcome(project, found)
        if fates.isdisjoint({"waited", "returned"}):
            return BACKGROUND
        is_kept = "returned" in fates and is_decorated(project, taker.scope, facts.memoisers)
        is_map = found.spec.timeout and found.spec.awaitable  # it gives results, and no futures
        return SHARED if is_kept or ("escaped" in fates and not is_map) else WORK
    if calls_role(project, taker, "own-thread"):
        return THREAD
    if calls_role(project, taker, "after-response", "commit-hook", "shield") or entry_for(
        project, taker.func, facts.runs_later
    ):
        return BACKGROUND
    if not is_coroutine or is_awaited(taker) or entry_for(project, taker.func, facts.runs_now):
        return WORK
    # A coroutine that is handed over, with nobody waiting, can only run in a task of its own.
    is_collected = taker.name in facts.words("collect") or calls_role(project, taker, "gather")
    is_dropped = taker.parent is None or isinstance(taker.parent, Suite)
    spawns = not facts.words("spawn").isdisjoint(snake_case(taker.name).split("_"))
    return BACKGROUND if not is_collected and (is_dropped or spawns) else WORK


def runs_beside_write(project: Project, node: Node) -> bool:
    """Whether its function starts work that may write, and is still running at `node`."""
    for call in node.scope.calls:
        is_group = calls_role(project, call, "gather", "race")
        is_spawn = call.name in project.catalog.enqueues.words and not is_awaited(call)
        is_over = is_awaited(call) and call.end <= node.start
        is_spawn = is_spawn and duty_when_handed_to(project, call, False) == WORK
        if (is_group or (is_spawn and queues.handoff(project, call))) and not is_over:
            has_begun = call.start < node.end or (taker_of(node) and not is_awaited(node))
            started = (each for each in origins(call, 2) if not is_awaited(each) or each is call)
            if has_begun and may_write(project, started):
                return True
    return False
