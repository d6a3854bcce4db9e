"""Finds where a fallback that stood in for a refused call would outlive the request."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.fixes.editing.layout import statement_of
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import Callers
from deadline_lint.fixes.safety.duties import taker_of
from deadline_lint.fixes.safety.fallbacks import REFUSAL, clauses_seeing, is_timeout
from deadline_lint.fixes.safety.other_names import calls_as_argument, calls_in_decorators
from deadline_lint.fixes.safety.shared_state import breaker_in
from deadline_lint.fixes.safety.unseen_callers import unseen_caller
from deadline_lint.fixes.safety.writes import effect_of, is_write
from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.callers import edges_into
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import calls_role, entry_for
from deadline_lint.program.values import Written
from deadline_lint.semantics.call_kinds import is_logging
from deadline_lint.semantics.caught_errors import (
    EXCEPTION,
    covers,
    error_types,
    raised_types,
    short,
)
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import contexts_around, exits, following, passed_to, reaching
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Handler,
    If,
    Item,
    Loop,
    Name,
    Node,
    is_op,
    jumps,
    operands,
)
from deadline_lint.syntax.scopes import Scope


class _Trail:
    """What a fallback's value flows into, within one function."""

    def __init__(
        self, project: Project, names: set[str], sources: list[Node], branches: list[Node]
    ) -> None:
        self._project, self._names, self._sources = project, names, sources
        # Whatever is done in these branches depends on the failure.
        self._branches = branches

    def holds(self, node: Node) -> bool:
        return any(each.contains(node) for each in self._branches) or any(
            each in self._sources or (isinstance(each, Name) and each.id in self._names)
            for each in node.walk()
        )

    def store_among(self, nodes: list[Node]) -> Node | None:
        for node in nodes:
            if isinstance(node, If) and self.holds(node.test):
                self._branches += [node.body]
            for target, value in _flows(self._project, node):
                if self.holds(value):
                    if _outlives_function(self._project, target):
                        return node
                    self._names |= _variables(target)
            if isinstance(node, Call) and node not in self._sources and not is_logging(node):
                if self.holds(node) and self._is_store(node):
                    return node
        return None

    def follow(self, nodes: list[Node]) -> tuple[Node | None, bool]:
        """The first of the nodes that stores the value, and whether one returns it."""
        store = self.store_among(nodes)
        leaving = (*jumps(nodes, "return"), *(each for each in nodes if is_op(each, "yield")))
        is_lambda = bool(nodes) and not nodes[0].scope.name
        return store, is_lambda or any(map(self.holds, leaving))

    def _is_store(self, call: Call) -> bool:
        """A write, or a function of the project that keeps what it is given."""
        for callee in functions(self._project, call.func):
            params = callee.scope.params[callee.bound :] if callee.scope.name != "__init__" else []
            given = ((each.name, passed_for(call, each, callee.bound)) for each in params)
            names = frozenset(name for name, value in given if value and self.holds(value))
            if names and _stores_parameters(self._project, callee.scope, names):
                return True
        # What is given to work that runs later is out of sight.
        return is_write(self._project, call) or calls_role(
            self._project, call, "after-response", "commit-hook", "own-thread"
        )


@remembered(False)
def _stores_parameters(project: Project, function: Scope, names: frozenset[str]) -> bool:
    return _Trail(project, {*names}, [], []).store_among(function.nodes) is not None


class Stored(Struct, frozen=True):
    """A fallback's value comes from `source` and is kept by `store`, in the same function."""

    # What catches the refusal, or a call whose result may be a fallback.
    source: Node
    store: Node
    # What catches the refusal: the source itself, or places in the functions that it calls.
    catchers: frozenset[Node]

    @property
    def is_returned(self) -> bool:
        return self.source not in self.catchers


def stored_fallbacks(
    project: Project, callers: Callers, starts: list[Node], error: str
) -> list[Stored]:
    """For a refusal at any of `starts`, in their functions and all that call those."""
    open_links, found = {*callers.open_links}, list[Stored]()
    # Each place, with the catchers whose fallbacks may be its result, and what it may raise.
    pending = [(each, frozenset[Node](), frozenset({error, REFUSAL})) for each in starts]
    seen: dict[tuple[Scope, frozenset[str]], frozenset[Node]] = {}
    while pending:
        node, below, errors = pending.pop()
        catchers, errors = _catchers(project, node, errors)
        results = [(e, frozenset([e]), *_after_catcher(project, node, e)) for e in catchers]
        results += [(node, below, *_after_result(project, node))] if below else []
        returned = frozenset[Node]()
        for source, origins, store, is_returned in results:
            if not store and is_returned and _may_be_kept(project, callers, node.scope):
                store = node.scope.node
            if store:
                found.append(Stored(source, store, origins))
            elif is_returned:
                returned |= origins
        known = seen.get((node.scope, errors))
        if known is None or not returned <= known:
            seen[node.scope, errors] = returned.union(known or ())
            links = callers.into.get(node.scope, ())
            pending += ((link.node, returned, errors) for link in links if link in open_links)
    return found


def _may_be_kept(project: Project, callers: Callers, function: Scope) -> bool:
    """Whether its result goes where it cannot be followed."""
    is_lost = function in callers.partly_known or bool(unseen_caller(project, function))
    return is_lost or is_memoised(project, function)


@cached
def is_memoised(project: Project, function: Scope) -> bool:
    """By a library's cache, or by a decorator or helper of the project that stores its result."""
    memoisers = library_facts(project).memoisers
    references = [each.node for each in edges_into(project, function).edges if not each.call]
    takers = [taker.func for each in references if (taker := passed_to(each))]
    wrappers = (getattr(each, "func", each) for each in (*function.node.decorators, *takers))
    inside = (call for each in references for call in calls_as_argument(project, each))
    return any(entry_for(project, each, memoisers) for each in wrappers) or any(
        _after_result(project, call)[0]
        for call in (*calls_in_decorators(project, function), *inside)
    )


@cached
def _after_catcher(project: Project, call: Node, catcher: Node) -> tuple[Node | None, bool]:
    """Where the function stores the fallback, and whether it returns it."""
    clause = catcher if isinstance(catcher, Handler) else None
    if clause and (noted := breaker_in(project, clause)):
        return noted, False
    attempt = (clause and clause.parent) or catcher
    goes_on = clause is None or bool(exits(clause.body.statements) - {"return", "raise"})
    # What the attempt would have assigned or filled keeps the value that it had.
    missed = (pair for node in attempt.walk() if goes_on for pair in _flows(project, node))
    names = {name for target, _ in missed for name in _variables(target)}
    trail = _Trail(project, names, [catcher], [clause] if clause else [])
    own = statement_of(call) if isinstance(catcher, Call) else clause
    after = [*own.walk()] if own else []
    after += (node for node in call.scope.nodes if goes_on and node.start >= attempt.end)
    store, is_returned = trail.follow(after)
    # If a write is skipped along with the call, the request must not go on to make its others.
    if not store and (goes_on or not handler_of(project, call.scope)):
        body = getattr(attempt, "body", attempt)
        below = Descent(project, [node for node in body.walk() if node.end >= call.end])
        is_skipped = any(
            is_write(project, each) and not _may_read(project, each) for each, _ in below
        )
        store = call.scope.node if is_skipped else None
    return store, is_returned or bool(jumps(attempt.walk(), "return"))


@cached
def _after_result(project: Project, call: Node) -> tuple[Node | None, bool]:
    """The same, for the result of a function that may return a fallback."""
    taker = None if isinstance(call, Call) else taker_of(call)
    source = taker if taker and handoff(project, taker) else call
    statement = statement_of(source)
    if not isinstance(source, Call | Attr) or _is_followed_by_reraise(project, statement):
        return None, False
    after = [node for node in call.scope.nodes if node.end >= source.end]
    return _Trail(project, set(), [source], []).follow(after)


@cached
def _catchers(
    project: Project, node: Node, errors: frozenset[str]
) -> tuple[list[Node], frozenset[str]]:
    """What lets the function go on after one of `errors` at `node`; and what they may turn into."""
    found: list[Node] = []
    wrappers = library_facts(project).words("wrapping-error")
    for clause in clauses_seeing(project, node):
        caught = error_types(project, clause.type)
        if any(short(name) in wrappers for name in caught) or any(
            covers(project, caught, each) or any(is_timeout(project, name, each) for name in caught)
            for each in errors
        ):
            raised = (each.value for each in jumps(clause.walk(), "raise") if each.value)
            errors = errors.union(*(raised_types(project, each) for each in raised))
            reraises = any(calls_role(project, each, "reraise") for each in clause.walk())
            ends = exits(clause.body.statements) == {"raise"} and not breaker_in(project, clause)
            found += [] if reraises or ends else [clause]
    taker = passed_to(node)
    blocks = (i.parent for i in contexts_around(node) if calls_role(project, i.value, "suppress"))
    other = taker if taker and taker.keyword("return_exceptions") else next(blocks, None)
    is_open = other and not _is_followed_by_reraise(project, statement_of(other))
    return [*found, other] if other and is_open else found, errors - {EXCEPTION}


def _may_read(project: Project, call: Call) -> bool:
    return (sent := outbound(project, call)) is not None and effect_of(project, sent) == "either"


def _is_followed_by_reraise(project: Project, statement: Node) -> bool:
    return calls_role(project, next(following(statement), None), "reraise")


def _flows(project: Project, node: Node) -> Iterator[tuple[Node, Node]]:
    """Each place where the node puts a value, with that value."""
    if isinstance(node, Assign) and node.value:
        parts = (operands(each, "tuple", "list") or [each] for each in node.targets)
        yield from ((target, node.value) for each in parts for target in each)
    elif isinstance(node, Loop | Item) and node.target:
        yield node.target, node.source if isinstance(node, Loop) else node.value
    elif isinstance(node, Call) and isinstance(node.func, Attr):
        if node.name in library_facts(project).words("collect"):
            yield from ((node.func, arg) for arg in node.args)


def _variables(target: Node) -> set[str]:
    inner = [target.value] if isinstance(target, Attr) else operands(target, "[]")[:1]
    parts = inner or operands(target, "tuple", "list", "star")
    return {target.id} if isinstance(target, Name) else set().union(*map(_variables, parts))


def _outlives_function(project: Project, target: Node) -> bool:
    """A global does, and so may an attribute: it can be a model's column."""
    if isinstance(target, Name):
        return not any(each.bindings(target.id) for each in _functions_around(target.scope))
    if isinstance(target, Attr) and getattr(target.parent, "func", None) is not target:
        made = [getattr(each, "origin", None) for each in evaluate(project, target.value)]
        return not (made and all(each and each.scope is target.scope for each in made))
    holders = [target.value] if isinstance(target, Attr) else operands(target, "[]")[:1]
    return any(_outlives_function(project, each) or _is_shared(project, each) for each in holders)


def _is_shared(project: Project, holder: Node) -> bool:
    """A variable that holds a global collection, an object's, or an open session."""
    bindings = reaching(holder) if isinstance(holder, Name) else []
    made = (each.node for each in evaluate(project, holder) if isinstance(each, Written))
    return any(each.scope.kind != "function" for each in made) or any(
        isinstance(each.value, Attr) or isinstance(each.node.parent, Item) for each in bindings
    )


def _functions_around(scope: Scope | None) -> Iterator[Scope]:
    while scope and scope.kind == "function":
        yield scope
        scope = scope.parent
