"""Outbound calls, direct or through the project's own wrappers, and what limits each."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.callees import edges_from, from_callers, functions
from deadline_lint.program.callers import edges_into, has_unread_callers
from deadline_lint.program.constants import is_false, strings
from deadline_lint.program.options import given_to, is_only_a_default
from deadline_lint.program.project import Project
from deadline_lint.program.references import spelled
from deadline_lint.program.resolver import evaluate, is_abstract, libraries
from deadline_lint.program.roles import entry_for, names_of
from deadline_lint.program.values import Function, Given, Library, Partial, Written
from deadline_lint.semantics.library_uses import is_handed_in, is_use, leads_by_file, uses_in
from deadline_lint.semantics.timeouts.client_defaults import client_limit, process_limit
from deadline_lint.semantics.timeouts.deadline_contexts import is_capped, is_interrupted, is_marked
from deadline_lint.semantics.timeouts.library_settings import library_setting
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit, either, unless_passed
from deadline_lint.semantics.timeouts.timeout_values import as_called, limit_among, limit_of
from deadline_lint.semantics.wrappers import Calls, calls_to_wrappers, through_wrappers
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import Argument, Outbound, Role, Timed
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.arguments import passed, written
from deadline_lint.syntax.flow import is_awaited, passed_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Node, dotted, is_none
from deadline_lint.syntax.scopes import Scope, function_of

T = TypeVar("T")

_ASSIGNED = re.compile(r"\b(\w+)\s*=[\s(]*(?:\w+\.)?$")
_UNIT_SECONDS = {"s": 1, "whole-s": 1, "ms": 0.001}


class OutboundCall(Struct, frozen=True):
    node: Call
    spec: Outbound
    target: Library
    limit: Limit
    # Where the limit comes from. `default` is the library's, or the wrapper's.
    source: Literal["call", "client", "default"]
    # Where this call takes a timeout, if it can.
    argument: Argument | None
    # For a call to a wrapper, the call inside it that gets the timeout.
    inner: "OutboundCall | None" = None
    # A pool makes the call, as in `to_thread(client.get, url)`. `node` is then the call as the
    # pool makes it, in the place of the hand-off, and is no node of the file.
    pooled: bool = False
    # Only a name says that it is a call to the wrapper.
    guessed: bool = False

    @property
    def label(self) -> str:
        name = ".".join(dotted(self.node.func).split(".")[-2:]) or self.node.name
        return f"`{name}`" if name else "this call"

    @property
    def doubt(self) -> str:
        return " (matched by name)" if self.guessed else ""

    @property
    def interruptible(self) -> bool:
        """Whether cancelling the task that waits for it stops it."""
        if self.inner is not None or self.pooled:
            return self.inner is not None and self.inner.interruptible
        is_lambda = self.node.scope.kind == "function" and not self.node.scope.name
        handed_on = bool(passed_to(self.node) or is_lambda) and "Async" in self.target.name
        return self.spec.asynchronous or is_awaited(self.node) or handed_on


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
    is_kept = is_own and any(each.source == "default" for each in judged)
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
    return uses_in(project, "outbound", module).union(wrapped, _calls_to_partials(project, module))


def _calls_to_partials(project: Project, module: Module) -> Iterator[int]:
    """To the names that the file gives to partials, any of which may be of a wrapper."""
    for made in spelled(project, module, project.catalog.words("partial")):
        if target := _ASSIGNED.search(module.code, max(0, made.start - 120), made.start):
            yield from (e.end for e in module.mentions(target[1]) if e.is_called and e.is_read)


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


def library_targets(project: Project, call: Call, table: Table[T]) -> list[tuple[Library, T]]:
    """The entries that `call` can be a call to. A client passed in is sought at the callers."""
    values = evaluate(project, call.func)
    found = [
        (v, entry) for v in values if isinstance(v, Library) and (entry := _entry(table, v.name))
    ]
    if any(value.origins for value, _ in found):
        return found
    for given in values:
        if isinstance(given, Given) and (found or _may_be_client(project, given, call, table)):
            outer = from_callers(project, given, call)
            if made := [
                (v, entry)
                for v in outer
                if isinstance(v, Library) and (entry := _entry(table, v.name))
            ]:
                return made
    return found


def _may_be_client(project: Project, given: Given, call: Call, table: Table[T]) -> bool:
    verb = given.suffix.rpartition(".")[2]
    if not is_handed_in(given) or not (
        table.may_end_in(verb) if verb else table is project.catalog.calls
    ):
        return False
    if table is project.catalog.calls:
        return is_use(project, "outbound", call)
    return verb not in project.catalog.role("everyday-verb") or is_use(project, "queueing", call)


def _entry(table: Table[T], name: str) -> T | None:
    """A method chosen at run time counts as the client's general one."""
    return table.get(name[:-1] + "request" if name.endswith(".?") else name)


def outbound(project: Project, call: Call) -> OutboundCall | None:
    """The outbound call that `call` is, if it is one."""
    ends = _ends(project, call.scope.module) if project.sliced else None
    if (ends is None or call.func.end in ends) and (found := _resolved(project, call)):
        return found
    taker = call.func if isinstance(call.func, Call) else call
    is_given_one = any(ends is None or arg.end in ends for arg in taker.args[:2])
    return _pooled(project, call, taker) if is_given_one else None


@remembered(None)
def _pooled(project: Project, call: Call, taker: Call) -> OutboundCall | None:
    """As in `to_thread(client.get, url)`, or `sync_to_async(client.get)(url)`."""
    spec = entry_for(project, taker.func, project.catalog.enqueues)
    is_run = spec and spec.kind == "pool" and spec.wrapper == (taker is not call)
    work = written(taker, spec.work) if spec and is_run else None
    if work is None or not any(isinstance(v, Library | Partial) for v in evaluate(project, work)):
        return None
    rest = [arg for arg in call.args if arg.start >= work.end]
    found = _resolved(project, replace(call, func=work, args=rest))
    return replace(found, pooled=True) if found and not found.inner else None


@remembered(None)
def _resolved(project: Project, call: Call) -> OutboundCall | None:
    found = [
        _direct(project, call, target, spec)
        for target, spec in library_targets(project, call, project.catalog.calls)
        if _connects(project, call, spec) and call.name not in names(spec.local)
    ]
    found += _partials(project, call)
    for callee in () if found else _may_run(project, call):
        whole = _in_full(project, call)
        if each := through_wrapper(project, whole, callee.scope, callee.bound):
            found.append(each if whole is call else replace(each, node=call, argument=None))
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
    """With an abstract method's overrides, and the methods of what a constructor was handed."""
    found = functions(project, call.func)
    if any(is_abstract(each.scope) for each in found):
        return [
            Function(edge.callee, edge.bound) for edge in edges_from(project, call) if edge.call
        ]
    return found or [
        value
        for given in evaluate(project, call.func)
        if isinstance(given, Given) and given.suffix and function_of(given.param).name == "__init__"
        for value in from_callers(project, given, call)
        if isinstance(value, Function)
    ]


def _connects(project: Project, call: Call, spec: Outbound) -> bool:
    given = written(call, spec.needs)
    if given is None:
        return spec.needs is None
    values = (*strings(project, given), *names_of(project, given)) if spec.idle else ()
    return not any(each in spec.idle for each in values) and not is_false(project, given)


def _partials(project: Project, call: Call) -> Iterator[OutboundCall]:
    for value in evaluate(project, call.func):
        for target in (
            evaluate(project, value.call.positional[0]) if isinstance(value, Partial) else ()
        ):
            if isinstance(target, Library) and (spec := project.catalog.calls.get(target.name)):
                assert isinstance(value, Partial)
                keyword = spec.timeout and Argument(keyword=spec.timeout.keyword)
                bound = replace(
                    spec,
                    timeout=keyword,
                    client_timeout=(*filter(None, [keyword]), *spec.client_timeout),
                )
                yield _direct(
                    project, call, replace(target, origins=(*target.origins, value.call)), bound
                )


def given_limit(project: Project, values: list[Node], spec: Timed) -> Limit:
    """The limit that these arguments set, in seconds and with the library's meaning of zero."""
    return _in_seconds(limit_among(project, values), spec)


def _in_seconds(limit: Limit, spec: Timed) -> Limit:
    if limit.kind == "fixed" and limit.seconds == 0 and spec.zero == "unlimited":
        return Limit("unlimited", limit.origin)
    return (
        replace(limit, seconds=limit.seconds * _UNIT_SECONDS[spec.unit]) if limit.seconds else limit
    )


def selects_default(project: Project, values: list[Node], spec: Timed) -> bool:
    """Whether these arguments are `None`, to a call that reads it as no choice at all."""
    return "call" in spec.none_is_default and all(
        limit_of(project, value).kind == "unlimited" for value in values
    )


def _with_prepared(
    project: Project, call: Call, target: Library, spec: Outbound
) -> tuple[Library, Outbound]:
    """A request object brings its own timeout, and the call then refuses another."""
    request = written(call, spec.prepared)
    values = evaluate(project, request) if request else ()
    if values and all(isinstance(value, Written) for value in values):
        return target, spec
    for made in libraries(project, request) if request else ():
        target = replace(
            target, origins=(*target.origins, *made.origins), via=(*target.via, *made.via)
        )
    return target, replace(spec, timeout=None)


def _with_timeout_in_use(call: Call, spec: Outbound) -> Outbound:
    if spec.other_timeouts and not written(call, spec.timeout):
        for other in spec.other_timeouts:
            if written(call, other) and not passed(call, other).absent:
                return replace(spec, timeout=other)
    return spec


def _direct(project: Project, call: Call, target: Library, spec: Outbound) -> OutboundCall:
    if spec.connected and not library_setting(project, spec.judged_with):
        return OutboundCall(call, spec, target, UNKNOWN, "client", None)
    spec = _with_timeout_in_use(call, replace(spec, connected=False) if spec.connected else spec)
    given = given_to(project, call, spec.timeout)
    is_plain = not spec.timeout or not any(arg.keyword for arg in call.args)
    if spec.prepared and given.absent and is_plain:
        target, spec = _with_prepared(project, call, target, spec)
    own = given_limit(project, [*given.values], spec) if given.values else None
    if own and own.kind == "fixed" and is_only_a_default(given, spec.timeout):
        return OutboundCall(call, spec, target, unless_passed(given, own), "call", spec.timeout)
    may_defer = own and own.kind == "parameter" and "call" in spec.none_is_default
    if own and not may_defer and not selects_default(project, [*given.values], spec):
        return OutboundCall(call, spec, target, own, "call", spec.timeout)
    usual = UNKNOWN if spec.default_varies else Limit("fixed", None, spec.default)
    if not (spec.default or spec.default_varies):
        usual = process_limit(project, call.scope.module, spec)
    inherited = client_limit(project, call, target, spec, usual)
    limit = inherited if inherited is usual else _in_seconds(inherited, spec)
    if own and own.kind == "parameter":
        limit = replace(own, otherwise=own.otherwise or limit)
        return OutboundCall(call, spec, target, limit, "call", spec.timeout)
    source: Literal["client", "default"] = "default" if inherited is usual else "client"
    limit = limit if own else unless_passed(given, limit)
    return OutboundCall(call, spec, target, limit, source, spec.timeout)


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
    """To those of the file's functions that call a library and speak of a timeout."""
    callers = (module.scope.scope_at(end - 1) for end in uses_in(project, "outbound", module))
    names = {each.name for each in callers if each.kind == "function" and each.find("imeout")}
    return [each.end for name in names for each in module.mentions(name) if each.is_called]


def _gathered(function: Scope) -> list[str]:
    """The names of its `*args` and `**kwargs`."""
    return re.findall(r"\*(\w+)", function.module.code[function.start : function.body_start])


def through_wrapper(
    project: Project, call: Call, function: Scope, bound: bool
) -> OutboundCall | None:
    inner = _left_to_callers(project, function)
    if inner is None:
        return None
    argument, limit = inner.limit.argument(bound), as_called(project, inner.limit, call, bound)
    is_given = bool(passed(call, argument).values)
    if is_given and not inner.limit.scaled:
        limit = _in_seconds(limit, inner.spec)
    source: Literal["call", "default"] = "call" if is_given else "default"
    return OutboundCall(call, inner.spec, inner.target, limit, source, argument, inner)


def rests_on_some_callers(project: Project, call: Call) -> bool:
    """Whether its client or its timeout comes from more callers than were read."""
    if found := outbound(project, call):
        return found.limit.sampled
    values = evaluate(project, call.func) if is_use(project, "outbound", call) else ()
    given = (each for each in values if isinstance(each, Given) and is_handed_in(each))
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
