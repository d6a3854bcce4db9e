"""Retries that a library makes, read from its decorator, loop or policy object."""

import math
from collections.abc import Sequence
from functools import partial

from deadline_lint.program.callbacks import uses_of
from deadline_lint.program.callees import functions
from deadline_lint.program.constants import is_false, literals, number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions, evaluate, libraries, library_bases, members
from deadline_lint.program.roles import calls_role, entry_for
from deadline_lint.program.values import Class
from deadline_lint.semantics.call_kinds import is_incidental
from deadline_lint.semantics.caught_errors import (
    EVERYTHING,
    EXCEPTION,
    UNKNOWN_ERROR,
    covers,
    error_types,
)
from deadline_lint.semantics.effects.local_work import is_plain
from deadline_lint.semantics.retries.conditions import can_end_it, read_condition, read_stop
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import SOME_FAILURE
from deadline_lint.semantics.timeouts.client_defaults import policy_of
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.timeouts.timeout_values import limit_of
from deadline_lint.settings.pack_schema import Argument, RetryPolicy
from deadline_lint.syntax.arguments import entries, own_parameter, passed
from deadline_lint.syntax.flow import (
    enclosing_clause,
    exclusive,
    exits,
    guards,
    handlers_around,
    origins,
    passed_to,
    results,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Comp,
    Def,
    Expr,
    Item,
    Loop,
    Node,
    Op,
    is_negated,
    is_none,
    is_on_self,
    jumps,
    last_word,
    words,
)
from deadline_lint.syntax.scopes import Scope, function_of, scope_of


def applied_to(project: Project, definition: Def, decorator: Node) -> Retry | None:
    """The retry that a decorator puts on a function."""
    call = _policy_call(project, decorator)
    policy = policy_of(project, call.func if call else decorator)
    if policy is None or policy.kind not in ("function", "task"):
        return None
    function = scope_of(definition)
    retry = Retry(
        decorator, policy.kind, Failures(), policy, functions=[function], decorated=function
    )
    found = _read(project, retry, call)
    return (
        found if found and (policy.kind == "task" or _can_fail(project, found, function)) else None
    )


def _can_fail(project: Project, retry: Retry, function: Scope) -> bool:
    """A generator cannot yet, nor can a body that catches everything. Its `raise`s pick errors."""
    failures = retry.failures
    is_wider = failures.negative or not {EVERYTHING, UNKNOWN_ERROR}.isdisjoint(failures.errors)
    if function.yields or is_wider or failures.selectors or not function.holds("except"):
        return not function.yields
    for call in function.calls:
        is_frame = isinstance(call.parent, Item) and not outbound(project, call)  # as a span is
        is_aside = is_frame or is_incidental(call) or enclosing_clause(call)
        if not is_aside and not is_plain(project, call):
            clauses = (e for e in handlers_around(call) if exits(e.body.statements) != {"raise"})
            if not any(covers(project, error_types(project, e.type), EXCEPTION) for e in clauses):
                return True
    raises = jumps(function.nodes, "raise")
    failures.filters += raises
    return bool(raises) or not any(map(any, map(handlers_around, function.calls)))


def _policy_call(project: Project, node: Node) -> Call | None:
    """The call that configures the policy, which may be kept in a variable or made by a helper."""
    if isinstance(node, Call) and policy_of(project, node.func):
        return node
    for value in libraries(project, node):
        if (
            value.origins
            and policy_of(project, value.origins[0].func)
            and value.name.removesuffix(".wraps").count("()") == 1
        ):
            return value.origins[0]
    return None


def used_at(project: Project, node: Node) -> Retry | None:
    """The retry that a loop over attempts, a call through a policy, or a policy object makes."""
    if isinstance(node, Loop) and node.target:
        call = _policy_call(project, node.source)
        policy = policy_of(project, call.func) if call else None
        reported = call if call and call.scope is node.scope and call.end < node.start else node
        retry = Retry(reported, "function", Failures(), policy, list(node.body.walk()))
        return _read(project, retry, call) if policy else None
    if not isinstance(node, Call) or isinstance(node.parent, Def):
        return None
    if (policy := policy_of(project, node.func)) and policy.kind == "transport":
        return _transport(project, node, policy)
    if policy and policy.kind == "job":
        jobs = _jobs_given(project, node)
        return _read(project, Retry(node, "task", Failures(), policy, functions=jobs), node)
    if policy and policy.work:
        return _read(
            project, _calling(project, node, policy, _given(project, node, policy.work)), node
        )
    if policy and policy.kind == "request":
        return _requested(project, node, policy)
    call = _policy_call(project, node.func) if node.positional else None
    if call and (policy := policy_of(project, call.func)) and policy.kind == "function":
        return _read(project, _calling(project, node, policy, node.positional[:1]), call)
    return None


def _calling(project: Project, node: Call, policy: RetryPolicy, work: list[Expr]) -> Retry:
    repeated = [each.scope for given in work for each in functions(project, given)]
    return Retry(node, "function", Failures(), policy, functions=repeated, given=work)


def set_on_class(project: Project, setting: Assign) -> Retry | None:
    """A task that is a class has its options as attributes, and its work in `run`."""
    cls = setting.scope
    for policy in project.catalog.retries.names.values():
        if policy.needs and policy.needs.keyword == last_word(setting.targets[0]):
            work = [each for each in cls.nested if each.name == policy.task_method]
            if work and policy.task_class in library_bases(project, cls):
                return _read(project, Retry(setting, "task", Failures(), policy, [], work), None)
    return None


def _jobs_given(project: Project, policy: Call) -> list[Scope]:
    """The task whose decorator, or the work whose enqueue, the policy is passed to."""
    taker = next(filter(None, map(passed_to, uses_of(policy))), None)
    if taker and isinstance(taker.parent, Def):
        return [scope_of(taker.parent)]
    spec = entry_for(project, taker.func, project.catalog.enqueues) if taker else None
    works = _given(project, taker, spec.work if spec else None)
    return [each.scope for work in works for each in functions(project, work)]


def _given(project: Project, call: Call | None, *arguments: Argument | None) -> list[Expr]:
    """The arguments, also where they are unpacked from a dict that is kept elsewhere."""
    found: list[Expr] = []
    for argument in arguments:
        if call and argument:
            given = passed(call, argument)
            kept = (e.value for each in given.opaque for e in definitions(project, each) if e.value)
            found += given.values
            found += (e for each in kept for e in entries(each, argument.keyword or "").values)
    return found


def _setting(
    project: Project, retry: Retry, call: Call | None, argument: Argument | None
) -> list[Expr]:
    """An argument, or else the attribute of that name on the task's class."""
    assert retry.policy is not None
    bases = [
        v for base in _given(project, call, retry.policy.base) for v in evaluate(project, base)
    ]
    inherited = (
        binding.value
        for value in ([Class(retry.node.scope)] if isinstance(retry.node, Assign) else bases)
        if isinstance(value, Class) and argument and argument.keyword
        for binding in members(project, value, argument.keyword)
    )
    return _given(project, call, argument) or [each for each in inherited if each]


def _reads_count(project: Project, predicate: Expr) -> bool:
    """One that cannot be read may."""
    found = functions(project, predicate)
    counts = (param for each in found for param in each.scope.params[each.bound :][:1])
    return not found or any(function_of(count).uses(count.name) for count in counts)


def _read(project: Project, retry: Retry, call: Call | None) -> Retry | None:
    """Fills `retry` from the arguments of `call`, and from the policy's defaults."""
    policy = retry.policy
    assert policy is not None
    setting = partial(_setting, project, retry, call)
    if policy.needs and not setting(policy.needs):
        return None
    key = policy.attempts.keyword if policy.attempts else None
    options = (e for each in setting(policy.options) for e in entries(each, key or "").values)
    counts = [each for each in options if not is_none(each)]
    _read_attempts(project, retry, counts or setting(policy.attempts))
    for predicate in setting(policy.decides):
        retry.attempts, retry.bounded = None, _reads_count(project, predicate)
    _read_time_limit(project, retry, policy, call)
    retry.bounded |= retry.timed
    retry.pauses = [*_given(project, call, *policy.wait)]
    conditions = [each for argument in policy.on for each in setting(argument)]
    for condition in conditions:
        read_condition(project, retry.failures, condition)
    if not conditions:
        is_default = not call or all(passed(call, each).absent for each in policy.on)
        usual = (EXCEPTION,) if policy.retries_everything else policy.default_errors
        retry.failures.errors += (is_default and usual) or [UNKNOWN_ERROR]
    for give_up in setting(policy.give_up):
        retry.failures.filters.append(give_up)
        answers = (each for own in functions(project, give_up) for each in results(own.scope))
        retry.failures.selectors += [give_up] if any(map(is_negated, answers)) else []
    retry.bounded |= any(can_end_it(project, each) for each in retry.failures.filters)
    return None if retry.attempts is not None and retry.attempts <= 1 else retry


def _read_time_limit(
    project: Project, retry: Retry, policy: RetryPolicy, call: Call | None
) -> None:
    retry.time_limit = policy.default_time_limit
    retry.timed = retry.time_limit is not None
    for limit in _given(project, call, policy.time_limit):
        length = number(project, limit)
        retry.time_limit = length / 1000 if length and policy.time_unit == "ms" else length
        retry.timed = limit_of(project, limit).kind != "unlimited"
    for stop in _given(project, call, policy.stop):
        read_stop(project, retry, stop)
    # Options that are unpacked from somewhere else may hold any limit.
    limit_given = passed(call, policy.stop or policy.attempts) if call else None
    is_unreadable = bool(limit_given and not limit_given.absent and not limit_given.values)
    retry.timed |= is_unreadable or calls_role(project, call, "deadline-retry")


def _read_attempts(project: Project, retry: Retry, given: list[Expr]) -> None:
    assert retry.policy is not None
    endless = math.inf if retry.policy.endless_count is None else retry.policy.endless_count
    if not given:
        retry.attempts = retry.policy.default_attempts
        retry.bounded = retry.attempts is not None
    elif is_none(given[0]) or number(project, given[0]) in (math.inf, endless):
        retry.bounded = False
    elif (count := number(project, given[0])) is not None:
        retry.attempts = int(count) + retry.policy.counts_retries
        # An option that is off by default is there to be switched on.
        if retry.attempts <= 1 and any(is_on_self(e) or own_parameter(e) for e in given[0].walk()):
            retry.attempts = None


def _transport(project: Project, call: Call, policy: RetryPolicy) -> Retry | None:
    if policy.needs and not all(
        number(project, each) for each in _given(project, call, policy.needs)
    ):
        return None  # it is handed a policy object, which is judged where that is made
    retry = _read(project, Retry(call, "transport", Failures(), policy), call)
    if retry is None:
        return None
    resends = _given(project, call, *policy.resend_counts)
    retry.bounded |= any(number(project, each) is not None for each in resends)
    retry.timed |= _is_made_to_mind_time(project, call)
    for statuses in _given(project, call, policy.statuses):
        listed = [number(project, each) for each in literals(project, statuses)]
        listed += _in_range(project, statuses)
        retry.failures.statuses += [int(each or SOME_FAILURE) for each in listed or [None]]
    if resends and all(is_false(project, each) for each in resends):
        retry.failures.errors.clear()
    return retry


def _in_range(project: Project, statuses: Expr) -> Sequence[float]:
    spans = (e for e in origins(statuses, 2) if isinstance(e, Call) and e.name == "range")
    ends = [number(project, each) or 0 for span in spans for each in span.positional]
    is_plain_span = len(ends) == 2 and not any(
        isinstance(e, Comp | Op) for e in origins(statuses, 2)
    )
    return range(int(ends[0]), min(int(ends[1]), 600)) if is_plain_span and ends[0] > 0 else ()


def _is_made_to_mind_time(project: Project, call: Call) -> bool:
    """It is wrapped by the runtime's adapter, or is a subclass that knows of the deadline."""
    for value in evaluate(project, call.func):
        if isinstance(value, Class):
            adapters = project.catalog.role("deadline-retry")
            if any(
                base in adapters for base in library_bases(project, value.scope)
            ) or value.scope.find("deadline", "monotonic", "remaining"):
                return True
    return calls_role(project, passed_to(call), "deadline-retry")


def _requested(project: Project, call: Call, policy: RetryPolicy) -> Retry:
    """A task that asks to be run again: what it did before the failure is repeated."""
    clause = enclosing_clause(call)
    earlier = (node for node in call.scope.nodes if node.end <= (clause or call).start)
    retry = Retry(
        call, "request", Failures(), policy, [node for node in earlier if not exclusive(node, call)]
    )
    # Here `None` does not lift the limit: it leaves it to the task's decorator.
    own = [each for each in _given(project, call, policy.attempts) if not is_none(each)]
    decorators = (each for value in libraries(project, call.func) for each in value.origins)
    declared = [each for maker in decorators for each in _given(project, maker, policy.attempts)]
    _read_attempts(project, retry, own or declared)
    tests = list(guards(call, clause))
    retry.bounded |= any("retries" in words(test) for test, _ in tests)
    retry.failures.errors += error_types(project, clause.type) if clause else [UNKNOWN_ERROR]
    for test, holds in tests:
        if not clause or last_word(clause.name) in map(last_word, origins(test, 2)):
            retry.failures.filters.append(test)
            retry.failures.selectors += [test] if holds != is_negated(test) else []
    return retry
