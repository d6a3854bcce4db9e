"""DL205: a retry of failures that will not go away."""

from collections.abc import Iterator
from http import HTTPStatus

from deadline_lint.checks.rule import RETRIES, Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.semantics.caught_errors import EVERYTHING, EXCEPTION, catches_role, covers
from deadline_lint.semantics.retries import finding as retries
from deadline_lint.semantics.retries.daemons import is_daemon, is_probe
from deadline_lint.semantics.retries.failure_kinds import library_of
from deadline_lint.semantics.retries.helpers import helper_places, uses_of_helpers
from deadline_lint.semantics.retries.loops import speaks_of
from deadline_lint.semantics.retries.resending import attempted
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.retries.statuses import (
    SOME_FAILURE,
    failures_behind,
    http_statuses,
    mentions_status,
)
from deadline_lint.semantics.timeouts.outbound_calls import outbound_calls
from deadline_lint.semantics.wording import Evidence
from deadline_lint.syntax.flow import enclosing_clause, exits, handlers_around, origins
from deadline_lint.syntax.nodes import Attr, Call, Handler, If, Loop, Node, is_op

_ANY_STATUS = "every HTTP error is retried, 400, 401 and 404 included"
_MOST_ATTEMPTS = 5  # a loop of more may be a poll
_REFUSALS = frozenset({400, 401, 404})


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    told = (each for each in uses_of_helpers(project, nodes) if _is_told_what_to_retry(each))
    for retry in (*retries.retries(project, nodes), *told):
        if retry.failures.filters or is_probe(project, retry):
            continue
        if (found := _permanent(project, retry)) and not is_daemon(project, retry):
            yield Hit(retry.node, *found, place=retry.place, subject=retry)


def _permanent(project: Project, retry: Retry) -> tuple[str, list[Evidence]] | None:
    if retry.kind == "transport":
        return (_ANY_STATUS, []) if _REFUSALS.issubset(retry.failures.statuses) else None
    # Where statuses are picked by a test, only failures to get an answer are left to catch.
    if {EXCEPTION, EVERYTHING} & {*retry.failures.errors} and not _picks_statuses(project, retry):
        return "every exception is retried, permanent failures included", []
    if check := _raises_for_any_status(project, retry):
        return _ANY_STATUS, [(check, "this raises for them all")]
    if check := _client_that_raises(project, retry):
        message = "every error of the service is retried, bad requests and refusals included"
        return message, [(check, "this raises one error for them all")]
    return (_ANY_STATUS, []) if _only_asks_for_success(project, retry) else None


def _client_that_raises(project: Project, retry: Retry) -> Call | None:
    """A call whose client has one error for every failing status, and that error is retried."""
    caught = [name for name in retry.failures.errors if not name.startswith("builtins.")]
    errors = project.catalog.role("status-error").names
    raisers = {library_of(each) for each in errors if covers(project, caught, each)}
    if not raisers or _picks_statuses(project, retry):
        return None
    tried = attempted(retry) + [node for each in retry.functions for node in each.nodes]
    for call in outbound_calls(project, tried):
        own = {library_of(call.target.name), library_of(call.spec.timeout_error or "")}
        if own & raisers and not (retry.policy and any(handlers_around(call.node))):
            return call.node
    return None


def _only_asks_for_success(project: Project, retry: Retry) -> bool:
    """It counts attempts, and all that it reads of an answer is whether that is a good one."""
    loop = retry.node
    if not isinstance(loop, Loop) or {*retry.failures.statuses} != {SOME_FAILURE}:
        return False
    tests = [node.test for node in loop.walk() if isinstance(node, If)]
    is_short = retry.attempts is not None and retry.attempts <= _MOST_ATTEMPTS
    answers = [each for each in tests if mentions_status(each)]
    return (
        len(answers) == 1
        and not is_op(answers[0], "and", "or", "<", "<=", ">", ">=")
        and 0 < max(http_statuses(project, answers[0]), default=0) < HTTPStatus.MULTIPLE_CHOICES
        and (is_short or speaks_of(project, loop, "retry-word", "count-word"))
        and not any(e in retry.nodes for test in tests if test not in answers for e in _asked(test))
    )


def _asked(test: Node) -> list[Call]:
    return [each for each in origins(test, 3) if isinstance(each, Call)]


def _is_told_what_to_retry(use: Retry) -> bool:
    return bool(use.failures.chosen_by or (use.inner and use.inner.failures.filters))


def _picks_statuses(project: Project, retry: Retry) -> bool:
    """A test or a clause of the attempt ends it on a failing answer."""
    nodes, clause = retry.repeated, enclosing_clause(retry.node)
    nodes += clause.parent.children() if clause and clause.parent else ()
    for node in nodes:
        if isinstance(node, If | Handler) and exits(node.body.statements) <= {"return", "break"}:
            if isinstance(node, If) and failures_behind(project, node.test, True):
                return True
            if isinstance(node, Handler) and catches_role(project, node, "permanent-error"):
                return True
    names = {node.name for node in retry.nodes if isinstance(node, Call)}
    return any(retry.failures.statuses) and "raise_for_status" not in names


def _raises_for_any_status(project: Project, retry: Retry) -> Call | None:
    """A `raise_for_status()` that no test of the status comes before, whose error is retried."""
    tests = (each for node in retry.repeated if isinstance(node, If) for each in node.walk())
    if any(isinstance(each, Attr) and each.attr in ("status_code", "status") for each in tests):
        return None
    calls = (each for each in retry.repeated if isinstance(each, Call))
    check = next((each for each in calls if each.name == "raise_for_status"), None)
    if check is None or (retry.policy and any(handlers_around(check))):
        return None
    errors = project.catalog.role("permanent-error").names
    retried = [name for name in retry.failures.errors if not name.startswith("builtins.")]
    return check if any(covers(project, retried, error) for error in errors) else None


RULE = Rule(
    code="DL205",
    name="retry-on-any-error",
    severity="warning",
    scope="any",
    summary="Permanent failures are retried too.",
    why=(
        "A bad request, a refused login or a bug fails the same way every time, so each retry"
        " only adds delay and load."
    ),
    advice="Retry only the errors that can pass: timeouts, lost connections, 429 and 5xx.",
    bad="""\
import requests
import tenacity


@tenacity.retry(stop=tenacity.stop_after_attempt(3))
def stock(timeout):
    return requests.get("https://stock.internal/", timeout=timeout)
""",
    good="""\
import requests
import tenacity


@tenacity.retry(
    stop=tenacity.stop_after_attempt(3),
    retry=tenacity.retry_if_exception_type(requests.ConnectionError),
)
def stock(timeout):
    return requests.get("https://stock.internal/", timeout=timeout)
""",
    triggers=(RETRIES, Trigger(places=helper_places)),
    find=find,
)
