"""Whether a chain of calls can run as written.

A chain is read from its end upwards. The guards around each call ask something of the function's
parameters, and each caller meets that, contradicts it, or asks the same of its own.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from deadline_lint.program.callees import Chain, edges_from
from deadline_lint.program.edges import Edge
from deadline_lint.program.facts import NEVER, Clause, Fact, Test, conflict, either, holds
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import receiver_above
from deadline_lint.program.requirements import guarded, of_variable, require
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import argument_for, as_bound, passed
from deadline_lint.syntax.nodes import (
    Attr,
    Node,
    Param,
    dotted,
    is_super,
)
from deadline_lint.syntax.scopes import Scope, function_of

_PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "override", "contextmanager", "asynccontextmanager"}
)
Needs = frozenset[Clause]


class Passage(NamedTuple):
    """What a function's callers must meet for the chain to be taken from there."""

    needs: Needs
    # A default rules the chain out, unless options that cannot be read replace it.
    is_unlikely: bool = False


ANY = Passage(Needs())


def can_run(project: Project, chain: Chain, place: Node) -> bool:
    """Whether the guards and arguments down a chain of calls leave a way to `place`."""
    needs, receiver = needs_at(project, place), None
    for call, callee in reversed(chain):
        edge = next((each for each in edges_from(project, call) if each.callee is callee), None)
        if needs is None or edge is None:
            break
        above, receivers = (
            through(project, edge, needs, receiver),
            receiver_above(project, edge, receiver),
        )
        if not (above and receivers):
            return False
        needs, receiver = above.needs, receivers[0]
    return needs is not None


def needs_at(project: Project, site: Node, carried: Iterable[Clause] = ()) -> Needs | None:
    """`None` if the guards around `site` contradict what is `carried` up from below it."""
    clauses = {*carried, *guarded(project, site)}
    known = [fact for clause in clauses if len(clause) == 1 for fact in clause]
    left = {
        frozenset(e for e in clause if not any(conflict(project, e, fact) for fact in known))
        for clause in clauses
    }
    return None if frozenset() in left else frozenset(e for e in left if all(map(_is_callers, e)))


def _is_callers(fact: Fact) -> bool:
    return not fact.root[1:] and all(isinstance(each, Param) for each in fact.root)


def allows_verbs(needs: Needs, verbs: Iterable[str]) -> bool:
    """Whether a request with one of these HTTP methods can meet them."""
    clauses = [clause for clause in needs if not any(fact.root for fact in clause)]
    return any(all(any(holds(e.test, verb) for e in each) for each in clauses) for verb in verbs)


@cached
def through(project: Project, edge: Edge, needs: Needs, receiver: Scope | None) -> Passage | None:
    """`needs` are the callee's, and `receiver` is the class that its `self` must be of."""
    carried: list[Clause] = []
    is_unlikely = False
    for clause in needs:
        ways = [_at_call(project, edge, fact) for fact in clause]
        if all(way is None or NEVER[0] in way for way in ways) and None in ways:
            is_unlikely = True
        carried += either([way or [] for way in ways])
    if (cls := edge.callee.owner) and isinstance(edge.node, Attr) and not edge.table:
        is_one = Test("instance", True, frozenset([receiver or cls]))
        carried += require(project, edge.node.value, (), is_one) if dotted(edge.node) else []
    above = needs_at(project, edge.site, carried)
    return None if above is None else Passage(above, is_unlikely)


def _at_call(project: Project, edge: Edge, fact: Fact) -> list[Clause] | None:
    """The same fact in the caller's terms. `None` if only unreadable options can make it hold."""
    callee, call, param = edge.callee, edge.call, next(iter(fact.root), None)
    if not isinstance(param, Param):
        return [frozenset([fact])]
    if (home := function_of(param)) is not callee:  # a closure's, from a function around it
        return [frozenset([fact])] if home in edge.caller.functions_outwards() else []
    is_bound = edge.bound or callee.name == "__init__"
    if is_bound and param is callee.params[0]:
        if edge.table or not isinstance(edge.node, Attr) or edge.node.attr != callee.name:
            return []
        own = edge.site.scope.params[:1] if is_super(edge.node.value) else []
        if own:
            return [frozenset([replace(fact, root=tuple(own))])]
        return of_variable(edge.node.value, fact.attributes, fact.test)
    if call is None or (param.kind in ("*", "**") and not fact.argument):
        return []
    argument = as_bound(fact.argument or argument_for(param, False), is_bound)
    # A decorator may add arguments of its own.
    is_plain = _PLAIN_DECORATORS.issuperset(callee.decorator_words)
    given = passed(call, argument if is_plain else replace(argument, position=None))
    if given.values:
        is_sure = len(given.values) == 1 and given.values[0].parent in call.args
        return require(project, given.values[0], fact.attributes, fact.test) if is_sure else []
    default = fact.default if fact.argument else param.default
    if not is_plain or fact.attributes:
        return []
    if given.onward and not (given.opaque or given.onward.inside):
        onward = replace(fact, root=(given.forwarded[0],), argument=given.onward, default=default)
        return [frozenset([onward])]
    by_default = require(project, default, (), fact.test) if default else []
    return by_default if given.absent else None if by_default == NEVER else []
