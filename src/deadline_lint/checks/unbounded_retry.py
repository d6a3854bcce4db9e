"""DL202: a retry that never gives up."""

from collections.abc import Iterator

from deadline_lint.checks.rule import RETRIES, Hit, Rule
from deadline_lint.program.callees import Descent
from deadline_lint.program.callers import edges_into
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import library_bases
from deadline_lint.program.roles import calls_role, says
from deadline_lint.semantics.caught_errors import is_own_error
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.retries import finding as retries
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import passed_to
from deadline_lint.syntax.nodes import Call, Node, words
from deadline_lint.syntax.scopes import Scope


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for retry in retries.retries(project, nodes):
        if not retry.bounded and not _is_daemon(project, retry) and not _is_local(project, retry):
            yield Hit(
                retry.node,
                "this retry has no limit on attempts or time",
                place=retry.place,
                unless=retries.cover_of(retry),
                subject=retry,
            )


def _is_daemon(project: Project, retry: Retry) -> bool:
    """A daemon is right to go on trying: no request waits for it."""
    if retry.kind == "request":  # a job that keeps coming back crowds out the others
        return False
    function = retry.decorated or retry.node.scope
    attempted = [*retry.nodes, *(call for each in retry.functions for call in each.calls)]
    names = [node.name for node in attempted if isinstance(node, Call) and "Error" not in node.name]
    connects = any(says(project, each, "connect-word") for each in (function.name, *names))
    connects |= says(project, " ".join(words(retry.node)), "reconnect-word")
    return _has_own_thread(project, function) or (
        connects and request_path(project, retry.place) is None
    )


def _has_own_thread(project: Project, function: Scope) -> bool:
    if function.name == "run" and function.owner:
        return any(
            base in project.catalog.role("own-thread")
            for base in library_bases(project, function.owner)
        )
    found = [
        calls_role(project, passed_to(edge.node), "own-thread")
        for edge in edges_into(project, function).edges
    ]
    return bool(found) and all(found)


def _is_local(project: Project, retry: Retry) -> bool:
    """A loop on the project's own errors that calls nothing out waits for this process."""
    errors = retry.failures.errors
    if (
        retry.kind != "loop"
        or not errors
        or not all(is_own_error(project, name) for name in errors)
    ):
        return False
    calls = (call for call, _ in Descent(project, retry.nodes))
    return not any(outbound(project, call) or own_parameter(call.func) for call in calls)


RULE = Rule(
    code="DL202",
    name="unbounded-retry",
    severity="error",
    scope="any",
    summary="A retry has no limit on attempts or time.",
    why=(
        "While the dependency is down, every caller stays in the loop, holds its worker, and"
        " adds load to the service that is trying to recover."
    ),
    advice="Limit the attempts, and stop when the deadline is near.",
    fix="Unsafe: stops the retry at the deadline.",
    bad="""\
import requests
import tenacity


@tenacity.retry(retry=tenacity.retry_if_exception_type(requests.ConnectionError))
def stock(timeout):
    return requests.get("https://stock.internal/", timeout=timeout)
""",
    good="""\
import requests
import tenacity


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(requests.ConnectionError),
    stop=tenacity.stop_after_attempt(3),
)
def stock(timeout):
    return requests.get("https://stock.internal/", timeout=timeout)
""",
    triggers=(RETRIES,),
    find=find,
)
