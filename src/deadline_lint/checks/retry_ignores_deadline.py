"""DL203: attempts that go on whatever time is left."""

from collections.abc import Iterator

from deadline_lint.checks.rule import RETRIES, Hit, Rule
from deadline_lint.program.project import Project
from deadline_lint.semantics.retries import finding as retries
from deadline_lint.semantics.retries.daemons import is_daemon, is_probe
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.deadline_contexts import minds_time
from deadline_lint.semantics.wording import Evidence
from deadline_lint.syntax.nodes import Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for retry in retries.retries(project, nodes):
        if (
            not retry.timed
            and retry.kind not in ("task", "request")
            and not _stops_when_spent(project, retry)
            and not is_daemon(project, retry)
            and not is_probe(project, retry)
        ):
            what = "attempts and sleeps" if retry.pauses else "attempts"
            evidence: list[Evidence] = [
                (pause, "the wait between attempts")
                for pause in retry.pauses[:1]
                if retry.kind == "loop"
            ]
            count = f" ({retry.times})" if retry.attempts else ""
            yield Hit(
                retry.node,
                f"{what} go on whatever time is left{count}",
                evidence,
                place=retry.place,
                unless=retries.cover_of(retry),
                set_up=retry.kind == "transport",
                subject=retry,
            )


def _stops_when_spent(project: Project, retry: Retry) -> bool:
    """With no sleeps, an attempt that reads the budget ends the retry by raising."""
    calls = [call for function in retry.functions for call in function.calls]
    return (
        not retry.pauses
        and retry.kind == "function"
        and "builtins.Exception" not in retry.failures.errors
        and any(minds_time(project, call) for call in calls)
    )


RULE = Rule(
    code="DL203",
    name="retry-ignores-deadline",
    severity="warning",
    scope="live",
    summary="Attempts or backoff sleeps go on whatever time is left.",
    why=(
        "The retry keeps sleeping and calling after the caller has gone, which multiplies the"
        " load on a service that is already slow."
    ),
    advice=(
        "Start no sleep or attempt that does not fit: `deadlines.sleep(pause)` in a loop, or"
        " the `deadlines` adapter for your retry library."
    ),
    fix="Safe: the retry gives up when the next attempt does not fit.",
    bad="""\
import requests
import tenacity


@tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_fixed(1))
def stock(timeout):
    return requests.get("https://stock.internal/", timeout=timeout)
""",
    good="""\
import deadlines
import requests
import tenacity


@tenacity.retry(
    stop=tenacity.stop_after_attempt(3) | deadlines.tenacity.stop_at_deadline(),
    wait=tenacity.wait_fixed(1),
)
def stock(timeout):
    return requests.get("https://stock.internal/", timeout=timeout)
""",
    triggers=(RETRIES,),
    find=find,
)
