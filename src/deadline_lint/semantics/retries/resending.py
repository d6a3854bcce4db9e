"""Whether a retry can start again after an effect has taken place."""

from deadline_lint.program.callees import functions
from deadline_lint.program.constants import strings
from deadline_lint.program.feasibility import can_run
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_with_role, says
from deadline_lint.semantics.call_kinds import is_incidental
from deadline_lint.semantics.caught_errors import (
    EVERYTHING,
    EXCEPTION,
    UNKNOWN_ERROR,
    covers,
    error_types,
    is_own_error,
    raised_types,
    short,
)
from deadline_lint.semantics.effects.remote_writes import Effect
from deadline_lint.semantics.entry_points.request_handler import HTTP_METHODS
from deadline_lint.semantics.retries.failure_kinds import (
    after_sending,
    only_from_elsewhere,
    only_rejections,
    only_rollbacks,
)
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import failures_behind, mentions_status
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound_calls
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import (
    contexts_around,
    enclosing_clause,
    exclusive,
    exits,
    following,
    goes_round,
    guards,
    handlers_around,
    loops_around,
    origins,
    passed_to,
)
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Handler,
    If,
    Loop,
    Node,
    Try,
    dotted,
    jumps,
    operands,
)


def minds_the_verb(project: Project, retry: Retry) -> bool:
    """Whether a test that tells reads from writes has a say in another attempt."""
    node, tests = retry.node, [*retry.failures.filters]
    tests += (test for test, _ in guards(node))
    if isinstance(node, Loop):
        tests.append(node.source)
        for jump in jumps(node.body.walk(), "raise", "continue", "break", "return"):
            around = [test for test, _ in guards(jump, node.body)]
            if enclosing_clause(jump, node) or any(map(mentions_status, around)):
                tests += (each for each in around if not _picks_the_call(project, each))
    sent = list(outbound_calls(project, retry.nodes))
    verbs = {dotted(written(each.node, each.spec.method)) for each in sent} - {""}
    found = (each for test in tests for each in origins(test, 3))
    parts = [each for each in found if not any(call.node.contains(each) for call in sent)]
    if any(dotted(each) in verbs and _is_looked_up(project, each) for each in parts):
        return True
    helpers = (e for part in parts if isinstance(part, Call) for e in functions(project, part.func))
    judges = (each.scope for each in helpers if not may_call_out(project, each.scope))
    return any(_tells_verbs(project, e) for e in (*parts, *(n for j in judges for n in j.nodes)))


def _is_looked_up(project: Project, verb: Node) -> bool:
    """It is given to a predicate, or sought in a list that cannot be read."""
    sides = operands(verb.parent, "in", "not in")
    return not strings(project, sides[1]) if sides else passed_to(verb) is not None


def _picks_the_call(project: Project, test: Node) -> bool:
    branch = test.parent
    return isinstance(branch, If) and any(outbound_calls(project, [*branch.body.walk()]))


def _tells_verbs(project: Project, node: Node) -> bool:
    sides = operands(node, "==", "!=", "in", "not in")
    verbs = {text.upper() for side in sides[1:] for text in strings(project, side)}
    return verbs <= {*HTTP_METHODS, "TRACE"} and ("GET" in verbs) != ("POST" in verbs)


def can_resend(project: Project, retry: Retry, effect: Effect) -> bool:
    """Whether a failure at or after the effect is one that the retry acts on."""
    errors = after_sending(project, retry.failures)
    steps = [*(call for call, _ in effect.chain), effect.node]
    if not can_run(project, effect.chain, effect.node):
        return False
    if only_rollbacks(project, retry) and calls_with_role(project, steps, "commit-hook"):
        return False
    if retry.failures.absorbed and not retry.failures.statuses:
        return any(any(handlers_around(step)) for step in steps)
    if retry.kind == "loop" and not _is_attempted(project, retry.node, steps[0]):
        return False
    if retry.failures.statuses:
        return True
    if only_from_elsewhere(project, retry, effect.call):
        if effect.is_insert or not any(map(_has_more, steps)):
            return False  # such an error has to come from a later step
    if errors and all(is_own_error(project, name) for name in errors):
        return any(_is_raised_after(project, step, errors) for step in steps)
    return (
        (retry.kind in ("recursion", "request") and retry.policy is None)
        or _fails_later(retry, steps[0])
        or _gets_out(project, retry, steps, errors)
    )


def _has_more(step: Call) -> bool:
    """Whether a call or a `raise` can follow it in its function."""
    later = [e for each in (*following(step), *loops_around(step)) for e in each.walk()]
    acts = [
        *jumps(later, "raise"),
        *(e for e in later if isinstance(e, Call) and not is_incidental(e)),
    ]
    return isinstance(step.parent, Attr) or any(not exclusive(step, each) for each in acts)


def attempted(retry: Retry) -> list[Node]:
    """What is repeated, less the parts of a loop whose errors it does not catch."""
    if retry.kind != "loop" or retry.failures.statuses or retry.failures.absorbed:
        return retry.nodes
    return [node for node in retry.nodes if any(map(retry.node.contains, handlers_around(node)))]


def fails_the_attempt(project: Project, retry: Retry, steps: list[Call]) -> bool:
    """Whether an error from the last of these calls makes the retry go round."""
    failures = retry.failures
    if failures.statuses or failures.absorbed or (retry.kind == "request" and retry.policy):
        return True
    clauses = [clause for step in steps for clause in handlers_around(step)]
    errors = failures.errors
    if any(says(project, short(e), "remote-error-word") for e in errors) or not all(
        is_own_error(project, each) for each in errors
    ):
        return _gets_out(project, retry, steps, errors)
    raises = (jump for clause in clauses for jump in jumps(clause.walk(), "raise") if jump.value)
    return any(
        name in errors for jump in raises for name in raised_types(project, jump.value or jump)
    )


def _is_attempted(project: Project, loop: Node, call: Call) -> bool:
    """A call that only runs once the attempt has succeeded is not repeated."""
    if not (isinstance(loop, Loop) and loop.body.contains(call) and call.scope is loop.scope):
        return True
    quieting = calls_with_role(project, (e.value for e in contexts_around(call)), "suppress")
    if any(map(loop.contains, (*handlers_around(call), *quieting))):
        return True
    rest = list(following(call, loop.body))
    return goes_round(exits(rest)) or any(isinstance(each, Try) for each in rest)


def _is_raised_after(project: Project, step: Call, errors: list[str]) -> bool:
    """One of the project's own errors comes only from a `raise`, which has to follow the effect."""
    judging = (e for e in step.ancestors() if isinstance(e, If) and e.test.contains(step))
    later = [*handlers_around(step), *judging, *following(step), *loops_around(step)]
    nodes = [node for each in later for node in each.walk()]
    calls = [node for node in nodes if isinstance(node, Call) and node is not step]
    helpers = (each.scope for call in calls for each in functions(project, call.func))
    nodes += (node for helper in helpers for node in helper.nodes)
    raises = (each for each in jumps(nodes, "raise") if not _follows_a_rejection(project, each))
    raised = (raised_types(project, each.value) for each in raises if each.value)
    return any(name in errors for names in raised for name in names)


def _follows_a_rejection(project: Project, jump: Node) -> bool:
    """It stands behind a status, or in a clause for errors, that prove that nothing was done."""
    clause = enclosing_clause(jump)
    behind = [failures_behind(project, test, holds) for test, holds in guards(jump, clause)]
    causes = [Failures(statuses=each) for each in behind if each]
    causes += [Failures(error_types(project, clause.type))] if clause else []
    return any(only_rejections(project, each) for each in causes)


def _fails_later(retry: Retry, call: Call) -> bool:
    """Whether the retried function raises by itself after the effect."""
    raises = jumps((node for each in following(call) for node in each.walk()), "raise")
    return retry.kind != "loop" and any(
        not any(handlers_around(each)) and not enclosing_clause(each) for each in raises
    )


def _gets_out(project: Project, retry: Retry, steps: list[Call], errors: list[str]) -> bool:
    """Whether the effect's failure reaches the retry, and is not absorbed or converted first."""
    for clause in (each for step in reversed(steps) for each in handlers_around(step)):
        is_retrys_own = (
            retry.node.contains(clause) if retry.kind == "loop" else clause.contains(retry.node)
        )
        if is_retrys_own or _raises_one_of(project, clause, errors):
            return True
        caught = error_types(project, clause.type)
        if all(covers(project, caught, name) for name in errors):
            return False
    return True


def _raises_one_of(project: Project, clause: Handler, errors: list[str]) -> bool:
    for jump in jumps(clause.walk(), "raise"):
        if jump.value is None or (clause.name and dotted(jump.value) == dotted(clause.name)):
            return True
        matching = {*raised_types(project, jump.value), EXCEPTION, EVERYTHING, UNKNOWN_ERROR}
        if not matching.isdisjoint(errors):
            return True
    return False
