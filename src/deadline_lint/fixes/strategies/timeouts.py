"""DL101 and DL102: a read ends at the deadline, and a write starts only before it."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import add_argument, binds_loosely, number_text
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.safety.fallbacks import REFUSAL, callers_in, raises_argument
from deadline_lint.fixes.safety.protection import (
    protect,
    protect_write,
    refuse_to_spin,
    spare_parallel_writes,
)
from deadline_lint.fixes.safety.stand_ins import may_meet_stand_in
from deadline_lint.fixes.safety.streams import is_kept, spare_streams, spare_uploads
from deadline_lint.fixes.safety.unseen_callers import unseen_cleanup
from deadline_lint.fixes.safety.writes import Effect, effect_of, innermost
from deadline_lint.fixes.strategies.time_left import TimeLeft, interrupt_at_deadline
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.constants import number
from deadline_lint.program.resolver import evaluate, libraries
from deadline_lint.program.roles import entry_for
from deadline_lint.program.values import Given, Library
from deadline_lint.semantics.entry_points.liveness import is_live
from deadline_lint.semantics.timeouts.chosen_callees import may_call_something_else
from deadline_lint.semantics.timeouts.client_defaults import set_up
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.outbound_calls import can_be_cut, is_admitted
from deadline_lint.syntax.arguments import passed, written
from deadline_lint.syntax.flow import (
    assigned_to,
    handlers_around,
    is_awaited,
    loops_around,
    results,
)
from deadline_lint.syntax.nodes import Call, Const, Name, Node, is_none, is_op, last_word, operands

_MARKS = {"fetch": "reading", "read": "reading", "write": "writing", "either": "sending"}
_UNITS_PER_SECOND = {"s": 1, "whole-s": 1, "ms": 1000}
# These are safe whoever calls them, so only this many functions above them are searched.
_CALLERS_OF_WRITE, _CALLERS_OF_MARKED_READ = 30, 100
_ASK_FOR_ONE = "give it a fixed one with --default-timeout"


def follow_deadline(draft: Draft, call: OutboundCall) -> None:
    """The edit is made where the library is called, which serves every caller of a wrapper."""
    project, sent = draft.project, innermost(call)
    if not is_live(project, call.node):
        raise Declined(f"no deadline applies to it; {_ASK_FOR_ONE}")
    if sent.pooled:
        raise Declined("a pool makes the call; write it out in a function, and pass that")
    if any(isinstance(v, Given) and not v.suffix for v in evaluate(project, sent.node.func)):
        raise Declined("its callers choose what it calls, which may read or write")
    effect = effect_of(project, sent)
    if effect in ("fetch", "read"):
        _bound_read(draft, call, effect)
    elif draft.own_time_left:
        raise Declined("it may write, so it keeps its own timeout")
    elif is_admitted(project, call):
        raise Declined(f"it may write, so the deadline sets it no timeout; {_ASK_FOR_ONE}")
    else:
        mark_call(draft, sent, effect)
        draft.keeps_finding = call.limit.kind == "unlimited" and not _add_default(draft, call)
    for each in {call.node, sent.node}:
        fit(draft, each)


def mark_call(draft: Draft, sent: OutboundCall, effect: Effect) -> None:
    node, error = sent.node, sent.spec.timeout_error
    if effect == "write":
        draft.most_callers = min(draft.most_callers, _CALLERS_OF_WRITE)
    is_doubtful = effect != "write" and _may_miss_callers(draft, node)
    refuse_to_spin(draft, node, error or REFUSAL)
    options = raises_argument(draft, node, error) + ["unless_cleanup=True"] * is_doubtful
    draft.mark(node, _MARKS[effect], *options)
    if effect == "write":
        protect_write(draft, node)
        return
    is_lazy = sent.target.name in draft.facts.lazy_reads
    for place in (node, *(_consumers(draft, node) if is_lazy else ())):
        protect(draft, place, error, spares_cleanup=is_doubtful)


def _consumers(draft: Draft, call: Call) -> list[Node]:
    """Where the result of a lazy read is used, which is where it can fail."""
    names = assigned_to(call)
    uses = [
        use for each in names for use in call.scope.uses(last_word(each)) if use.start > call.end
    ]
    if any(not isinstance(each, Name) for each in names) or {call, *uses} & {*results(call.scope)}:
        draft.unsafe("it is sent when its result is used, which is out of sight")
    return uses


def _may_miss_callers(draft: Draft, node: Node) -> bool:
    draft.most_callers = min(draft.most_callers, _CALLERS_OF_MARKED_READ)
    callers = callers_in(draft, node.scope)
    return not callers.is_complete or bool(unseen_cleanup(draft.project, callers))


def _bound_read(draft: Draft, call: OutboundCall, effect: Effect) -> None:
    """By its argument where that is plain to see. A mark overrides no limit set elsewhere."""
    project, sent = draft.project, innermost(call)
    node, value = sent.node, _written_timeout(sent)
    if value is not None and number(project, value) == 0 and sent.spec.zero == "expires":
        raise Declined("a timeout of 0 means that it does not wait")
    default = _default_text(draft, call) if call is sent else None
    is_plain = (
        value is not None and sent.source == "call" and sent.limit.kind == "fixed"
    ) or default
    if can_be_cut(project, sent) and not draft.own_time_left:
        if effect != "fetch" or not is_plain or _may_miss_callers(draft, node):
            mark_call(draft, sent, effect)
            _add_default(draft, call)
            return
    if value is not None and sent.source == "call":
        _cap(draft, sent, value, TimeLeft(draft, node, sent.spec), default)
    elif sent.limit.kind == "unlimited" and _takes_new_timeout(draft, sent):
        assert sent.argument is not None
        left = TimeLeft(draft, node, sent.spec).call(default)
        add_argument(draft, node, f"{sent.argument.keyword}={left}")
    elif is_awaited(node) and sent.interruptible:
        interrupt_at_deadline(draft, node, sent.spec)
        spare_uploads(draft, node)  # the scope ends before a streamed response is read
        protect(draft, node)
        return
    else:
        _cap_private_client(draft, sent)
    if draft.own_time_left or not can_be_cut(project, sent):
        spare_parallel_writes(draft, node)
        spare_streams(draft, node)
    protect(draft, node, sent.spec.timeout_error)


def _cap(
    draft: Draft, call: OutboundCall, value: Node, left: TimeLeft, default: str | None
) -> None:
    """The old value becomes the cap."""
    if is_none(value) or (default and isinstance(value, Const)):
        draft.replace(value, left.call(default))
    elif draft.own_time_left and (fields := operands(value, "tuple")):
        for field in fields:
            _cap(draft, call, field, left, default)
    elif draft.own_time_left and (_is_compound(draft, value) or call.limit.kind == "unlimited"):
        raise Declined("its timeout may not be a plain number, which the team's function needs")
    elif default and not _is_compound(draft, value) and not binds_loosely(value):
        left.wrap(value, f" or {default}")
    else:
        left.wrap(value)


def _cap_private_client(draft: Draft, call: OutboundCall) -> None:
    """The call takes no timeout. Its client may, if the client is made for this one call."""
    node, maker = call.node, next(iter(call.target.origins), None)
    value = written(maker, next(iter(call.spec.client_timeout), None)) if maker else None
    if maker is None or value is None or number(draft.project, value) is None:
        raise Declined("the runtime cannot reach its library, and a new timeout could override one")
    is_beside = maker.scope is node.scope and loops_around(maker) == loops_around(node)
    if not is_beside or call.spec.attempts > 1 or is_kept(maker):
        raise Declined("this call takes no timeout, and its client's cannot follow the deadline")
    harmless = (*draft.facts.words("read"), "close", "aclose")
    further = (each for each in set_up(call.target) if each is not node)
    if any(not last_word(getattr(e, "func", e)).startswith(harmless) for e in further):
        raise Declined("its client's timeout also limits other calls, which may write")
    others = [each for each in node.scope.calls if each.func.text == node.func.text]
    if others != [node] or [*handlers_around(maker)] != [*handlers_around(node)]:
        draft.unsafe("its client's timeout is read before other calls, or outside their `try`")
    TimeLeft(draft, node, call.spec).wrap(value)
    fit(draft, maker)


def give_default_timeout(draft: Draft, call: OutboundCall) -> None:
    """Where no deadline can apply, a fixed timeout is still better than none."""
    if _add_default(draft, call):
        fit(draft, call.node)


def _add_default(draft: Draft, call: OutboundCall) -> bool:
    text, value = _default_text(draft, call), _written_timeout(call)
    if (
        text is None
        or call.argument is None
        or call.pooled
        or (value and _is_compound(draft, value))
    ):
        return False
    if call.spec.total:  # a limit on each read lets a long transfer finish
        spare_streams(draft, call.node)
    if value is None:
        add_argument(draft, call.node, f"{call.argument.keyword}={text}")
    elif isinstance(value, Const):
        draft.replace(value, text)
    else:
        loose = binds_loosely(value) and not is_op(value, "or")
        draft.wrap(value, "(" * loose, ")" * loose + f" or {text}")
    return True


def _default_text(draft: Draft, call: OutboundCall) -> str | None:
    """`--default-timeout` in the call's unit, if it has no limit and can be given this one."""
    seconds, is_written = draft.settings.default_timeout, _written_timeout(call)
    if (
        seconds is None
        or call.limit.kind != "unlimited"
        or (call.inner and call.inner.limit.scaled)
    ):
        return None
    if not is_written and not _takes_new_timeout(draft, call):
        return None
    scaled = seconds * _UNITS_PER_SECOND[call.spec.unit]
    return number_text(seconds) if call.spec.unit == "s" else str(max(1, int(scaled)))


def _takes_new_timeout(draft: Draft, call: OutboundCall) -> bool:
    """Whether an added keyword is sure to be taken, and not to override a timeout set elsewhere."""
    project, node, argument, spec = draft.project, call.node, call.argument, call.spec
    if argument is None or argument.keyword is None or argument.inside:
        return False
    if not all(passed(node, each).absent for each in (argument, *spec.other_timeouts)):
        return False
    if argument.position is not None and any(arg.star == "*" for arg in node.args):
        return False
    setters = project.catalog.words("process-timeout") if spec.socket_default else ()
    if any(project.mentioning(word) for word in setters):
        return False
    sent = innermost(call).node
    if may_call_something_else(project, call) or may_meet_stand_in(project, sent, argument.keyword):
        return False
    # A client that is handed in may be a subclass with a default of its own.
    values = evaluate(project, sent.func)
    may_be_other = "()" in call.target.name and bool(spec.funnel or spec.client_timeout)
    return not may_be_other or all(
        isinstance(each, Library) and each.name == call.target.name and each.origins
        for each in values
    )


def _written_timeout(call: OutboundCall) -> Node | None:
    """Not an options object that holds it."""
    return None if call.argument and call.argument.inside else written(call.node, call.argument)


def _is_compound(draft: Draft, value: Node) -> bool:
    project = draft.project
    makers = (each for found in libraries(project, value) for each in found.origins)
    return is_op(value, "tuple") or any(
        entry_for(project, each.func, project.catalog.timeouts) for each in makers
    )


FIXES = [
    Strategy(("DL101", "DL102"), OutboundCall, follow_deadline),
    Strategy(("DL102",), OutboundCall, give_default_timeout),
]
