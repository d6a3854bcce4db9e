"""Recognises a function that retries by calling itself."""

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.semantics.call_kinds import is_pause
from deadline_lint.semantics.caught_errors import error_types
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import http_statuses
from deadline_lint.semantics.timeouts.deadline_contexts import minds_time
from deadline_lint.semantics.timeouts.outbound_calls import outbound_calls
from deadline_lint.syntax.flow import enclosing_clause, exclusive, guards
from deadline_lint.syntax.nodes import Assign, Call, Const, is_op, last_word, words


def retry_by_recursion(project: Project, call: Call) -> Retry | None:
    function, clause = call.scope, enclosing_clause(call)
    if all(each.scope is not function for each in functions(project, call.func)) or _goes_elsewhere(
        call
    ):
        return None
    tests = list(guards(call))
    tested = (each for test, holds in tests if holds for each in http_statuses(project, test))
    statuses = [status for status in tested if not 0 < status < 400]
    earlier = (node for node in function.nodes if node.end <= (clause or call).start)
    attempt = [node for node in earlier if not exclusive(node, call)]
    if not (clause or statuses) or not any(outbound_calls(project, attempt)):
        return None
    retry = Retry(call, "recursion", Failures(statuses=statuses), nodes=attempt)
    if clause:
        retry.failures.errors += error_types(project, clause.type)
        retry.failures.filters += (
            test for test, _ in tests if last_word(clause.name) in words(test)
        )
    retry.pauses = [
        each for each in function.calls if each.end < call.start and is_pause(project, each)
    ]
    retry.timed = any(minds_time(project, node) for node in function.nodes)
    steps = any(isinstance(node, Assign) and node.op in ("+=", "-=") for node in function.nodes)
    counts = any(isinstance(arg.value, Const) or is_op(arg.value, "+", "-") for arg in call.args)
    retry.bounded = retry.timed or counts or steps
    return retry


def _goes_elsewhere(call: Call) -> bool:
    """A call with another first argument, such as a mirror's URL, is a fallback."""
    first = next(iter(call.positional), None)
    params = {param.name for param in call.scope.params}
    return first is not None and not words(first) & params
