"""Retries that a library makes, read from its decorator, loop or policy object."""

import math
import re

from deadline_lint.facts.arguments import entries, passed
from deadline_lint.facts.flow import exclusive, guards, passed_to, results
from deadline_lint.facts.nodes import (
    Call,
    Const,
    Def,
    Expr,
    Handler,
    Loop,
    Node,
    is_none,
    is_op,
    last_word,
    operands,
    words,
)
from deadline_lint.facts.scopes import Scope, scope_of
from deadline_lint.model.clients import policy_of
from deadline_lint.model.constants import is_false, literals, number
from deadline_lint.model.errors import EXCEPTION, UNKNOWN_ERROR, error_types
from deadline_lint.model.limits import limit_of
from deadline_lint.model.retry import Failures, Retry
from deadline_lint.pack_schema import Argument, RetryPolicy
from deadline_lint.project.callees import functions
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import (
    calls_role,
    definitions,
    entry_for,
    evaluate,
    has_role,
    libraries,
    library_bases,
)
from deadline_lint.project.values import Class, Function


def applied_to(project: Project, definition: Def, decorator: Expr) -> Retry | None:
    """The retry that a decorator puts on a function."""
    call = _policy_call(project, decorator)
    policy = policy_of(project, call.func if call else decorator)
    if policy is None or policy.kind not in ("function", "task"):
        return None
    function = scope_of(definition)
    retry = _read(
        project,
        Retry(decorator, policy.kind, Failures(), policy, functions=[function], decorated=function),
        call,
    )
    return retry


def _policy_call(project: Project, node: Expr) -> Call | None:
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
        policy = call and policy_of(project, call.func)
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
    if policy and policy.kind == "request":
        return _requested(project, node, policy)
    call = _policy_call(project, node.func) if node.positional else None
    if call and (policy := policy_of(project, call.func)) and policy.kind == "function":
        repeated = [each.scope for each in functions(project, node.positional[0])]
        return _read(project, Retry(node, "function", Failures(), policy, functions=repeated), call)
    return None


def _jobs_given(project: Project, policy: Call) -> list[Scope]:
    """The task whose decorator, or the work whose enqueue, the policy is passed to."""
    taker = passed_to(policy)
    if taker and isinstance(taker.parent, Def):
        return [scope_of(taker.parent)]
    spec = entry_for(project, taker.func, project.catalog.enqueues) if taker else None
    return [
        each.scope
        for work in _given(taker, spec.work if spec else None)
        for each in functions(project, work)
    ]


def _given(call: Call | None, *arguments: Argument | None) -> list[Expr]:
    return (
        [value for argument in arguments for value in passed(call, argument).values] if call else []
    )


def _read(project: Project, retry: Retry, call: Call | None) -> Retry | None:
    policy = retry.policy
    assert policy is not None
    if policy.needs and not _given(call, policy.needs):
        return None
    counts = [
        each
        for options in _given(call, policy.options)
        for each in entries(options, policy.attempts and policy.attempts.keyword or "").values
    ]
    _read_attempts(project, retry, counts or _given(call, policy.attempts))
    limits = _given(call, policy.time_limit)
    if not limits and policy.default_time_limit:
        retry.timed, retry.time_limit = True, policy.default_time_limit
    for limit in limits:
        retry.timed, retry.time_limit = (
            limit_of(project, limit).kind != "unlimited",
            number(project, limit),
        )
    if limits and retry.time_limit and policy.time_unit == "ms":
        retry.time_limit /= 1000
    for stop in _given(call, policy.stop):
        _read_stop(project, retry, stop)
    if call and (
        calls_role(project, call, "deadline-retry")
        or any(
            arg.star and not passed(call, policy.stop or policy.attempts).absent
            for arg in call.args
            if not retry.bounded
        )
    ):
        retry.timed = True
    retry.bounded |= retry.timed
    retry.pauses = [*_given(call, *policy.wait)]
    for condition in _given(call, *policy.on):
        _read_condition(project, retry.failures, condition)
    if not _given(call, *policy.on):
        is_known = not call or all(passed(call, each).absent for each in policy.on)
        retry.failures.errors.append(
            EXCEPTION if policy.retries_everything and is_known else UNKNOWN_ERROR
        )
    retry.failures.filters += _given(call, policy.give_up)
    return None if retry.attempts is not None and retry.attempts <= 1 else retry


def _read_attempts(project: Project, retry: Retry, given: list[Expr]) -> None:
    assert retry.policy is not None
    if not given:
        retry.attempts = retry.policy.default_attempts
        retry.bounded = retry.attempts is not None
    elif is_none(given[0]) or number(project, given[0]) == math.inf:
        retry.bounded = False
    elif (count := number(project, given[0])) is not None:
        retry.attempts = int(count) + retry.policy.counts_retries


def _parts(project: Project, node: Expr, seen: tuple[Node, ...] = ()) -> list[Expr]:
    """The simple conditions that `|`, `&`, `any` and `all` combine, through variables."""
    inner = operands(node, "|", "&") or operands(node, "if")[::2]
    if calls_role(project, node, "retry-any"):
        inner = node.positional
    if not inner and not isinstance(node, Call):
        inner = [
            b.value
            for b in definitions(project, node)
            if b.value
            and b.value not in seen
            and (isinstance(b.value, Call) or is_op(b.value, "|", "&"))
        ]
    return (
        [part for each in inner for part in _parts(project, each, (*seen, each))]
        if inner
        else [node]
    )


def _read_stop(project: Project, retry: Retry, stop: Expr) -> None:
    for part in _parts(project, stop):
        limit = (
            number(project, part.args[0].value) if isinstance(part, Call) and part.args else None
        )
        if calls_role(project, part, "stop-attempts"):
            retry.bounded, retry.attempts = True, int(limit) if limit and limit < math.inf else None
        elif calls_role(project, part, "stop-time"):
            retry.timed, retry.time_limit = True, limit
        elif not has_role(project, part, "stop-never"):
            retry.timed = True  # the deadline's own stop, or one that cannot be read


def _read_condition(project: Project, failures: Failures, condition: Expr) -> None:
    parts = _parts(project, condition)
    for part in parts:
        first = part.args[0].value if isinstance(part, Call) and part.args else None
        if calls_role(project, part, "retry-types"):
            failures.errors += error_types(project, first) if first else [EXCEPTION]
        elif calls_role(project, part, "retry-unless"):
            failures.filters.append(part)
            excluded = error_types(project, first) if first else []
            if (
                "&" not in condition.text
                and "retry_all" not in condition.text
                and not any(name in project.catalog.role("cancellation") for name in excluded)
            ):
                failures.errors.append(EXCEPTION)
                failures.negative = not any(
                    "&" in b.value.text for b in definitions(project, condition) if b.value
                )
        elif predicates := [
            v.scope
            for v in evaluate(
                project, first if calls_role(project, part, "retry-predicate") and first else part
            )
            if isinstance(v, Function)
        ]:
            _read_predicate(project, failures, predicates[0], part)
        elif isinstance(part, Call):
            failures.errors.append(UNKNOWN_ERROR)
        else:
            failures.errors += error_types(project, part)


def _read_predicate(project: Project, failures: Failures, predicate: Scope, node: Node) -> None:
    answers = results(predicate)
    failures.errors.append(EXCEPTION)
    if not all(isinstance(each, Const) and each.value is True for each in answers):
        failures.filters.append(node)
    mentioned = {word for statement in predicate.body for word in words(statement)}
    denials = [inner for each in answers for inner in operands(each, "not")]
    if (
        len(answers) == 1
        and denials
        and isinstance(denials[0], Call)
        and denials[0].name == "isinstance"
    ):
        failures.negative |= not mentioned & project.catalog.words("cancellation")


def _transport(project: Project, call: Call, policy: RetryPolicy) -> Retry | None:
    if policy.needs and not all(number(project, each) for each in _given(call, policy.needs)):
        return None  # it is handed a policy object, which is judged where that is made
    retry = _read(project, Retry(call, "transport", Failures(), policy), call)
    if retry is None:
        return None
    retry.bounded |= any(
        number(project, arg.value) is not None
        for arg in call.args
        if arg.keyword in ("connect", "read", "status")
    )
    classes = [value.scope for value in evaluate(project, call.func) if isinstance(value, Class)]
    bases = [base for cls in classes for base in library_bases(project, cls)]
    taker = passed_to(call)
    retry.timed |= any(
        base in project.catalog.role("deadline-retry") for base in bases
    ) or calls_role(project, taker, "deadline-retry")
    retry.timed |= any(re.search("deadline|monotonic|remaining", cls.code) for cls in classes)
    for statuses in _given(call, policy.statuses):
        retry.failures.statuses += [
            int(number(project, each) or 0) for each in literals(project, statuses)
        ] or [0]
    if (counts := _given(call, *policy.resend_counts)) and all(
        is_false(project, each) for each in counts
    ):
        retry.failures.errors.clear()
    return retry


def _requested(project: Project, call: Call, policy: RetryPolicy) -> Retry | None:
    """A task that asks to be run again: what it did before the failure is repeated."""
    clause = next((outer for outer in call.ancestors() if isinstance(outer, Handler)), None)
    done = [
        node
        for node in call.scope.nodes
        if node.end <= (clause or call).start and not exclusive(node, call)
    ]
    retry = Retry(call, "request", Failures(), policy, done)
    declared = [each for value in libraries(project, call.func) for each in value.origins]
    _read_attempts(
        project,
        retry,
        _given(call, policy.attempts)
        or [each for maker in declared for each in _given(maker, policy.attempts)],
    )
    if _given(call, policy.attempts) and not retry.bounded:  # here `None` means the task's own
        _read_attempts(
            project, retry, [each for maker in declared for each in _given(maker, policy.attempts)]
        )
    retry.failures.errors = list(error_types(project, clause.type)) if clause else [UNKNOWN_ERROR]
    tests = [test for test, _ in guards(call, clause)]
    retry.failures.filters = [
        test for test in tests if not clause or last_word(clause.name) in words(test)
    ]
    retry.bounded |= any("retries" in words(test) for test in tests)
    return retry
