"""Writes, and whether stopping at some place would leave one made and the next one not."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial

from deadline_lint.fixes.editing.library_facts import knowledge
from deadline_lint.program.callees import Chain, functions, handed_over
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.effects.remote_writes import http_methods, is_known_read
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.timeouts.outbound_calls import OutboundCall, outbound
from deadline_lint.settings.catalog import snake_case
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.flow import exclusive, loops_around
from deadline_lint.syntax.nodes import Attr, Call, Handler, Node
from deadline_lint.syntax.scopes import Scope

_READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_MOST_DEPTH = 3


class _Sifted:
    """The calls that pass a test. It costs parses, so each is tested once, and only if wanted."""

    def __init__(self, calls: list[Call], test: Callable[[Call], bool]) -> None:
        self._untested, self._test = calls[::-1], test
        self._passed: list[Call] = []

    def __iter__(self) -> Iterator[Call]:
        return self.ending_by(math.inf)

    def ending_by(self, offset: float) -> Iterator[Call]:
        for index in itertools.count():
            self._sift(index + 1, offset)
            if index == len(self._passed) or self._passed[index].end > offset:
                return
            yield self._passed[index]

    def everything(self) -> list[Call]:
        self._sift(math.inf, math.inf)
        return self._passed

    def _sift(self, wanted: float, offset: float) -> None:
        while len(self._passed) < wanted and self._untested and self._untested[-1].end <= offset:
            if self._test(self._untested[-1]):
                self._passed.append(self._untested[-1])
            self._untested.pop()


def sends_write(project: Project, call: OutboundCall, chain: Chain = ()) -> bool:
    """Unlike for a retry, a PUT or a DELETE counts. So does a method that is not known."""
    effect, verb = call.spec.effect, snake_case(call.node.name).partition("_")[0]
    if effect == "by-name" and verb not in project.catalog.role("read-verb"):
        return True
    if effect != "by-method":
        return effect in ("write", "idempotent") or verb in knowledge(project).write_verbs
    methods = http_methods(project, call, chain)
    if methods and methods <= _READING_METHODS:
        return False
    return bool(methods - {"POST"}) or not is_known_read(project, call, chain)


@remembered(False)
def may_write(project: Project, call: Call) -> bool:
    """Whether the call, or something a few calls below it, writes."""
    return _writes(project, call, ())


def goes_out(project: Project, call: Call) -> bool:
    """Whether the call, or something a few calls below it, goes over the network or writes."""
    below = (each.scope for each in functions(project, call.func))
    return bool(outbound(project, call)) or any(any(_leads(project, each, 1)) for each in below)


def _writes(project: Project, call: Call, chain: Chain) -> bool:
    if _stores(project, call):
        return True
    if (found := outbound(project, call)) and not found.inner:
        return sends_write(project, found, chain)
    if len(chain) >= _MOST_DEPTH:
        return False
    below = [each.scope for each in functions(project, call.func)]
    below += handed_over(project, call) if handoff(project, call) else ()
    entered = {function for _, function in chain}
    return any(
        _writes(project, inner, (*chain, (call, function)))
        for function in below
        if function not in entered
        for inner in _leads(project, function, _MOST_DEPTH - len(chain) - 1)
    )


@cached
def _leads(project: Project, function: Scope, depth: int) -> _Sifted:
    """The function's calls that write or go out, or that lead to one within `depth` more calls."""

    def leads(call: Call) -> bool:
        if _stores(project, call) or outbound(project, call):
            return True
        below = functions(project, call.func) if depth else ()
        return any(any(_leads(project, each.scope, depth - 1)) for each in below)

    return _Sifted(function.calls, leads)


def _stores(project: Project, call: Call) -> bool:
    func = call.func
    if isinstance(func, Attr):
        receiver = func.value.attr if isinstance(func.value, Attr) else "_"
        if f"?.{receiver}.{func.attr}" in knowledge(project).stores:
            return True
    queued = handoff(project, call)
    return calls_role(project, call, "insert") or bool(queued and queued.spec.kind == "broker")


def _turns(project: Project, node: Node) -> Iterator[Call]:
    """The calls of other turns of the loops around `node`. A retry's turns are one write."""
    for loop in loops_around(node):
        if loop.body.statements and retry_at(project, loop):
            continue
        body = loop if loop.body.statements else loop.parent
        yield from (each for each in (body.walk() if body else ()) if isinstance(each, Call))


def _is_in_handler(call: Call, node: Node) -> bool:
    """A handler's calls run when the stop has happened, so they are not lost to it."""
    return any(
        isinstance(outer, Handler) and not outer.contains(node) for outer in call.ancestors()
    )


@cached
def _own_writes(project: Project, function: Scope) -> _Sifted:
    return _Sifted(sorted(function.calls, key=lambda call: call.end), partial(may_write, project))


@remembered(None)
def write_before(project: Project, node: Node) -> Call | None:
    """A write of the same function that may have been made by the time `node` is reached."""
    ended = _own_writes(project, node.scope).ending_by(node.start)
    earlier = (call for call in ended if not exclusive(call, node))
    arguments = [each for each in node.walk() if isinstance(each, Call) and each is not node]
    candidates = itertools.chain(
        earlier, arguments if isinstance(node, Call) else (), _turns(project, node)
    )
    return next((call for call in candidates if may_write(project, call)), None)


@remembered(None)
def write_after(project: Project, node: Node) -> Call | None:
    """A write of the same function that an error at `node` would skip."""
    writes = _own_writes(project, node.scope).everything()
    following = writes[bisect_right(writes, node.end, key=lambda call: call.end) :]
    later = (
        call for call in following if not exclusive(node, call) and not _is_in_handler(call, node)
    )
    candidates = itertools.chain(later, _turns(project, node))
    return next((call for call in candidates if may_write(project, call)), None)
