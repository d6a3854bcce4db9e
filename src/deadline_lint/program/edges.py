"""An edge of the call graph: where one function runs another, how, and how sure that is."""

from typing import Literal

from msgspec import Struct

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import decorated_with
from deadline_lint.program.roles import entry_for, says
from deadline_lint.syntax.flow import called_as, exits, is_awaited, passed_to
from deadline_lint.syntax.nodes import (
    Call,
    Def,
    Handler,
    Node,
    Suite,
    Try,
    is_op,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope, scope_of

# A `callback` is passed or stored. A `spawn` runs in a task or a pool with nobody bound to wait
# for it, and a `hand-off` in a broker's process. `cleanup` runs whatever time is left.
Kind = Literal["call", "callback", "spawn", "hand-off", "cleanup"]
# An `override` is reached through a base class. With `name`, the receiver's class is unknown.
Certainty = Literal["resolved", "override", "name"]


class Edge(Struct, frozen=True):
    # The reference to the callee, and the call if it is called there.
    node: Node
    call: Call | None
    callee: Scope
    kind: Kind
    certainty: Certainty = "resolved"
    # Whether the callee's first parameter is already given.
    bound: bool = False
    # The reference is to a table that holds the callee, so the caller picks it from there.
    table: bool = False

    @property
    def site(self) -> Node:
        return self.call or self.node

    @property
    def header(self) -> Def | None:
        """The function in whose decorators or defaults it stands."""
        found = next((each for each in self.node.ancestors() if isinstance(each, Def)), None)
        return found if found and found.kind == "def" else None

    @property
    def caller(self) -> Scope:
        return scope_of(header) if (header := self.header) else self.node.scope


def edge_at(
    project: Project,
    node: Node,
    callee: Scope,
    certainty: Certainty = "resolved",
    bound: bool = False,
    table: bool = False,
) -> Edge:
    call = None if table else called_as(node)
    return Edge(node, call, callee, _kind(project, call or node), certainty, bound, table)


def _kind(project: Project, site: Node) -> Kind:
    taker = passed_to(site)
    queueing = taker and entry_for(project, taker.func, project.catalog.enqueues)
    if queueing and queueing.kind == "broker" and not isinstance(site, Call):
        return "hand-off"
    if in_cleanup(project, site):
        return "cleanup"
    if taker and queueing and not queueing.supervised and not is_awaited(taker):
        return "spawn"
    return "call" if isinstance(site, Call) else "callback"


def in_cleanup(project: Project, node: Node) -> bool:
    """In `finally`, after a context manager's `yield`, or compensating in `except`.

    A clause that carries on with a call's result, or makes what was not found, is request work.
    """
    statement = node
    while is_op(statement.parent, "await") or isinstance(statement.parent, Call):
        statement = statement.parent  # type: ignore[assignment]
    unused = statement.parent is None or isinstance(statement.parent, Suite)
    child = node
    for outer in node.ancestors():
        if isinstance(outer, Try) and child is outer.finalbody:
            return True
        if isinstance(outer, Handler) and (
            exits(outer.body.statements) == {"raise"}
            or (unused and isinstance(node, Call) and not _follows_a_miss(project, outer))
        ):
            return True
        child = outer
    scope = node.scope
    if scope.kind == "function" and decorated_with(scope, "contextmanager"):
        return bool(scope.yields) and scope.yields[-1].end <= node.start
    return False


def _follows_a_miss(project: Project, clause: Handler) -> bool:
    """One look-up found nothing, so there is nothing to undo."""
    errors: list[Node | None] = [*operands(clause.type, "tuple")] or [clause.type]
    is_look_up = isinstance(clause.parent, Try) and len(clause.parent.body.statements) == 1
    return is_look_up and all(says(project, last_word(each), "miss-word") for each in errors)
