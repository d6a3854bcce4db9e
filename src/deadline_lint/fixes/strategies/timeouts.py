"""DL101 and DL102: the timeout comes from the time left, and the old value is its cap."""

from deadline_lint.fixes.editing.draft import Draft, subject_of
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import (
    add_argument,
    binds_loosely,
    insert_before,
    number_text,
    quoted,
    statement_of,
)
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.safety.callers import is_undecorated
from deadline_lint.fixes.safety.stopping import protect
from deadline_lint.fixes.safety.streams import is_kept, spare_streams, spare_uploads
from deadline_lint.fixes.safety.writes import may_write
from deadline_lint.fixes.strategies.capping import cap_requests
from deadline_lint.fixes.strategies.caps import UNITS_PER_SECOND, copied, inherited_cap
from deadline_lint.fixes.strategies.interrupting import interrupt_at_deadline
from deadline_lint.fixes.strategies.time_left import TimeLeft
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import entry_for
from deadline_lint.run.analysis import Fault
from deadline_lint.semantics.entry_points.liveness import is_live
from deadline_lint.semantics.timeouts.outbound_calls import (
    OutboundCall,
    is_cappable,
    outbound,
    outbound_calls,
)
from deadline_lint.syntax.arguments import passed, written
from deadline_lint.syntax.flow import assigned_to, handlers_around, is_awaited, loops_around
from deadline_lint.syntax.nodes import Attr, Call, Const, Name, Node, is_none, is_op, operands
from deadline_lint.syntax.scopes import Scope, function_of


def _require_live(project: Project, call: OutboundCall) -> None:
    if not is_live(project, call.node):
        raise Declined("no deadline applies to it; give it a fixed one with --default-timeout")


def at_call(draft: Draft, fault: Fault) -> None:
    call = subject_of(fault, OutboundCall)
    _require_live(draft.project, call)
    if call.inner:
        _require_plain_wrapper(draft, call)
    _bound(draft, call)


def in_wrapper(draft: Draft, fault: Fault) -> None:
    """One edit where the project's wrapper makes the call serves all of its callers."""
    call = subject_of(fault, OutboundCall)
    if call.inner is None:
        return
    _require_live(draft.project, call)
    while call.inner is not None:
        call = call.inner
    _bound(draft, call)


def in_wrapper_by_default(draft: Draft, fault: Fault) -> None:
    """A caller that leaves the timeout to the wrapper should not have to repeat its default."""
    call = subject_of(fault, OutboundCall)
    if call.inner and call.source == "default" and not call.inner.forwards:
        in_wrapper(draft, fault)


def by_interrupting(draft: Draft, fault: Fault) -> None:
    """An await can be cancelled, which needs no argument and leaves the client's limit alone."""
    call = subject_of(fault, OutboundCall)
    if call.interruptible and is_awaited(call.node):
        _require_live(draft.project, call)
        interrupt_at_deadline(draft, call.node, call.spec)
        spare_uploads(draft, call.node)  # the scope ends before a streamed response is read
        protect(draft, call.node, may_write(draft.project, call.node))


def by_capping(draft: Draft, fault: Fault) -> None:
    call = subject_of(fault, OutboundCall)
    if is_cappable(draft.project, call):
        _require_live(draft.project, call)
        cap_requests(draft, call)
        protect(draft, call.node, may_write(draft.project, call.node))


def with_default_timeout(draft: Draft, fault: Fault) -> None:
    """Where no deadline can apply, a fixed timeout is still better than none."""
    call, seconds = subject_of(fault, OutboundCall), draft.settings.default_timeout
    if seconds is None or call.argument is None or call.argument.keyword is None:
        return
    if call.inner and call.inner.limit.scaled:
        return
    spare_streams(draft, call)
    text, given = _default_text(draft, call), passed(call.node, call.argument).values
    if not given:
        add_argument(draft, call.node, f"{call.argument.keyword}={text}")
    elif given[1:] or not call.node.contains(given[0]) or _is_compound(draft, given[0]):
        return
    elif isinstance(given[0], Const):
        draft.replace(given[0], text or "")
    else:
        loose = binds_loosely(given[0]) and not is_op(given[0], "or")
        draft.wrap(given[0], "(" * loose, ")" * loose + f" or {text}")
    fit(draft, call.node)


def _default_text(draft: Draft, call: OutboundCall) -> str | None:
    seconds = draft.settings.default_timeout
    if seconds is None or call.limit.kind != "unlimited":
        return None
    if call.spec.unit == "s":
        return number_text(seconds)
    return str(max(1, int(seconds * UNITS_PER_SECOND[call.spec.unit])))


def _bound(draft: Draft, call: OutboundCall) -> None:
    node, argument = call.node, call.argument
    if argument is None or not (argument.keyword or written(node, argument)):
        _bound_client(draft, call)
        return
    given = passed(node, argument)
    if given.values[1:] or (given.values and given.values[0].scope is not node.scope):
        raise Declined("its timeout is put together elsewhere")
    time_left = TimeLeft(draft, node, call.spec)
    if call.forwards:
        _bound_forwarded(draft, call, time_left)
    elif given.values and not (is_none(given.values[0]) and "call" in call.spec.none_is_default):
        _bound_value(draft, call, given.values[0], time_left)
    else:
        if call.target.name in draft.known.sensitive_calls:
            draft.unsafe("the library drops a check of its own once it is given a timeout")
        text = time_left.call(_default_text(draft, call) or _implicit_cap(draft, call, time_left))
        if given.values:
            draft.replace(given.values[0], text)
        else:
            add_argument(draft, node, f"{argument.keyword}={text}")
    fit(draft, node)
    spare_streams(draft, call)
    protect(draft, node, may_write(draft.project, node))


def _implicit_cap(draft: Draft, call: OutboundCall, time_left: TimeLeft) -> str | None:
    if call.inner is None:
        cap = inherited_cap(draft, call, call.limit)
        if time_left.is_own and cap is not None and not cap[0].isdigit():
            if call.limit.kind == "unlimited":
                return None
            if call.source == "client" or not call.limit.seconds:
                raise Declined("its client's timeout may not be a plain number")
            return number_text(call.limit.seconds)
        return cap
    param = call.inner.limit.param
    if call.limit.kind == "unlimited" and not call.limit.setting:
        return None
    if param is None or param.default is None or call.inner.limit.otherwise:
        raise Declined("the wrapper chooses its timeout, which cannot be named here")
    return copied(draft, param.default, call.node, "the wrapper's default timeout")


def _bound_value(draft: Draft, call: OutboundCall, value: Node, time_left: TimeLeft) -> None:
    if not call.node.contains(value):
        _require_read_in_time(call, value)
    if number(draft.project, value) == 0 and call.spec.zero == "expires":
        raise Declined("a timeout of 0 means that it does not wait")
    if call.inner and call.inner.limit.otherwise and not number(draft.project, value):
        raise Declined("the wrapper may choose its own timeout, which cannot be named here")
    default = _default_text(draft, call)
    if is_none(value) or (default and isinstance(value, Const)):
        draft.replace(value, time_left.call(default))
    elif time_left.is_own and (fields := operands(value, "tuple")):
        for field in fields:
            _bound_value(draft, call, field, time_left)
    elif time_left.is_own and (_is_compound(draft, value) or call.limit.kind == "unlimited"):
        raise Declined("its timeout may not be a plain number, which the team's function needs")
    elif default and not _is_compound(draft, value) and not binds_loosely(value):
        time_left.wrap(value, f" or {default}")
    else:
        time_left.wrap(value)


def _is_compound(draft: Draft, value: Node) -> bool:
    project = draft.project
    makers = (each for found in libraries(project, value) for each in found.origins)
    return is_op(value, "tuple") or any(
        entry_for(project, each.func, project.catalog.timeouts) for each in makers
    )


def _require_read_in_time(call: OutboundCall, value: Node) -> None:
    """A value in a dict of options is read once, so nothing slow may come before its one use."""
    node = call.node
    between = (each for each in node.scope.nodes if value.end <= each.start < node.start)
    users = [
        each
        for each in node.scope.calls
        if value in passed(each, call.argument).values and each is not node
    ]
    same_turn = loops_around(node) == loops_around(value)
    same_handlers = [*handlers_around(node)] == [*handlers_around(value)]
    if users or not same_turn or not same_handlers or any(map(is_awaited, between)):
        raise Declined("its timeout is put together elsewhere")


def _bound_forwarded(draft: Draft, call: OutboundCall, time_left: TimeLeft) -> None:
    """The timeout may come in the wrapper's `**kwargs`, so it is bounded in there."""
    assert call.forwards is not None and call.argument is not None
    (param, limit), node = call.forwards, call.node
    if time_left.is_own or function_of(param) is not node.scope or call.inner:
        raise Declined("its timeout comes through `**` from its callers")
    key = quoted(node.scope.module, call.argument.keyword or "")
    default = inherited_cap(draft, call, limit)
    cap = f"{param.name}.get({', '.join(filter(None, [key, default]))})"
    if len([use for use in node.scope.uses(param.name) if isinstance(use, Name)]) > 1:
        raise Declined(f"`**{param.name}` is used for more than this call")
    statement = statement_of(node)
    if default and not all(each.start < statement.start for each in _bindings_in(node, default)):
        raise Declined("its client is made in the same statement")
    insert_before(draft, statement, f"{param.name}[{key}] = {time_left.call(cap)}")


def _bindings_in(node: Node, expression: str) -> list[Node]:
    return [each.node for each in node.scope.bindings(expression.partition(".")[0])]


def _require_plain_wrapper(draft: Draft, call: OutboundCall) -> None:
    """Time left that is read before the wrapper runs suits only one that makes one prompt call."""
    while (inner := call.inner) is not None:
        node = inner.node
        param = inner.forwards[0] if inner.forwards else inner.limit.param
        assert param is not None
        wrapper = function_of(param)
        if inner.limit.scaled:
            raise Declined("the wrapper takes its timeout in another unit")
        if not _runs_once(draft.project, node, wrapper):
            raise Declined("the wrapper would reuse the time left for several calls")
        if any(handlers_around(node)):
            raise Declined("the wrapper's own fallback would not run once time is spent")
        targets = (each for use in wrapper.uses(param.name) for each in assigned_to(use))
        if any(isinstance(each, Attr) for each in targets):
            raise Declined("the wrapper keeps the timeout for later calls")
        spare_streams(draft, inner)
        call = inner


def _runs_once(project: Project, call: Call, wrapper: Scope) -> bool:
    """Whether it is the wrapper's only call, with no loop or decorator that could repeat it."""
    nodes = [node for scope in wrapper.family() for node in scope.nodes]
    is_alone = [each.node for each in outbound_calls(project, nodes)] == [call]
    return is_alone and call.scope is wrapper and not loops_around(call) and is_undecorated(wrapper)


def _bound_client(draft: Draft, call: OutboundCall) -> None:
    """The call takes no timeout. Its client may, if the client is made for this one call."""
    project, node = draft.project, call.node
    maker = next(iter(call.target.origins), None)
    argument = next(iter(call.spec.client_timeout), None)
    if argument is None:
        raise Declined("this call takes no timeout")
    sharing = [
        each
        for each in node.scope.calls
        if maker and (other := outbound(project, each)) and maker in other.target.origins
    ]
    is_private = (
        isinstance(maker, Call)
        and maker.scope is node.scope
        and sharing == [node]
        and loops_around(maker) == loops_around(node)
        and not is_kept(draft.project, maker)
    )
    value = written(maker, argument) if maker else None
    takes_seconds = "timeout" in (argument.keyword or "") and len(call.spec.client_timeout) == 1
    if maker is None or not is_private or not takes_seconds or call.spec.attempts > 1:
        raise Declined("this call takes no timeout, and its client's cannot follow the deadline")
    if [*handlers_around(maker)] != [*handlers_around(node)]:
        draft.unsafe("its client is made outside the `try` that handles its timeout")
    time_left = TimeLeft(draft, node, call.spec)
    if value is not None:
        _bound_value(
            draft,
            OutboundCall(maker, call.spec, call.target, call.limit, "call", argument),
            value,
            time_left,
        )
    elif passed(maker, argument).absent and not call.spec.default:
        cap = _default_text(draft, call) or inherited_cap(draft, call, call.limit)
        add_argument(draft, maker, f"{argument.keyword}={time_left.call(cap)}")
    else:
        raise Declined(
            "this call takes no timeout, and its client's default depends on its version"
        )
    fit(draft, maker)
    protect(draft, node, may_write(project, node))
