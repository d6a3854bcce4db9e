"""Every way by which a function can come to run while a deadline is active."""

import re
from collections import deque
from functools import cached_property
from typing import Literal

from msgspec import Struct

from deadline_lint.fixes.editing.library_facts import knowledge
from deadline_lint.fixes.safety.writes import may_write
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into
from deadline_lint.program.edges import Edge, in_cleanup
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, entry_for, has_role
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.offline import (
    is_cleanup_function,
    is_offline,
    is_registered_offline,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.queues import hand_offs as queues
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import (
    assigned_to,
    enclosing_clause,
    is_awaited,
    loops_around,
    passed_to,
)
from deadline_lint.syntax.nodes import Call, Node, Suite
from deadline_lint.syntax.scopes import Scope

# `work` is the request's own. The others have to finish whatever time is left.
Duty = Literal["work", "cleanup", "background"]

_SPAWNS = re.compile(r"task|spawn|future|background|schedule|job|thread", re.IGNORECASE)


class Link(Struct, frozen=True):
    """One call to a function, or one place where it is handed to other code."""

    node: Node
    callee: Scope
    duty: Duty
    is_call: bool

    @property
    def caller(self) -> Scope:
        return self.node.scope


class Routes(Struct, dict=True):
    # For the function and each one above it, the links into it that a deadline can come through.
    into: dict[Scope, list[Link]]
    # Those that can start under a deadline: handlers, and functions whose callers are unknown.
    entries: set[Scope]
    complete: bool

    @cached_property
    def links(self) -> list[Link]:
        return [link for links in self.into.values() for link in links]

    @cached_property
    def open_links(self) -> list[Link]:
        """Those that still carry a deadline once cleanup and background work are detached."""
        work = [link for link in self.links if link.duty == "work"]
        exposed = reachable(self.entries, work)
        return [link for link in work if link.caller in exposed]


@remembered()
def routes_to(project: Project, start: Scope, most: int) -> Routes:
    into: dict[Scope, list[Link]] = {}
    entries, pending = set(), deque([start])
    while pending and len(into) < most:
        if (function := pending.popleft()) not in into:
            is_entry, into[function] = _links_into(project, function)
            entries |= {function} if is_entry else set()
            pending += (link.caller for link in into[function])
    unvisited = {*pending} - {*into}
    timed = reachable(entries | unvisited, [link for each in into.values() for link in each])
    kept = {
        function: [link for link in links if link.caller in timed]
        for function, links in into.items()
        if function in timed
    }
    return Routes(kept, entries, not unvisited)


def reachable(entries: set[Scope], links: list[Link]) -> set[Scope]:
    below: dict[Scope, list[Scope]] = {}
    for link in links:
        below.setdefault(link.caller, []).append(link.callee)
    found, pending = {*entries}, [*entries]
    while pending:
        callees = below.pop(pending.pop(), [])
        found.update(callees)
        pending += callees
    return found


@remembered((False, []))
def _links_into(project: Project, function: Scope) -> tuple[bool, list[Link]]:
    """Whether the function is an entry, and its links."""
    if function.kind != "function" or is_offline_file(project, function.module):
        return False, []
    if is_cleanup_function(function):
        return True, []
    offline = is_offline(project, function)
    is_entry, used, links = handler_of(project, function) is not None, False, []
    for use in edges_into(project, function).edges:
        if is_offline_file(project, use.caller.module) or use.caller is function:
            continue
        used = True
        if use.node.scope.kind != "function":
            is_entry |= use.call is None  # put in a table, from which anything may call it
        elif (use.call or not offline) and (link := _link(project, use, function)):
            links.append(link)
    return (is_entry or not used) and not offline, links


def _link(project: Project, use: Edge, callee: Scope) -> Link | None:
    """None where the deadline does not follow."""
    node = use.call or use.node
    if is_shielded(project, node) or is_registered_offline(project, use.node):
        return None
    duty = duty_at(project, node)
    is_property = not use.call and any("property" in each.text for each in callee.node.decorators)
    runs_here = is_property or (use.call is not None and not callee.node.is_async)
    taker = None if runs_here or is_awaited(node) else _taker_of(node)
    if taker and (found := queues.handoff(project, taker)):
        if not found.spec.copies_context:
            return None
        if not found.spec.supervised and not queues.outcome(project, found) & {
            "waited",
            "returned",
        }:
            duty = "background"
    elif taker and _runs_later(project, taker, is_coroutine=use.call is not None):
        duty = "background"
    return Link(node, callee, duty, use.call is not None or is_property)


def _taker_of(node: Node) -> Call | None:
    """The call that gets the function or coroutine: directly, or through a partial or a name."""
    taker = passed_to(node)
    if taker and taker.name == "partial":
        return _taker_of(taker)
    names = [target.text for target in assigned_to(node)] if taker is None else []
    later = (use for name in names for use in node.scope.uses(name) if use.start > node.end)
    return taker or next(filter(None, map(passed_to, later)), None)


def _runs_later(project: Project, taker: Call, is_coroutine: bool) -> bool:
    if calls_role(project, taker, "after-response", "commit-hook", "shield"):
        return True
    known = knowledge(project)
    if entry_for(project, taker.func, known.runs_later):
        return True
    if not is_coroutine or is_awaited(taker) or entry_for(project, taker.func, known.runs_now):
        return False
    # A coroutine that is handed over, with nobody waiting, can only run in a task of its own.
    is_collected = taker.name in ("append", "add", "extend") or calls_role(project, taker, "gather")
    is_dropped = taker.parent is None or isinstance(taker.parent, Suite)
    return not is_collected and (is_dropped or _SPAWNS.search(taker.name) is not None)


def is_shielded(project: Project, node: Node) -> bool:
    """Detached already. A commit hook is declared durable too, but runs under the deadline."""
    for outer in node.ancestors():
        opened = [item.value for item in getattr(outer, "items", ()) if item.end <= node.start]
        given = [outer] if isinstance(outer, Call) else []
        if any(calls_role(project, each, "detach") for each in (*opened, *given)):
            return True
    decorators = node.scope.node.decorators if node.scope.kind == "function" else ()
    return any(has_role(project, getattr(each, "func", each), "detach") for each in decorators)


def duty_at(project: Project, node: Node) -> Duty:
    """What `node` is within its own function."""
    scope = node.scope
    if scope.kind != "function":
        return "work"
    if is_cleanup_function(scope) or _is_tear_down(project, node):
        return "cleanup"
    clause = enclosing_clause(node)
    compensates = clause is not None and isinstance(node, Call) and may_write(project, node)
    if (
        clause
        and not compensates
        and any(retry_at(project, loop) for loop in loops_around(clause)[:1])
    ):
        return "work"  # it prepares the next attempt
    return "cleanup" if compensates or in_cleanup(node) else "work"


def _is_tear_down(project: Project, node: Node) -> bool:
    """After the one `yield` of a dependency or fixture, or in a hook that ends the request."""
    scope = node.scope
    yields = scope.yields
    if len(yields) == 1 and not loops_around(yields[0]) and yields[0].end <= node.start:
        return True
    table = knowledge(project).runs_later
    return any(
        entry_for(project, getattr(each, "func", each), table) for each in scope.node.decorators
    )


def makes_coroutine(project: Project, node: Node) -> bool:
    """Whether `node` is certain to give a coroutine that has not started."""
    called = functions(project, node.func) if isinstance(node, Call) else []
    return bool(called) and all(
        each.scope.node.is_async and is_undecorated(each.scope) and not each.scope.yields
        for each in called
    )


def is_undecorated(function: Scope) -> bool:
    return all(each.text in ("staticmethod", "classmethod") for each in function.node.decorators)
