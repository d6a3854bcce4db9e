"""Recognises a function that retries by calling itself."""

from deadline_lint.facts.flow import exclusive, guards
from deadline_lint.facts.nodes import Call, Const, Handler, is_op, last_word, words
from deadline_lint.model.calls import outbound_calls
from deadline_lint.model.errors import error_types
from deadline_lint.model.retry import Failures, Retry
from deadline_lint.model.retry_loops import http_statuses, is_pause
from deadline_lint.model.scopes import minds_time
from deadline_lint.project.callees import functions
from deadline_lint.project.project import Project


def retry_by_recursion(project: Project, call: Call) -> Retry | None:
    function = call.scope
    if call.name != function.name or all(
        each.scope is not function for each in functions(project, call.func)
    ):
        return None
    clause = next((outer for outer in call.ancestors() if isinstance(outer, Handler)), None)
    tests = [test for test, _ in guards(call)]
    statuses = [
        each
        for test, holds in guards(call)
        if holds
        for each in http_statuses(project, test)
        if not 0 < each < 400
    ]
    attempt = [
        node
        for node in function.nodes
        if node.end <= (clause or call).start and not exclusive(node, call)
    ]
    if (
        not (clause or statuses)
        or not any(outbound_calls(project, attempt))
        or _goes_elsewhere(call)
    ):
        return None
    failures = Failures(list(error_types(project, clause.type)) if clause else [], statuses)
    failures.filters = [test for test in tests if clause and last_word(clause.name) in words(test)]
    retry = Retry(call, "recursion", failures, nodes=attempt)
    retry.pauses = [
        each for each in function.calls if each.end < call.start and is_pause(project, each)
    ]
    retry.timed = any(minds_time(project, node) for node in function.nodes)
    changes_state = any(getattr(node, "op", "") in ("+=", "-=") for node in function.nodes)
    counts = any(isinstance(arg.value, Const) or is_op(arg.value, "+", "-") for arg in call.args)
    retry.bounded = retry.timed or counts or changes_state
    return retry


def _goes_elsewhere(call: Call) -> bool:
    """A call with another first argument, such as a mirror's URL, is a fallback."""
    first = next(iter(call.positional), None)
    params = {param.name for param in call.scope.params}
    return first is not None and not words(first) & params
