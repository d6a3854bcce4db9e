"""Builds the tree of waits for a function, and for all that it calls."""

from collections.abc import Iterable, Sequence
from math import inf, prod

from msgspec.structs import replace

from deadline_lint.budget.costs import Cost, Recursion, group, only_recursion, recursion
from deadline_lint.budget.doubts import NOT_KNOWN, doubt_about
from deadline_lint.budget.joins import joins_in
from deadline_lint.budget.leaves import (
    call_cost,
    excerpt,
    follows_budget,
    in_turn,
    label_of,
    limit_seconds,
    limited_wait,
    site_of,
    sleep_cost,
    unknown,
)
from deadline_lint.budget.repeats import in_doubt, loop_cost, retry_cost, turns_of
from deadline_lint.budget.resources import resource_costs
from deadline_lint.budget.spans import Span, capped, duration, single_wait, stopping_at_deadline
from deadline_lint.budget.steps import (
    called_at,
    is_waited_for,
    properties_read,
    run_by,
    wrappers_of,
)
from deadline_lint.program.callees import callees, functions, receiver_in
from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role
from deadline_lint.program.values import Instance
from deadline_lint.semantics.one_time import is_one_time
from deadline_lint.semantics.queues.hand_offs import Handoff, handoff
from deadline_lint.semantics.queues.waits import is_finished, waiting
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.semantics.retries.finding import retries, retry_at
from deadline_lint.semantics.retries.helpers import decorating, repeated_parameters
from deadline_lint.semantics.timeouts.deadline_contexts import TimeScope, time_scope
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter, passed_for, written
from deadline_lint.syntax.flow import exits, is_awaited, loops_around
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Comp,
    Const,
    Def,
    If,
    Jump,
    Loop,
    Name,
    Node,
    Op,
    Stmt,
    Try,
    With,
    is_op,
)
from deadline_lint.syntax.scopes import Scope

Costs = list[Cost]


def function_costs(
    project: Project, function: Scope, given: Limit | None = None, own: Instance | None = None
) -> Costs:
    """`given` is the timeout that the caller passes on through it, and `own` is its `self`."""
    found: Costs | None = _function_costs(project, function, given, own)
    if found is None:
        site = site_of(project, function.node)
        return [recursion(function.qualname, site, Recursion(frozenset([site])))]
    return found


@remembered(None)
def _function_costs(
    project: Project, function: Scope, given: Limit | None, own: Instance | None
) -> Costs:
    walker = _Walker(project, function, given, own)
    costs = walker.suite(function.body, [])
    if found := only_recursion(costs):
        # Recursion matters only if one of the functions that take part waits for something.
        site = site_of(project, function.node)
        found = Recursion(found.into, found.idle | {site})
        return [recursion(function.qualname, site, found)] if found.into - found.idle else []
    wrappers = wrappers_of(project, function)
    retried = (
        {each.node: each for each in decorating(project, function)} if costs or wrappers else {}
    )
    for decorator in reversed(function.node.decorators):
        if decorator in retried:
            costs = [retry_cost(project, retried[decorator], costs)] if costs else []
        elif isinstance(decorator, Call) and (scope := time_scope(project, decorator)):
            costs = walker.limited(scope, costs)
        else:
            costs = walker.entering(decorator, (w for d, w in wrappers if d is decorator)) + costs
    return costs


def _as_one(costs: Costs) -> Cost:
    return costs[0] if len(costs) == 1 else group("sequence", "in turn", costs[0].site, costs)


def _awaited(cost: Cost) -> Cost:
    return replace(cost, span=replace(cost.span, blocking=0))


class _Walker:
    """Walks one function. `after` is the cost of what runs next, unless the function is left."""

    def __init__(
        self, project: Project, function: Scope, given: Limit | None, own: Instance | None
    ) -> None:
        self.project = project
        self.given = given
        self.own = own
        self.joins = joins_in(project, function)

    def suite(self, statements: Sequence[Stmt], after: Costs) -> Costs:
        for statement in reversed(statements):
            after = self._statement(statement, after)
        return after

    def _statement(self, node: Stmt, after: Costs) -> Costs:
        if isinstance(node, If):
            branches = (self.suite(each.statements, after) for each in (node.body, node.orelse))
            return self._expression(node.test) + self._either(node, branches)
        if isinstance(node, Try):
            return self._try(node, after)
        if isinstance(node, With):
            return self._with(node, after)
        if isinstance(node, Loop):
            looped = self._loop(node, self.suite(node.body.statements, []))
            return looped + self.suite(node.orelse.statements, []) + after
        leaves = isinstance(node, Jump) and node.kind != "pass"
        return self._expression(node) + ([] if leaves else after)

    def _try(self, node: Try, after: Costs) -> Costs:
        """The body can fail at its very end, so a handler's cost comes on top of all of it."""
        endings = [handler.body for handler in node.handlers]
        if "next" in exits(node.body.statements):
            endings.append(node.orelse)
        rest = self._either(node, (self.suite(each.statements, after) for each in endings))
        return (
            self.suite(node.body.statements, []) + self.suite(node.finalbody.statements, []) + rest
        )

    def _with(self, node: With, after: Costs) -> Costs:
        scopes = [time_scope(self.project, item.value) for item in node.items]
        is_plain = not any(scopes) and node not in self.joins.work
        costs = self.suite(node.body.statements, after if is_plain else []) + self._joined(node)
        for item, scope in zip(reversed(node.items), reversed(scopes), strict=True):
            costs = self.limited(scope, costs) if scope else self._taken(item.value) + costs
        return costs if is_plain else costs + after

    def _loop(self, loop: Loop, body: Costs) -> Costs:
        source = self._taken(loop.source)
        before, each_turn = (source, body) if loop.target else ([], source + body)
        return before + ([loop_cost(self.project, loop, each_turn)] if each_turn else [])

    def _taken(self, node: Node) -> Costs:
        """What `with` enters may be a lock, and what `for` goes through may be a query."""
        own = [] if isinstance(node, Call) else resource_costs(self.project, node)
        return self._expression(node) + own

    def _either(self, node: Node, branches: Iterable[Costs]) -> Costs:
        ways: list[Costs] = []
        for way in sorted(filter(None, branches), key=len, reverse=True):
            if not any(set(way) <= set(longer) for longer in ways):
                ways.append(way)
        if len(ways) < 2:
            return ways[0] if ways else []
        shared: Costs = []
        while len({way[-1] for way in ways}) == 1:
            shared.insert(0, ways[0][-1])
            ways = [way[:-1] for way in ways]
        options: Costs = []
        for way in sorted(ways, key=lambda way: way[0].site):
            option = _as_one(way)
            options += option.children if option.kind == "either" else [option]
        site = site_of(self.project, node)
        return [group("either", "one of", site, list(dict.fromkeys(options))), *shared]

    def _expression(self, node: Node) -> Costs:
        if type(node) in (Name, Const, Def):
            return []
        if isinstance(node, Call):
            return self._arguments(node) if node in self.joins.started else self._call(node)
        if isinstance(node, Comp):
            costs = self._each([*node.tests, node.element])
            for loop in reversed(node.loops):
                costs = self._loop(loop, costs)
            return costs
        if isinstance(node, Op) and node.op == "if":
            choices = map(self._expression, node.operands[::2])
            return self._expression(node.operands[1]) + self._either(node, choices)
        costs = self._each(node.children())
        if isinstance(node, Attr):
            read = self.entering(node, properties_read(self.project, node, self.own))
            return costs + self._unless_one_time(node, read)
        return costs + self._joined(node) if is_op(node, "await") else costs

    def _each(self, nodes: Iterable[Node]) -> Costs:
        return [cost for node in nodes for cost in self._expression(node)]

    def _arguments(self, call: Call, *leaving: Node | None) -> Costs:
        """What it costs to set a call up, without the work that it is handed."""
        job = handoff(self.project, call)
        skipped = (*leaving, job and job.work)
        return self._each([call.func, *(a.value for a in call.args if a.value not in skipped)])

    def _call(self, call: Call) -> Costs:
        scope = time_scope(self.project, call)
        if scope and (wrapped := written(call, scope.spec.wraps)):
            inner = self._expression(wrapped) or self._unless_known(wrapped)
            if inner and isinstance(wrapped, Call) and not inner[-1].children:
                inner = [*inner[:-1], _awaited(inner[-1])]
            return self._arguments(call, wrapped) + self.limited(scope, inner)
        return self._arguments(call) + self._unless_one_time(call, self._running(call))

    def _unless_one_time(self, node: Node, costs: Costs) -> Costs:
        if not costs or only_recursion(costs) or not is_one_time(self.project, node):
            return costs
        cost = in_turn(self.project, "at first use only", node, costs)
        return [replace(cost, span=Span(), once=True)]

    def _running(self, call: Call) -> Costs:
        """The cost of the call itself, once its arguments are ready."""
        project = self.project
        if found := outbound(project, call):
            is_passed_on = found.limit.kind == "parameter"
            limit = self.given if self.given and is_passed_on else found.limit
            if not self.given and limit.absent and limit.absent.kind == "fixed":
                limit = limit.absent
            if found.inner:
                return self.entering(call, callees(project, call, self.own), limit)
            return [] if found.spec.connected else [call_cost(project, found, limit)]
        if call in self.joins.work:
            wait = waiting(project, call)
            return (
                self._cut_off(call, wait.limit, self._joined(call)) if wait else self._joined(call)
            )
        if job := handoff(project, call):
            return self._work(job) if is_waited_for(project, job) else []
        if held := resource_wait(project, call):
            inner = [] if held.is_call else self.entering(call, callees(project, call, self.own))
            return inner + resource_costs(project, call)
        if wait := waiting(project, call):
            awaited = wait.spec.asynchronous or is_awaited(call)
            cost = limited_wait(project, "wait", call, wait.limit, awaited)
            return [] if is_finished(project, wait) else [cost]
        if call.args and has_role(project, call.func, "sleep"):
            turns = next((turns_of(project, loop) for loop in loops_around(call)), None)
            return [*filter(None, [sleep_cost(project, call, turns)])]
        if (retry := retry_at(project, call)) and retry.kind == "function":
            attempt = self.entering(call, retry.functions)
            return [retry_cost(project, retry, attempt)] if attempt else []
        targets = called_at(project, call, self.own)
        costs = self.entering(call, targets) + self._callbacks(call)
        return costs or self._unless_known(call, only_if_it_waits=True)

    def entering(self, call: Node, targets: Iterable[Scope], given: Limit | None = None) -> Costs:
        entered = [
            [in_turn(self.project, f"{target.qualname or 'lambda'}()", call, costs)]
            for target in targets
            if (costs := function_costs(self.project, target, given, self._self_in(call, target)))
        ]
        return self._either(call, entered)

    def _self_in(self, call: Node, target: Scope) -> Instance | None:
        """Without its making, or each place that makes one would get a tree of its own."""
        if not (isinstance(call, Call | Attr) and target.owner):
            return None
        found = receiver_in(self.project, call, target, self.own)
        return Instance(found.scope) if found else None

    def _callbacks(self, call: Call) -> Costs:
        """Functions passed as arguments run once, or once an attempt of a helper that retries."""
        project = self.project
        costs = [cost for each in run_by(project, call) for cost in self.entering(call, [each])]
        if not costs:
            return []
        for helper in functions(project, call.func):
            for retry in retries(project, helper.scope.nodes):
                if any(passed_for(call, each, helper.bound) for each in repeated_parameters(retry)):
                    return [retry_cost(project, retry, costs)]
        return costs

    def _unless_known(self, node: Node, only_if_it_waits: bool = False) -> Costs:
        """Marks an await, or a call with a timeout, whose target no code or rule pack describes."""
        doubt = NOT_KNOWN
        if isinstance(node, Call):
            waits = not only_if_it_waits or is_awaited(node) or node.keyword("timeout")
            doubt = doubt_about(self.project, node) if waits else ""
        return [unknown(self.project, node, doubt)] if doubt else []

    def _work(self, job: Handoff) -> Costs:
        work = job.work
        if isinstance(work, Call) and not has_role(self.project, work.func, "partial"):
            return self._call(work) or self._unless_known(work)
        if work is None:
            return []
        targets = [each.scope for each in functions(self.project, work)]
        costs = self.entering(job.node, targets)
        if not targets and not own_parameter(work):
            costs = self._unless_known(work)
        # Cancelling the task that awaits a thread frees the task at once.
        return [*map(_awaited, costs)] if job.spec.awaitable else costs

    def _joined(self, join: Node) -> Costs:
        branches = []
        for call in self.joins.work.get(join, ()):
            costs = self._running(call) or (
                [] if handoff(self.project, call) else self._unless_known(call)
            )
            loops = [loop for loop in loops_around(call) if loop not in loops_around(join)]
            if costs and loops:
                branches.append(self._fanned_out(loops, costs))
            elif costs:
                branches.append(_as_one(costs))
        if len(branches) < 2:
            return branches
        return [group("parallel", "side by side", site_of(self.project, join), branches)]

    def _fanned_out(self, loops: list[Loop], costs: Costs) -> Cost:
        source = loops[-1].source
        label = f"side by side, for each of {excerpt(source)}"
        cost = in_turn(self.project, label, source, costs)
        turns = [turns_of(self.project, loop) for loop in loops]
        if None in turns:
            return in_doubt(cost, "how many is not known")
        return replace(cost, times=prod(filter(None, turns)))

    def _cut_off(self, call: Call, limit: Limit, costs: Costs) -> Costs:
        if not costs or limit.kind == "unlimited":
            return costs
        return [self._ended_by(limit, _awaited(in_turn(self.project, label_of(call), call, costs)))]

    def limited(self, scope: TimeScope, costs: Costs) -> Costs:
        """The costs under `asyncio.timeout`, `deadlines.within` and the like."""
        if not costs:
            return []
        cost = in_turn(self.project, label_of(scope.node), scope.node, costs)
        if not scope.spec.budget:
            return [self._ended_by(scope.limit, cost)]
        span = (
            stopping_at_deadline(cost.span, cost.span.blocking) if scope.interrupts else cost.span
        )
        seconds = limit_seconds(self.project, scope.limit)
        if seconds is None:
            return [in_doubt(replace(cost, span=span), "its limit is not known")]
        budget = seconds if seconds < inf and not scope.spec.silent else None
        note = f"budget {duration(seconds)}" if seconds < inf else ""
        return [replace(cost, span=capped(span, span.under(seconds)), note=note, budget=budget)]

    def _ended_by(self, limit: Limit, cost: Cost) -> Cost:
        """Cancellation ends the awaits, but a blocking call runs its course."""
        seconds, span = limit_seconds(self.project, limit), cost.span
        if seconds is None:
            span = capped(span, span.blocking)
            return in_doubt(replace(cost, span=span), "its limit is not known")
        if not cost.complete and not span.blocking:
            # Whatever is unknown in there, it is over by the limit.
            span = replace(single_wait(seconds, awaited=True), fixed=min(span.fixed, seconds))
            cost = replace(cost, complete=True)
        if follows_budget(self.project, limit):
            span = replace(
                stopping_at_deadline(span, span.blocking), fixed=min(span.fixed, span.blocking)
            )
        note = f"ends its awaits after {duration(seconds)}" if seconds < inf else "the time left"
        return replace(cost, span=capped(span, seconds + span.blocking), note=note)
