"""Makes sure that a place which starts to mind the deadline stops only the request's own work."""

from contextlib import suppress

from msgspec.structs import replace

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.safety.callers import Callers, Link, is_free_of_deadline, reachable
from deadline_lint.fixes.safety.duties import THREAD, WORK, duty_at, runs_beside_write, taker_of
from deadline_lint.fixes.safety.fallbacks import REFUSAL, callers_in, where
from deadline_lint.fixes.safety.guards import detach
from deadline_lint.fixes.safety.reraising import end_before
from deadline_lint.fixes.safety.stored_fallbacks import Stored, stored_fallbacks
from deadline_lint.fixes.safety.unseen_callers import unseen_cleanup
from deadline_lint.fixes.safety.writes import may_write
from deadline_lint.program.project import Project
from deadline_lint.program.roles import entry_for
from deadline_lint.semantics.caught_errors import covers, error_types
from deadline_lint.semantics.entry_points.liveness import Place, scope_at
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.retries.helpers import decorating
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import (
    contexts_around,
    exits,
    following,
    handlers_around,
    loops_around,
)
from deadline_lint.syntax.nodes import Call, Loop, Node, Try, words
from deadline_lint.syntax.scopes import Scope

_MOST_GUARDS = 6
_STORING = "call whose fallback would be stored"


def protect(
    draft: Draft, place: Place, error: str | None = None, *, spares_cleanup: bool = False
) -> None:
    """For a read, a wait or a check: detaches what must finish above it, or marks the fix unsafe.

    `error` is what the library raises there when its timeout passes. With `spares_cleanup`, the
    runtime looks for cleanup among the callers, so none has to be known here.
    """
    project, function = draft.project, scope_at(place)
    callers = callers_in(draft, function)
    if isinstance(place, Node):
        _require_work(project, place)
    if not spares_cleanup and (gap := unseen_cleanup(project, callers)):
        draft.unsafe(f"cleanup may share it: {gap}")
        return
    _spare_breakers(draft, callers)
    if draft.own_time_left and may_write(project, (c for f in callers.into for c in f.calls)):
        draft.unsafe(f"it may come between two writes, which `{draft.own_time_left}` cannot tell")
    starts = [place] if isinstance(place, Node) else [x.node for x in callers.into.get(place, ())]
    if isinstance(place, Loop):  # a retry, which gives up into its fallback
        starts += (each.body for each in place.walk() if isinstance(each, Try))
    found = stored_fallbacks(project, callers, starts, error or REFUSAL)
    # A retry that gives up early passes by any `reraise()` in its own loop.
    loop = place if isinstance(place, Loop) else None
    storing = [each for each in found if not end_before(draft, [each.source], each.store, loop)]
    for each in (each for each in storing if not each.is_returned):
        draft.unsafe(f"its fallback would outlive the request, at {where(each.store)}")
    try:
        guarded = _detachable(callers, function, storing)
    except Declined:
        # The fallback is given up where it is made, for the callers that only show it too.
        if not all(end_before(draft, each.catchers, each.store, loop) for each in storing):
            raise
        guarded = _detachable(callers, function, [])
    for link in guarded:
        _guard(draft, link)


def _spare_breakers(draft: Draft, callers: Callers) -> None:
    """A library's circuit breaker would count a refusal against a healthy service."""
    project, table = draft.project, draft.facts.breakers
    used = (each for name in table.names if project.mentioning(each := name.partition(".")[0]))
    # One that is told of the runtime's error is taken to leave it out.
    if all(project.mentioning(each, "DeadlineExceeded") for each in used):
        return
    users: list[Node] = [each for f in callers.into if f.name for each in f.decorators]
    for link in callers.links:
        users += filter(None, [taker_of(link.node)])
        users += (each.value for each in contexts_around(link.node))
    for user in users:
        if entry_for(project, getattr(user, "func", user), table):
            draft.unsafe(f"the circuit breaker at {where(user)} would take a refusal for an outage")


def _detachable(callers: Callers, function: Scope, storing: list[Stored]) -> list[Link]:
    """The links to detach, if they are few and leave the function some request's own work."""
    sources = {each.source for each in storing}
    links = [replace(x, duty=_STORING) if x.node in sources else x for x in callers.links]
    guarded = _to_detach(callers, links)
    if guarded and function not in reachable(callers.entries, (x for x in links if x.duty == WORK)):
        raise Declined(f"only {_describe(guarded[0])} reaches it")
    if len(guarded := [x for x in guarded if x.duty != THREAD]) > _MOST_GUARDS:
        raise Declined(f"{len(guarded)} places share it, such as {_describe(guarded[0])}")
    named = (x for x in guarded if x.duty == _STORING and not (x.is_call or taker_of(x.node)))
    if link := next(named, None):
        raise Declined(f"{_describe(link)} shares it, and cannot be detached")
    return guarded


def spare_parallel_writes(draft: Draft, node: Node) -> None:
    """For a limit that the runtime cannot lengthen again when another branch lifts the deadline."""
    for place in (node, *(link.node for link in callers_in(draft, node.scope).open_links)):
        if runs_beside_write(draft.project, place):
            draft.unsafe(f"it could be cut after a write that runs beside it at {where(place)}")
            return


def protect_write(draft: Draft, call: Call) -> None:
    """A write is only ever refused whole and first, so a caller that is missed loses nothing."""
    _require_work(draft.project, call)
    callers = callers_in(draft, call.scope)
    _spare_breakers(draft, callers)
    guarded = _to_detach(callers, callers.links)
    for link in guarded if len(guarded) <= _MOST_GUARDS else ():
        with suppress(Declined):
            _guard(draft, link)


def detach_what_must_finish(draft: Draft, call: Call) -> None:
    """For a call that will mind the deadline with no edit of its own."""
    callers = callers_in(draft, call.scope)
    if callers.into and not is_free_of_deadline(draft.project, call):
        own = Link(call, call.scope, duty_at(draft.project, call))
        for link in [own] if own.duty != WORK else _to_detach(callers, callers.links):
            _guard(draft, link)


def _require_work(project: Project, node: Node) -> None:
    if (duty := duty_at(project, node)) != WORK:
        raise Declined(f"it is {duty}, which must run after the deadline too")


def _to_detach(callers: Callers, links: list[Link]) -> list[Link]:
    """What must finish, less what a deadline only gets to through more of the same."""
    exposed = reachable(callers.entries, (link for link in links if link.duty == WORK))
    return [link for link in links if link.duty != WORK and link.caller in exposed]


def _describe(link: Link) -> str:
    return f"the {link.duty} at {where(link.node)}"


def _guard(draft: Draft, link: Link) -> None:
    try:
        if link.duty != THREAD:
            detach(draft, link)
    except Declined as reason:
        raise Declined(f"{_describe(link)} shares it, and cannot be detached: {reason}") from None


def refuse_to_spin(draft: Draft, node: Node, error: str) -> None:
    """Once the budget is spent every attempt fails at once, so an endless retry would never end."""
    project = draft.project
    links = callers_in(draft, node.scope).open_links
    near = {node, *(link.node for link in links if link.callee is node.scope)}
    for place in (node, *(link.node for link in links)):
        # Far above, a loop that no request is seen to reach is a daemon's, which has no deadline.
        if _spins(project, place, error) and (place in near or may_serve_requests(project, place)):
            draft.unsafe(f"the loop around {where(place)} would go on for ever once time is spent")
            return


@cached
def _spins(project: Project, place: Node, error: str) -> bool:
    retries = [retry_at(project, loop) for loop in loops_around(place)]
    retries += decorating(project, place.scope) if place.scope.kind == "function" else ()
    return any(each and not each.bounded for each in retries) or _loops_on(project, place, error)


def _loops_on(project: Project, place: Node, error: str) -> bool:
    """Whether a `while` loop that counts nothing goes round again after this error."""
    for clause in handlers_around(place):
        caught = error_types(project, clause.type)
        if covers(project, caught, error) or covers(project, caught, REFUSAL):
            loop = next(iter(loops_around(clause)), None)
            if loop is None or loop.target or retry_at(project, loop) or clause.parent is None:
                return False
            steps = (
                target for each in loop.body.statements for target in getattr(each, "targets", ())
            )
            if any(words(each) & words(loop.source) for each in steps):
                return False
            rest = [*clause.body.statements, *following(clause.parent, loop.body)]
            return exits(rest) <= {"next", "continue"} or "continue" in exits(
                clause.body.statements
            )
    return False
