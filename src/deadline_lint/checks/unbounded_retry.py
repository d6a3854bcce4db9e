"""DL202: a retry that never gives up."""

from collections.abc import Iterator

from deadline_lint.checks.rule import RETRIES, Hit, Rule
from deadline_lint.program.callees import Descent
from deadline_lint.program.project import Project
from deadline_lint.program.roles import says
from deadline_lint.semantics.caught_errors import is_own_error, short
from deadline_lint.semantics.retries import finding as retries
from deadline_lint.semantics.retries.daemons import is_daemon
from deadline_lint.semantics.retries.failure_kinds import logs_in_for_ever, only_refusals
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.settings.pack_schema import Role
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import handlers_around, origins
from deadline_lint.syntax.nodes import Call, Node, last_word


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for retry in retries.retries(project, nodes):
        if not retry.bounded and not is_daemon(project, retry) and not _is_local(project, retry):
            yield Hit(
                retry.node,
                "this retry has no limit on attempts or time",
                place=retry.place,
                unless=retries.cover_of(retry),
                subject=retry,
            )


def _is_local(project: Project, retry: Retry) -> bool:
    """It waits for no other service: to be woken, or on its own errors with no call out."""
    if retry.kind != "loop":
        return False
    calls = [node for node in retry.nodes if isinstance(node, Call)]
    if retry.failures.by_result:
        return not any(outbound(project, call) for call in calls)
    if not retry.failures.statuses and only_refusals(project, retry.failures):
        # It loses a race only when another wins one.
        return not logs_in_for_ever(project, retry)
    if any(e.name == "wait" and not e.args and not any(handlers_around(e)) for e in calls):
        return True
    errors = retry.failures.errors
    return (
        bool(errors)
        and all(is_own_error(project, name) for name in errors)
        and not _backs_off_from_a_service(project, retry)
        and not any(own_parameter(call.func) for call in calls)
        and not any(outbound(project, call) for call, _ in Descent(project, retry.nodes))
    )


def _backs_off_from_a_service(project: Project, retry: Retry) -> bool:
    """It pauses for as long as it is told to, or after an error that is named as an outage."""
    lengths = " ".join(last_word(each) for pause in retry.pauses for each in origins(pause, 2))
    errors = " ".join(map(short, retry.failures.errors)) if retry.pauses else ""
    roles: tuple[Role, ...] = ("throttle-word", "transient-word")
    return says(project, lengths, "retry-after-word") or any(
        says(project, errors, e) for e in roles
    )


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
