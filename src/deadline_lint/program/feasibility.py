"""Whether a chain of calls can run as written.

A chain is read from its end upwards. The guards around each call ask something of the function's
parameters, and each caller meets that, contradicts it, or asks the same of its own.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from deadline_lint.program.callees import Chain, edges_from, invocation
from deadline_lint.program.callers import edges_into
from deadline_lint.program.candidates import candidates
from deadline_lint.program.edges import Edge
from deadline_lint.program.facts import NEVER, Clause, Fact, Test, conflict, either, holds
from deadline_lint.program.fixed_fields import fixed_field
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import receiver_above
from deadline_lint.program.requirements import guarded, of_variable, require
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import Passed, argument_for, as_bound, passed
from deadline_lint.syntax.flow import dominates
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Node,
    Param,
    dotted,
    is_none,
    is_op,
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
    # The arguments rule the chain out, unless a decorator or unreadable options replace them.
    is_unlikely: bool = False


ANY = Passage(Needs())


def can_run(project: Project, chain: Chain, place: Node) -> bool:
    """Whether the guards and arguments down a chain of calls leave a way to `place`."""
    return passage_along(project, chain, place) is not None


def passage_along(project: Project, chain: Chain, place: Node) -> Passage | None:
    needs, receiver, is_unlikely = needs_at(project, place), None, False
    for call, callee in reversed(chain):
        edge = next((each for each in edges_from(project, call) if each.callee is callee), None)
        if needs is None or edge is None:
            break
        receivers = receiver_above(project, edge, receiver)
        if not receivers or not (above := through(project, edge, needs, receiver)):
            return None
        needs, receiver, is_unlikely = above.needs, receivers[0], is_unlikely or above.is_unlikely
    return None if needs is None else Passage(needs, is_unlikely)


def always_starts_with(project: Project, text: Node, prefixes: Iterable[str]) -> bool:
    """By how it is written, or by the guards here or at each call of its function."""
    otherwise = require(project, text, (), Test("starts", False, frozenset(prefixes)))
    if not (needs := needs_at(project, text, otherwise)):
        return needs is None
    # Reading the callers is dear, and those that make sure of a prefix spell it.
    callers = {each.caller.module for each in candidates(project, text.scope).found}
    if not callers or not all(any(e in each.text for e in prefixes) for each in callers):
        return False
    edges, complete = edges_into(project, text.scope)
    return complete and bool(edges) and not any(through(project, e, needs, None) for e in edges)


def needs_at(project: Project, site: Node, carried: Iterable[Clause] = ()) -> Needs | None:
    """`None` if the guards around `site` contradict what is `carried` up from below it."""
    clauses = {*carried, *guarded(project, site)}
    known = defaultdict(list)
    for (fact,) in (clause for clause in clauses if len(clause) == 1):
        known[fact.root, fact.argument].append(fact)
    left = {
        frozenset(
            fact
            for fact in clause
            if not any(conflict(project, fact, each) for each in known[fact.root, fact.argument])
        )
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
    if _is_one_of_twins(edge):
        carried.append(frozenset([Fact((), (), Test("async", edge.callee.node.is_async))]))
    above = needs_at(project, edge.site, carried)
    return None if above is None else Passage(above, is_unlikely)


def _is_one_of_twins(edge: Edge) -> bool:
    """A decorator that has a wrapper of each kind gives a coroutine function the async one."""
    maker = edge.callee.parent
    if edge.call or maker is not edge.caller or not maker.params:
        return False
    wrappers = [e for e in maker.nested if any(param.kind == "*" for param in e.params)]
    return edge.callee in wrappers and len({each.node.is_async for each in wrappers}) == 2


def _at_call(project: Project, edge: Edge, fact: Fact) -> list[Clause] | None:
    """The same fact in the caller's terms. `None` if it is unlikely."""
    callee, param = edge.callee, next(iter(fact.root), None)
    if fact.test.kind == "async" and not param and ((header := edge.header) or edge.call):
        return NEVER if header and header.is_async is not fact.test.outcome else []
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
        holder, fields = edge.node.value, fact.attributes
        if len(fields) == 1 and (value := fixed_field(project, holder, fields[0])):
            return require(project, value, (), fact.test)
        return of_variable(holder, fact.attributes, fact.test)
    call = invocation(project, edge)
    if call is None or (param.kind in ("*", "**") and not fact.argument):
        return []
    given = passed(call, as_bound(fact.argument or argument_for(param, False), is_bound))
    default = fact.default if fact.argument else param.default
    # A decorator may add arguments of its own, and so may whoever is given the function to call.
    is_plain = _PLAIN_DECORATORS.issuperset(callee.decorator_words)
    if given.values:
        value = _only_value(given, call)
        found = require(project, value, fact.attributes, fact.test) if value else []
        is_sure = is_plain or not (value and value in call.positional)
    elif fact.attributes or (not is_plain and is_none(default) and not fact.argument):
        return []
    elif is_plain and given.onward and not (given.opaque or given.onward.inside):
        onward = replace(fact, root=(given.forwarded[0],), argument=given.onward, default=default)
        return [frozenset([onward])]
    else:
        found = require(project, default, (), fact.test) if default else []
        is_sure = is_plain and given.absent and call is edge.call
    return found if is_sure else None if NEVER[0] in found else []


def _only_value(given: Passed, call: Call) -> Node | None:
    """As an argument, or as an entry that the options which are spread always have."""
    value, *others = given.values
    if others or value.parent in call.args:
        return None if others else value
    is_final = isinstance(value.parent, Assign) or not (given.forwarded or given.opaque)
    is_chosen = any(is_op(each, "if", "or") for each in value.ancestors())
    return value if is_final and not is_chosen and dominates(value, call) else None
