"""Outbound calls, direct or through the project's own wrappers, and what limits each."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec.structs import replace

from deadline_lint.program.bounds import FEW_DEFINITIONS
from deadline_lint.program.callees import edges_from, from_callers, functions
from deadline_lint.program.callers import edges_into, has_unread_callers
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, is_abstract
from deadline_lint.program.roles import entry_for
from deadline_lint.program.values import Function, Given, Library, Partial
from deadline_lint.semantics.library_uses import is_use, leads_by_file, uses_in
from deadline_lint.semantics.timeouts.chosen_callees import as_chosen
from deadline_lint.semantics.timeouts.deadline_contexts import is_capped, is_interrupted, is_marked
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall, direct_calls, in_seconds
from deadline_lint.semantics.timeouts.limit import either
from deadline_lint.semantics.timeouts.timeout_values import (
    as_called,
)
from deadline_lint.semantics.value_follower import is_handed_in
from deadline_lint.semantics.wrappers import Calls, calls_to_wrappers, through_wrappers
from deadline_lint.settings.pack_schema import Role
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.arguments import passed, written
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Node, is_none
from deadline_lint.syntax.scopes import Scope, function_of


def as_it_stands(project: Project, call: OutboundCall) -> OutboundCall:
    """A wrapper keeps the fixed limit that it falls back on, if no caller is there to judge."""
    limit = call.limit
    while limit.absent:
        limit = limit.absent
    if limit.otherwise and limit.param and is_none(limit.param.default):
        limit = limit.otherwise
    if limit is call.limit or limit.kind != "fixed" or call.limit.param is None:
        return call
    edges = edges_into(project, function_of(call.limit.param)).edges
    judged = [found for edge in edges if edge.call and (found := outbound(project, edge.call))]
    # One that it writes into the keywords itself is also its own fault, where a caller keeps it.
    is_own = call.source == "call" and not (call.inner or written(call.node, call.argument))
    is_kept = is_own and not limit.defers and any(each.source == "default" for each in judged)
    return call if judged and not is_kept else replace(call, limit=limit)


def is_cappable(project: Project, call: OutboundCall) -> bool:
    name, role = call.target.name, project.catalog.role
    return not call.interruptible and name in role("cappable") and name not in role("uncappable")


def can_be_cut(project: Project, call: OutboundCall) -> bool:
    """Whether a mark lets the runtime end it at the deadline, with no timeout argument."""
    name, role = call.target.name, project.catalog.role
    return name in role("cut-when-marked") and name not in role("never-cut")


def has_mark(project: Project, call: OutboundCall, *roles: Role) -> bool:
    """On the call, or on the one inside its wrapper."""
    inner = call.inner
    return is_marked(project, call.node, *roles) or bool(inner and has_mark(project, inner, *roles))


def is_marked_read(project: Project, call: OutboundCall) -> bool:
    return has_mark(project, call, "read-mark") and can_be_cut(project, call)


def is_admitted(project: Project, call: OutboundCall) -> bool:
    """Whether it starts only while time is left, and then keeps its own timeout if it writes."""
    return has_mark(project, call, "write-mark", "method-mark")


def cover_of(project: Project, call: OutboundCall) -> Callable[[Project, Node], bool] | None:
    """What, around the call or around every way to it, makes it follow the deadline."""
    if call.interruptible:
        return is_interrupted
    return is_capped if is_cappable(project, call) else None


@cached
def _ends(project: Project, module: Module) -> frozenset[int]:
    """Where the name ends in each call that may go out."""
    wrapped = entry_of(project, wrapper_calls, module.path)
    return uses_in(project, "outbound", module).union(wrapped)


def is_offered(project: Project, node: Node) -> bool:
    return not project.sliced or node.end in _ends(project, node.scope.module)


def may_call_out(project: Project, function: Scope) -> bool:
    return any(function.start < end <= function.end for end in _ends(project, function.module))


def outbound_places(project: Project, module: Module) -> list[int]:
    return [end - 1 for end in _ends(project, module)]


@concluded
def wrapper_calls(project: Project) -> Calls:
    return through_wrappers(project, leads_by_file(project, "outbound"), _above)


@concluded
def _above(project: Project, path: str, calls: tuple[int, ...]) -> Calls:
    """The calls to the wrappers around these calls, or else around the file's direct ones."""
    module = project.module(path)
    ends = calls or (sorted(uses_in(project, "outbound", module)) if module else ())
    return calls_to_wrappers(project, path, ends, lambda each: _left_to_callers(project, each))


def outbound(project: Project, call: Call) -> OutboundCall | None:
    """The outbound call that `call` is, if it is one."""
    if is_offered(project, call.func) and (found := _resolved(project, call)):
        return found
    # The analyses that go down the call graph enter a wrapper that a pool runs by themselves.
    return found if (found := run_by_pool(project, call)) and not found.inner else None


def run_by_pool(project: Project, call: Call) -> OutboundCall | None:
    """As in `to_thread(client.get, url)`, or `sync_to_async(client.get)(url)`."""
    taker = call.func if isinstance(call.func, Call) else call
    is_given_one = any(is_offered(project, arg) for arg in taker.args[:2])
    return _pooled(project, call, taker) if is_given_one else None


@remembered(None)
def _pooled(project: Project, call: Call, taker: Call) -> OutboundCall | None:
    spec = entry_for(project, taker.func, project.catalog.enqueues)
    is_run = spec and spec.kind == "pool" and spec.wrapper == (taker is not call)
    work = written(taker, spec.work) if spec and is_run else None
    values = evaluate(project, work) if work else ()
    if work is None or not any(isinstance(each, Library | Partial | Function) for each in values):
        return None
    rest = [arg for arg in call.args if arg.start >= work.end]
    found = _resolved(project, replace(call, func=work, args=rest))
    return replace(found, pooled=True) if found else None


@remembered(None)
def _resolved(project: Project, call: Call) -> OutboundCall | None:
    found = direct_calls(project, call)
    for callee in () if found else _may_run(project, call):
        whole = _in_full(project, call)
        if each := through_wrapper(project, whole, callee.scope, callee.bound):
            found.append(each if whole is call else replace(each, node=call, argument=None))
    return agreed(found)


def agreed(found: list[OutboundCall]) -> OutboundCall | None:
    """Of the things that one call can be, the one that says least against it."""
    if not found:
        return None
    verdict = either(each.limit for each in found)
    return next((each for each in found if each.limit == verdict), replace(found[0], limit=verdict))


def _in_full(project: Project, call: Call) -> Call:
    """With the arguments that a partial has bound. The call's own keywords override those."""
    for bound in (e.call for e in evaluate(project, call.func) if isinstance(e, Partial)):
        own = {arg.keyword for arg in call.args if arg.keyword}
        args = [*(arg for arg in bound.args[1:] if arg.keyword not in own), *call.args]
        return replace(call, args=sorted(args, key=lambda e: bool(e.keyword or e.star == "**")))
    return call


def _may_run(project: Project, call: Call) -> list[Function]:
    """With an abstract method's overrides, and the methods of what the function was handed."""
    found = functions(project, call.func)
    if any(is_abstract(each.scope) for each in found):
        return [
            Function(edge.callee, edge.bound) for edge in edges_from(project, call) if edge.call
        ]
    return found or [
        value
        for given in evaluate(project, call.func)
        if isinstance(given, Given) and given.suffix
        if function_of(given.param).name == "__init__"
        or (is_handed_in(project, given) and project.mentioning(f"def {call.name}"))
        for value in from_callers(project, given, call)
        if isinstance(value, Function)
    ]


@remembered(None)
def _left_to_callers(project: Project, function: Scope) -> OutboundCall | None:
    """The first call in `function` whose timeout comes from the function's own parameters."""
    for call in _may_pass_a_timeout(project, function):
        found = _resolved(project, call)
        param = found and found.limit.param
        if param and function_of(param) is function:
            return found
    return None


def _may_pass_a_timeout(project: Project, function: Scope) -> Iterator[Call]:
    if not project.sliced:
        yield from (call for scope in function.family() for call in scope.calls)
        return
    module, signs = function.module, function.find("**", "imeout", "TIMEOUT", *_gathered(function))
    # A caller of the file's own wrapper may have any name for what it passes.
    ends = {*_calls_to_neighbours(project, module)}
    ends.update(uses_in(project, "outbound", module) if signs else ())
    inside = [end - 1 for end in ends if function.start < end <= function.end]
    for call in (
        module.calls_around([*signs, *inside]) if (signs or inside) and function.params else ()
    ):
        if call.func.end in ends or any(call.func.end < at < call.end for at in signs):
            yield call


@cached
def _calls_to_neighbours(project: Project, module: Module) -> list[int]:
    """To the functions, the file's own or imported, that call a library and speak of a timeout."""
    names = {*_timed_callers(project, module.path)}
    for word, name in module.names.imported.items():
        homes = project.mentioning(f"def {name}")[:FEW_DEFINITIONS]
        names.update(word for home in homes if name in _timed_callers(project, home))
    return [each.end for name in names for each in module.mentions(name) if each.is_called]


@concluded
def _timed_callers(project: Project, path: str) -> list[str]:
    module = project.module(path) if entry_of(project, leads_by_file, path, "outbound") else None
    ends = uses_in(project, "outbound", module) if module else ()
    callers = [module.scope.scope_at(end - 1) for end in ends if module]
    return sorted({e.name for e in callers if e.kind == "function" and e.find("imeout")})


def _gathered(function: Scope) -> list[str]:
    """The names of its `*args` and `**kwargs`."""
    return re.findall(r"\*(\w+)", function.module.code[function.start : function.body_start])


def through_wrapper(
    project: Project, call: Call, function: Scope, bound: bool
) -> OutboundCall | None:
    usual = _left_to_callers(project, function)
    inner = usual and as_chosen(project, usual, call, Function(function, bound))
    if inner is None:
        return None
    argument, limit = inner.limit.argument(bound), as_called(project, inner.limit, call, bound)
    is_given = bool(passed(call, argument).values)
    if is_given and not inner.limit.scaled:
        limit = in_seconds(limit, inner.spec)
    source: Literal["call", "default"] = "call" if is_given else "default"
    return OutboundCall(call, inner.spec, inner.target, limit, source, argument, inner)


def rests_on_some_callers(project: Project, call: Call) -> bool:
    """Whether its client or its timeout comes from more callers than were read."""
    if found := outbound(project, call):
        return found.limit.sampled
    values = evaluate(project, call.func) if is_use(project, "outbound", call) else ()
    given = (each for each in values if isinstance(each, Given) and is_handed_in(project, each))
    return any(has_unread_callers(project, each.param) for each in given)


def outbound_calls(project: Project, nodes: list[Node]) -> Iterator[OutboundCall]:
    return (
        found for node in nodes if isinstance(node, Call) and (found := outbound(project, node))
    )


def outbound_calls_in(project: Project, module: Module) -> Iterator[OutboundCall]:
    """Those that the file itself makes inside functions."""
    scopes = dict.fromkeys(
        module.scope.scope_at(at) for at in sorted(outbound_places(project, module))
    )
    for scope in (each for each in scopes if each.kind == "function"):
        yield from (each for each in outbound_calls(project, scope.nodes) if not each.pooled)
