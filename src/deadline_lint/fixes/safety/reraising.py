"""Puts `reraise()` between a fallback and its store, so that the request ends first."""

from collections.abc import Collection
from typing import NamedTuple

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.layout import (
    has_own_lines,
    insert_after,
    insert_before,
    statement_of,
)
from deadline_lint.fixes.safety.fallbacks import callers_in
from deadline_lint.fixes.safety.shared_state import is_midway
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.syntax.flow import handlers_around, is_awaited, passed_to
from deadline_lint.syntax.nodes import (
    Call,
    Handler,
    If,
    Jump,
    Loop,
    Node,
    is_op,
    jumps,
)


class Spot(NamedTuple):
    statement: Node
    is_before: bool


def end_before(
    draft: Draft, sources: Collection[Node], store: Node, loop: Loop | None = None
) -> bool:
    """Raises the refusal again after each of the sources, if that fits at all of them."""
    spots = [None if loop and loop.contains(e) else _spot_for(draft, e, store) for e in sources]
    for spot in filter(None, spots if all(spots) else ()):
        _reraise_at(draft, spot)
    return all(spots)


def _spot_for(draft: Draft, source: Node, store: Node) -> Spot | None:
    """`source` catches the refusal, or is a call whose result may be a fallback."""
    if isinstance(source, Handler):
        body = source.body.statements
        first = next((each for each in body if each.contains(store) or _leaves(each)), None)
        spot = Spot(first or body[-1], bool(first) or isinstance(body[-1], Jump | If))
    else:
        spot = Spot(statement_of(source), False)
        is_whole = not (spot.statement.contains(store) or isinstance(spot[0], Jump | If | Loop))
        if not is_whole or _runs_later(draft.project, source):
            return None
    if draft.own_time_left or not has_own_lines(spot.statement):
        return None
    links = callers_in(draft, source.scope).into.get(source.scope, ())
    unprepared = (link.node for link in links if not any(handlers_around(link.node)))
    return None if any(is_midway(draft.project, e) for e in (source, *unprepared)) else spot


def _reraise_at(draft: Draft, spot: Spot) -> None:
    insert, statement = insert_before if spot.is_before else insert_after, spot.statement
    text = f"{draft.runtime(statement, 'reraise')}()"
    if jumps([statement], "pass"):
        draft.replace(statement, text)
    else:
        insert(draft, statement, text)
    draft.guards.append((statement.scope.module.path, statement.start))


def _leaves(statement: Node) -> bool:
    nodes = [*statement.walk()]
    return bool(jumps(nodes, "return", "break", "continue")) or any(
        is_op(each, "yield") for each in nodes
    )


def _runs_later(project: Project, call: Node) -> bool:
    """Whether it only makes a generator or a coroutine, and no call here consumes that."""
    if not isinstance(call, Call) or is_awaited(call) or passed_to(call):
        return False
    return any(e.scope.yields or e.scope.node.is_async for e in functions(project, call.func))
