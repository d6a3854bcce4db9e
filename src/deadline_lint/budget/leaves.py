"""The cost of one outbound call, sleep or wait."""

from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from deadline_lint.budget.backoffs import library_pauses, mean_sleep
from deadline_lint.budget.costs import Cost, Leaf, Site, group, unresolved
from deadline_lint.budget.spans import duration, one_after_another, repeated, single_wait
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, has_role, names_of
from deadline_lint.semantics.timeouts.client_defaults import built_in_attempts, policy_of
from deadline_lint.semantics.timeouts.deadline_contexts import is_capped
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.semantics.timeouts.outbound_calls import is_cappable, is_marked_read
from deadline_lint.semantics.timeouts.timeout_values import limit_of
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import is_awaited, loops_around, origins
from deadline_lint.syntax.nodes import Attr, Call, Name, Node, dotted

_LONGEST_LABEL = 48


def site_of(project: Project, node: Node) -> Site:
    module, function = node.scope.module, node.scope.named.qualname
    return Site(project.absolute(module), node.line, node.start, module.path, function)


def in_turn(
    project: Project, label: str, node: Node, costs: Sequence[Cost], note: str = ""
) -> Cost:
    return group("sequence", label, site_of(project, node), costs, note)


def unknown(project: Project, node: Node, doubt: str, kind: Leaf = "unresolved") -> Cost:
    return unresolved(label_of(node), site_of(project, node), doubt, kind)


def label_of(node: Node) -> str:
    """A call by the end of its name, and anything else by the start of its text."""
    if isinstance(node, Call) and isinstance(node.func, Name | Attr):
        if isinstance(node.func, Attr) and isinstance(maker := node.func.value, Call):
            return f"{maker.name}().{node.name}" if maker.name else node.name
        return ".".join((dotted(node.func) or node.name).split(".")[-3:])
    return excerpt(node)


def excerpt(node: Node) -> str:
    text = " ".join(node.text[: 4 * _LONGEST_LABEL].split())
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."


def limit_seconds(project: Project, limit: Limit) -> float | None:
    """The longest that a limit allows. A parameter is taken at its default."""
    if limit.kind == "parameter" and limit.param:
        return number(project, limit.param.default)
    if limit.kind == "derived" and limit.seconds is None:
        # Time left on some clock of the project's own is not known to be the request's budget.
        return inf if follows_budget(project, limit) else None
    return inf if limit.kind == "unlimited" else limit.seconds


def follows_budget(project: Project, limit: Limit) -> bool:
    if limit.kind != "derived" or limit.extended or limit.origin is None:
        return False
    return calls_role(project, limit.origin, "time-left", "raw-time-left")


def limited_wait(
    project: Project, kind: Leaf, node: Node, limit: Limit, awaited: bool, cut: bool = False
) -> Cost:
    """A wait that is `cut` ends with the budget, whatever its own limit says."""
    label, site, seconds = label_of(node), site_of(project, node), limit_seconds(project, limit)
    if seconds is None:
        return unknown(project, node, "its timeout is not known", kind)
    derived = cut or follows_budget(project, limit)
    if derived:
        note = "the time left" + (f", at most {duration(seconds)}" if seconds < inf else "")
    else:
        note = f"timeout {duration(seconds)}" if seconds < inf else "no timeout"
    span = single_wait(seconds, derived=derived, awaited=awaited)
    # A limit that shrinks with some other deadline is still not a fixed wait.
    return Cost(
        kind, label, site, replace(span, fixed=0) if limit.kind == "derived" else span, note
    )


def call_cost(project: Project, call: OutboundCall, limit: Limit) -> Cost:
    """One call, with the retries that its client makes by itself."""
    cut = is_marked_read(project, call) or (
        is_cappable(project, call) and is_capped(project, call.node)
    )
    cost = limited_wait(project, "call", call.node, limit, call.interruptible, cut)
    if call.source == "default" and limit.kind == "fixed" and not cut:
        cost = replace(cost, note=f"default {cost.note}")
    maker = next(iter(call.target.origins), None)
    is_shared = call.spec.client_timeout or limit.kind == "unlimited"
    if maker and call.source != "call" and limit == call.limit and is_shared:
        cost = replace(cost, client=None if call.node.contains(maker) else site_of(project, maker))
    if (period := call.spec.retries_for) and not cut:
        if all(passed(call.node, each).absent for each in call.spec.retries):
            span = one_after_another([single_wait(period), cost.span])
            note = f"{cost.note}, retried by the client for {duration(period)}"
            return replace(cost, span=span, note=note.removeprefix(", "))
    attempts, setting = built_in_attempts(project, call.node, call.target, call.spec)
    if attempts is None:
        return replace(
            cost, doubt=cost.doubt or "its client's retries are not known", complete=False
        )
    if attempts <= 1:
        return cost
    pauses = _client_pauses(project, call, setting, attempts - 1)
    waits = [repeated(cost.span, attempts), single_wait(pauses, awaited=call.interruptible)]
    note = f"{attempts} attempts by the client" + (
        f", {duration(pauses)} of backoff" * bool(pauses)
    )
    return replace(
        cost,
        span=one_after_another(waits),
        times=attempts,
        note=", ".join(filter(None, (cost.note, note))),
    )


def _client_pauses(project: Project, call: OutboundCall, setting: Node | None, count: int) -> float:
    policies = [
        (name, each)
        for each in (origins(setting) if setting else ())
        if isinstance(each, Call) and policy_of(project, each.func)
        for name in names_of(project, each.func)
    ]
    totals = (
        library_pauses(project, name, maker, count)
        for name, maker in [*policies, (call.target.name, call.node)]
    )
    return next(filter(None, totals), 0)


def sleep_cost(project: Project, call: Call, turns: float | None) -> Cost | None:
    """`turns` is how often the nearest loop goes round."""
    label, site = label_of(call), site_of(project, call)
    delay = call.args[0].value
    loop = next(iter(loops_around(call)), None)
    seconds = mean_sleep(project, delay, loop, turns if turns and turns < inf else 1)
    if seconds is None and (limit := limit_of(project, delay)).kind == "derived":
        return limited_wait(project, "wait", call, limit, is_awaited(call))
    if seconds is None:
        return unknown(project, call, "how long it sleeps is not known", "wait")
    heeds = has_role(project, call.func, "budget-check")
    span = single_wait(seconds, derived=heeds, awaited=is_awaited(call))
    varies = loop and seconds != mean_sleep(project, delay, loop, 1)
    return Cost("wait", label, site, span, "on average" if varies else "") if seconds else None
