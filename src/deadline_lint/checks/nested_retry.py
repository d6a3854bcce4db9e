"""DL204: one retry around another."""

import re
from collections.abc import Iterator

from deadline_lint.checks.rule import RETRIES, Hit, Rule, Trigger
from deadline_lint.program.callees import Chain, Descent, callees
from deadline_lint.program.constants import number
from deadline_lint.program.feasibility import can_run
from deadline_lint.program.project import Project
from deadline_lint.semantics.call_kinds import given_at, is_incidental
from deadline_lint.semantics.caught_errors import UNKNOWN_ERROR
from deadline_lint.semantics.retries import finding as retries
from deadline_lint.semantics.retries.failure_kinds import (
    library_of,
    meets_outages,
    only_from_elsewhere,
)
from deadline_lint.semantics.retries.helpers import (
    as_calls,
    decorating,
    helper_places,
    repeated_functions,
    uses_of_helpers,
)
from deadline_lint.semantics.retries.resending import attempted, fails_the_attempt
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.client_defaults import built_in_attempts
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.wording import Evidence, chain_evidence, seconds
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.nodes import Call, Loop, Node, is_op, words

_RETRY_COUNT = re.compile(r"(?:max|num)_(?:retries|attempts|tries)|retries")

Inner = tuple[int | None, list[Evidence]]


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for retry in (*retries.retries(project, nodes), *uses_of_helpers(project, nodes)):
        multiplies = meets_outages(project, retry.failures)
        if multiplies and (inner := next(_inner_retries(project, retry), None)):
            attempts, evidence = inner
            total = "their attempts multiply"
            if attempts and retry.attempts:
                total = f"{retry.attempts} x {attempts} = {retry.attempts * attempts} attempts"
            yield Hit(
                retry.node,
                f"this retry is around another: {total}",
                evidence,
                place=retry.place,
                subject=retry,
            )


def _inner_retries(project: Project, retry: Retry) -> Iterator[Inner]:
    beside = [
        each
        for function in retry.functions
        for each in decorating(project, function)
        if not retry.decorated or each.node.start > retry.node.start
    ]
    inside: list[Node] = [node for node in retry.repeated if isinstance(node, Loop)]
    for inner in (*beside, *retries.retries(project, inside)):
        if _multiplies(project, inner):
            yield inner.attempts, [(inner.node, "the inner retry")]
    for call, chain in Descent(project, attempted(retry), repeated_functions(project, retry)):
        if call.name not in ("sleep", "retry") and len(chain) < 3:
            for attempts, evidence in _retried_call(project, retry, call, chain):
                steps = [*(each for each, _ in chain), call]
                if can_run(project, chain, call) and fails_the_attempt(project, retry, steps):
                    yield attempts, [*chain_evidence(chain), *evidence]
    for call in as_calls(project, retry.given):
        yield from _retried_call(project, retry, call, ())
    if isinstance(loop := retry.node, Loop):
        for call in (e for e in retry.nodes if isinstance(e, Call) and not is_incidental(e)):
            counts = (arg.value for arg in call.args if _RETRY_COUNT.fullmatch(arg.keyword or ""))
            if any(words(count) & words(loop.source) for count in counts):
                yield None, [(call, "this call is given the same count for retries of its own")]


def _multiplies(project: Project, inner: Retry) -> bool:
    return inner.kind not in ("task", "request") and meets_outages(project, inner.failures)


def _retried_call(project: Project, retry: Retry, call: Call, chain: Chain) -> Iterator[Inner]:
    found = outbound(project, call)
    links = (call, *(each for each, _ in chain), *(found.target.via if found else ()))
    given = (arg for link in links for arg in link.args)
    if any(
        _RETRY_COUNT.fullmatch(arg.keyword or "") and _switches_off(project, arg.value)
        for arg in given
    ):
        return
    if found and not found.inner:
        attempts, setting = built_in_attempts(project, call, found.target, found.spec)
        length = None if setting else found.spec.retries_for
        repeats = length or (attempts > 1 if attempts else _is_a_policy(project, setting))
        is_apart = not (setting or length) and _is_for_answers(retry, found)
        if repeats and not is_apart and not only_from_elsewhere(project, retry, found):
            often = f"up to {attempts} times" if attempts else "again"
            often = f"again for up to {seconds(length)}" if length else often
            evidence: list[Evidence] = [(call, f"the client sends this {often}")]
            evidence += [(setting, "set here")] if setting else []
            yield None if length else attempts, evidence
    for callee in callees(project, call):
        loops: list[Node] = [node for node in callee.nodes if isinstance(node, Loop)]
        if callee is not retry.node.scope:
            loops += (each for each in callee.calls if each.name == callee.name)
        for inner in (*decorating(project, callee), *retries.retries(project, loops)):
            only_waits = inner.kind == "loop" and inner.timed and inner.attempts is None
            is_off = only_waits or inner.node is retry.node or _is_left_off(project, call, inner)
            if not is_off and _multiplies(project, inner):
                called: Evidence = (call, f"calls {callee.qualname}")
                yield inner.attempts, [called, (inner.node, "the inner retry")]


def _is_left_off(project: Project, call: Call, inner: Retry) -> bool:
    """Its count is a parameter, which this call sets or leaves at one attempt."""
    header = [*origins(inner.node.source, 2)] if isinstance(inner.node, Loop) else []
    given = [given_at(project, call, e) for e in map(own_parameter, header) if e]
    most = 0 if any(is_op(each, "+", "<=") for each in header) else 1
    counts = [None if own_parameter(each) else number(project, each) for each in given]
    return bool(counts) and all(each is not None and each <= most for each in counts)


def _is_a_policy(project: Project, setting: Node | None) -> bool:
    """A policy object is made in order to retry, even if its count cannot be read."""
    made = (each for each in origins(setting, 3) if isinstance(each, Call)) if setting else ()
    return any(retries.retry_at(project, each) for each in made)


def _is_for_answers(retry: Retry, call: OutboundCall) -> bool:
    """By default only its transport retries, lost connections, and its own errors are answers."""
    own, below = library_of(call.target.name), library_of(call.spec.timeout_error or "builtins")
    caught = {*map(library_of, retry.failures.errors)}
    meets = caught & {below, "builtins"} or not caught & {own, UNKNOWN_ERROR}
    return below not in (own, "builtins") and not meets


def _switches_off(project: Project, count: Node) -> bool:
    return not own_parameter(count) and number(project, count) in (0, 1)


RULE = Rule(
    code="DL204",
    name="nested-retry",
    severity="warning",
    scope="any",
    summary="A retry is around another, a client's built-in one included.",
    why=(
        "The attempts multiply, so a struggling service gets many times the calls that either"
        " retry allows."
    ),
    advice="Retry at one level only: switch the inner retries off, or drop the outer one.",
    bad="""\
import openai
import tenacity

CLIENT = openai.OpenAI()


@tenacity.retry(stop=tenacity.stop_after_attempt(4))
def answer(chat):
    return CLIENT.chat.completions.create(model="small", messages=chat)
""",
    good="""\
import openai
import tenacity

CLIENT = openai.OpenAI(max_retries=0)


@tenacity.retry(stop=tenacity.stop_after_attempt(4))
def answer(chat):
    return CLIENT.chat.completions.create(model="small", messages=chat)
""",
    triggers=(RETRIES, Trigger(places=helper_places)),
    find=find,
)
