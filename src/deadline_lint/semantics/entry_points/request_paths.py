"""Finds the calls that lead from a handler to a place.

The search runs upwards over mentions in the text, and only the chain that it finds is parsed, to
confirm it. The result is the first, in the order of the source, of the shortest chains that hold.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct

from deadline_lint.program.callers import Mention, Use, confirm, is_distinctive, mentions, uses
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.handlers import (
    RequestHandler,
    handler_of,
    may_nest_handlers,
)
from deadline_lint.semantics.entry_points.liveness import Cover, Place, scope_at
from deadline_lint.semantics.entry_points.offline import (
    is_offline,
    is_offline_file,
    is_registered_offline,
)
from deadline_lint.semantics.timeouts.deadline_contexts import is_detached, is_detached_function
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.nodes import Node
from deadline_lint.syntax.scopes import Scope

Step = tuple[Use, Scope]
# For each function that may use a function, the mentions by which it may.
Callers = dict[Scope, list[Mention]]

# In a large program some chain of a dozen calls leads almost anywhere, and shows nothing.
_LONGEST_CHAIN = 8


class RequestPath(Struct, frozen=True):
    handler: RequestHandler
    # The calls from the handler down to the place, each with the function that it enters.
    steps: tuple[Step, ...] = ()


def request_path(project: Project, place: Place, cover: Cover | None = None) -> RequestPath | None:
    """A shortest path from a handler to `place` on which nothing covers it."""
    if isinstance(place, Node) and (
        is_detached(project, place) or (cover and cover(project, place))
    ):
        return None
    function = scope_at(place)
    if not function.name and function.parent:  # a lambda is reached through where it is written
        is_registered = is_registered_offline(project, function.node)
        return None if is_registered else request_path(project, function.node, cover)
    path = _path_to(project, function, None)
    if path and cover and not all(_carries_request(project, *step, cover) for step in path.steps):
        return _path_to(project, function, cover)
    return path


@remembered(True)
def may_be_on_request_path(project: Project, function: Scope) -> bool:
    """What the text suggests, with no call confirmed. When it says no, there is no path."""
    return bool(_Search(project, None).levels_to_a_handler(function))


@remembered(None)
def _path_to(project: Project, function: Scope, cover: Cover | None) -> RequestPath | None:
    return _Search(project, cover).path_to(function)


class _Search:
    """The call graph as the text suggests it, less the calls that parsing has ruled out."""

    def __init__(self, project: Project, cover: Cover | None) -> None:
        self._project, self._cover = project, cover
        self._callers: dict[Scope, Callers] = {}
        self._callees: dict[Scope, set[Scope]] = {}
        self._not_handlers: set[Scope] = set()
        # For a function, the number of calls within which no handler leads to it.
        self._clear_within: dict[Scope, int] = {}

    def path_to(self, start: Scope) -> RequestPath | None:
        while levels := self.levels_to_a_handler(start):
            dead_ends: set[Scope] = set()
            for handler in self._handlers(levels[-1], start):
                steps = self._steps_down(handler.function, levels[:-1], dead_ends)
                if steps is not None:
                    return RequestPath(handler, steps)
        return None

    def levels_to_a_handler(self, start: Scope) -> list[set[Scope]]:
        """`start`, its callers, theirs and so on, as far as the first level with a handler."""
        levels: list[set[Scope]] = []
        found, seen = {start}, {start}
        for calls_left in range(_LONGEST_CHAIN, -1, -1):
            level = {each for each in found if self._clear_within.get(each, -1) < calls_left}
            levels.append(level)
            if any(self._handlers(level, start)):
                return levels
            if not level or not calls_left:
                break
            found = set[Scope]().union(*map(self._callers_of, level)) - seen
            seen |= found
        for depth, level in enumerate(levels):
            self._clear_within.update(dict.fromkeys(level, _LONGEST_CHAIN - depth))
        return []

    def _handlers(self, level: set[Scope], start: Scope) -> Iterator[RequestHandler]:
        for function in _in_order(level - self._not_handlers, start):
            if handler := handler_of(self._project, function):
                yield handler
            else:
                self._not_handlers.add(function)

    def _steps_down(
        self, handler: Scope, levels: list[set[Scope]], dead_ends: set[Scope]
    ) -> tuple[Step, ...] | None:
        """The first chain that holds. The order in which its links are tried changes no answer."""
        while (chain := self._chain_down(handler, levels, dead_ends)) is not None:
            links = list(pairwise([handler, *chain]))
            found: dict[Scope, Use] = {}
            for caller, callee in sorted(links, key=self._priority):
                if (use := self._confirmed_use(caller, callee)) is None:
                    break
                found[callee] = use
            else:
                return tuple((found[callee], callee) for callee in chain)
        return None

    def _chain_down(
        self, caller: Scope, levels: list[set[Scope]], dead_ends: set[Scope]
    ) -> list[Scope] | None:
        if not levels:
            return []
        callees = (self._callees.get(caller, set()) & levels[-1]) - dead_ends
        for callee in _in_order(callees, caller):
            if (below := self._chain_down(callee, levels[:-1], dead_ends)) is not None:
                return [callee, *below]
            dead_ends.add(callee)
        return None

    def _priority(self, link: tuple[Scope, Scope]) -> tuple[bool, int]:
        """A link that costs no parse, then one whose loss would leave few ways round it."""
        caller, callee = link
        return not caller.is_parsed, len(self._callers[callee])

    def _confirmed_use(self, caller: Scope, callee: Scope) -> Use | None:
        for mention in self._callers[callee].get(caller, ()):
            use: Use | None = confirm(self._project, callee, mention)
            if use and _carries_request(self._project, use, callee, self._cover):
                return use
        self._callers[callee].pop(caller, None)
        self._callees[caller].discard(callee)
        return None

    def _callers_of(self, function: Scope) -> Callers:
        if function not in self._callers:
            self._callers[function] = {**_possible_callers(self._project, function)}
            for caller in self._callers[function]:
                self._callees.setdefault(caller, set()).add(function)
        return self._callers[function]


def _in_order(functions: Iterable[Scope], near: Scope) -> list[Scope]:
    """By their place in the source, those in the file of `near` first."""
    return sorted(
        functions, key=lambda each: (each.module is not near.module, each.module.path, each.start)
    )


def _serves(project: Project, function: Scope) -> bool:
    return not is_offline(project, function) and not is_detached_function(project, function)


@remembered(False)
def _carries_request(project: Project, use: Use, callee: Scope, cover: Cover | None) -> bool:
    node = use.call or use.node
    if not (use.certain or is_distinctive(callee.name)) or not _serves(project, callee):
        return False
    if (
        is_detached(project, node)
        or is_registered_offline(project, node)
        or (cover and cover(project, node))
    ):
        return False
    caller = use.caller
    if caller.parent is None or (
        caller.name and (caller.parent.kind != "function" or handler_of(project, caller))
    ):
        return True
    # The search may have passed over this nested function, so its own uses are checked here.
    outside = (each for each in uses(project, caller) if each.caller.start < caller.start)
    return any(
        _carries_request(project, each, caller, cover) for each in outside
    ) or may_nest_handlers(project, caller.parent)


@cached
def _possible_callers(project: Project, function: Scope) -> Callers:
    found: Callers = {}
    if is_offline_file(project, function.module):
        return found
    for mention in mentions(project, function):
        if mention.outer.kind == "function":
            found.setdefault(searched(project, mention.outer, mention.offset), []).append(mention)
    return found


def searched(project: Project, outer: Scope, offset: int) -> Scope:
    """A function stands for those nested in it, unless they may be handlers."""
    return outer.scope_at(offset) if may_nest_handlers(project, outer) else outer
