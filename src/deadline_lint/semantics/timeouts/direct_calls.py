"""Calls to a library that go over the network, and what limits each."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.callees import from_callers, functions, invocation
from deadline_lint.program.callers import edges_into
from deadline_lint.program.constants import is_false, strings
from deadline_lint.program.edges import Edge
from deadline_lint.program.feasibility import always_starts_with
from deadline_lint.program.options import given_to, is_only_a_default
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, follow, libraries
from deadline_lint.program.roles import names_of
from deadline_lint.program.values import Given, Library, Partial, Value, Values, Written
from deadline_lint.semantics.library_uses import is_use
from deadline_lint.semantics.timeouts.client_defaults import client_limit, process_limit
from deadline_lint.semantics.timeouts.library_settings import library_setting
from deadline_lint.semantics.timeouts.limit import DEFERRED, UNKNOWN, Limit, unless_passed
from deadline_lint.semantics.timeouts.timeout_values import (
    limit_among,
    limit_of,
    or_inherited,
)
from deadline_lint.semantics.value_follower import is_handed_in
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import Argument, Outbound, Timed
from deadline_lint.syntax.arguments import own_parameter, passed, passed_for, written
from deadline_lint.syntax.flow import is_awaited, passed_to
from deadline_lint.syntax.nodes import Call, Node, dotted
from deadline_lint.syntax.scopes import function_of

T = TypeVar("T")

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
    def subject(self) -> "OutboundCall | None":
        """For the fixes, unless no edit can rest on it."""
        return None if self.guessed or (self.pooled and self.inner) else self

    @property
    def doubt(self) -> str:
        return " (matched by name)" if self.guessed else ""

    @property
    def interruptible(self) -> bool:
        """Whether cancelling the task that waits for it stops it."""
        if self.inner is not None or self.pooled:
            return not self.pooled and self.inner is not None and self.inner.interruptible
        is_lambda = self.node.scope.kind == "function" and not self.node.scope.name
        handed_on = bool(passed_to(self.node) or is_lambda) and "Async" in self.target.name
        return self.spec.asynchronous or is_awaited(self.node) or handed_on


def library_targets(project: Project, call: Call, table: Table[T]) -> list[tuple[Library, T]]:
    """The entries that `call` can be a call to. A client passed in is sought at the callers."""
    values = evaluate(project, call.func)
    found = with_entries(values, table)
    if any(value.origins for value, _ in found):
        return found
    for given in values:
        if isinstance(given, Given) and (found or _may_be_client(project, given, call, table)):
            if made := with_entries(handed_in(project, given, call), table):
                return made
    return found


def handed_in(project: Project, given: Given, call: Call) -> Values:
    """By the callers; or else by a pool or a helper that runs it: `to_thread(function, client)`."""
    if (found := from_callers(project, given, call)) or not is_use(project, "outbound", call):
        return found
    edges = (each for each in edges_into(project, function_of(given.param)).edges if not each.call)
    runs = ((run, each.bound) for each in edges for run in _runs(project, each))
    nodes = filter(None, (passed_for(run, given.param, bound) for run, bound in runs))
    return tuple(v for each in nodes for v in follow(project, evaluate(project, each), given))


def _runs(project: Project, edge: Edge) -> Iterator[Call]:
    """The calls that come of passing a function on, as `work(self.client)` in `retry(work)`."""
    if run := invocation(project, edge):
        yield run
    elif taker := passed_to(edge.node):
        for helper in functions(project, taker.func):
            for param in helper.scope.params:
                if passed_for(taker, param, helper.bound) is edge.node:
                    yield from (e for e in helper.scope.calls if own_parameter(e.func) is param)


def _may_be_client(project: Project, given: Given, call: Call, table: Table[T]) -> bool:
    verb = given.suffix.rpartition(".")[2]
    if not is_handed_in(project, given) or not (
        table.may_end_in(verb) if verb else table is project.catalog.calls
    ):
        return False
    if table is project.catalog.calls:
        return is_use(project, "outbound", call)
    return verb not in project.catalog.role("everyday-verb") or is_use(project, "queueing", call)


def with_entries(values: Iterable[Value], table: Table[T]) -> list[tuple[Library, T]]:
    """A method chosen at run time counts as the client's general one."""
    known = (each for each in values if isinstance(each, Library))
    spelled = ((e, e.name[:-1] + "request" if e.name.endswith(".?") else e.name) for e in known)
    return [(each, entry) for each, name in spelled if (entry := table.get(name))]


def direct_calls(project: Project, call: Call) -> list[OutboundCall]:
    """Each library's call that `call` can be, itself or through a partial."""
    targets = library_targets(project, call, project.catalog.calls)
    return [*calls_on(project, call, targets), *_partials(project, call)]


def calls_on(
    project: Project, call: Call, targets: list[tuple[Library, Outbound]]
) -> list[OutboundCall]:
    return [
        _direct(project, call, target, spec)
        for target, spec in targets
        if _connects(project, call, spec) and call.name not in names(spec.local)
        if not (spec.idle_client and _is_idle(project, target, spec))
    ]


def _is_idle(project: Project, client: Library, spec: Outbound) -> bool:
    given = (arg.value for maker in client.origins[:1] for arg in maker.args)
    return any(name in spec.idle_client for each in given for name in names_of(project, each))


def _connects(project: Project, call: Call, spec: Outbound) -> bool:
    url = written(call, spec.url) if spec.local_urls else None
    if url and always_starts_with(project, url, spec.local_urls):
        return False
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
    return in_seconds(limit_among(project, values), spec)


def in_seconds(limit: Limit, spec: Timed) -> Limit:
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


def _may_defer(project: Project, own: Limit, values: list[Node], spec: Outbound) -> bool:
    """Whether the call's own argument may leave the limit to the client."""
    if own.kind == "parameter" and "call" in spec.none_is_default:
        return True
    return or_inherited(project, own, UNKNOWN) is not own or selects_default(project, values, spec)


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
            given = passed(call, other)
            # What `**options` may hide goes by the usual name, where there is one.
            is_meant = written(call, other) or given.values or not spec.timeout
            if is_meant and not given.absent:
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
    if own and not _may_defer(project, own, [*given.values], spec):
        return OutboundCall(call, spec, target, own, "call", spec.timeout)
    usual = UNKNOWN if spec.default_varies else Limit("fixed", None, spec.default)
    if not (spec.default or spec.default_varies):
        usual = process_limit(project, call.scope.module, spec)
    inherited = client_limit(project, call, target, spec, usual)
    limit = inherited if inherited is usual else in_seconds(inherited, spec)
    if own and own.kind == "parameter":
        own = (
            replace(own, otherwise=own.otherwise or DEFERRED)
            if "call" in spec.none_is_default
            else own
        )
        limit = or_inherited(project, own, limit)
        return OutboundCall(call, spec, target, limit, "call", spec.timeout)
    source: Literal["client", "default"] = "default" if inherited is usual else "client"
    limit = limit if own else unless_passed(given, limit)
    return OutboundCall(call, spec, target, limit, source, spec.timeout)
