"""DL202: a retry that never gives up."""

import re
from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.facts.nodes import (
    Call,
    Node,
)
from deadline_lint.model import retries
from deadline_lint.model.request_paths import request_path
from deadline_lint.model.retry import Retry
from deadline_lint.project.project import Project

_CONNECTS = re.compile(r"connect|subscribe|listen|serve|consume", re.IGNORECASE)


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for retry in retries.retries(project, nodes):
        if not retry.bounded and not _is_reconnecting(project, retry):
            yield Hit(
                retry.node,
                "this retry has no limit on attempts or time",
                place=retry.place,
                unless=retries.cover_of(retry),
                subject=retry,
            )


def _is_reconnecting(project: Project, retry: Retry) -> bool:
    """A daemon is right to go on trying to connect: no request waits for it."""
    function = retry.decorated or retry.node.scope
    attempted = [
        node
        for node in (*retry.nodes, *(call for each in retry.functions for call in each.calls))
        if isinstance(node, Call)
    ]
    names = [
        function.name,
        *(call.name for call in attempted if call not in retry.pauses and "Error" not in call.name),
    ]
    return (
        any(_CONNECTS.search(name) for name in names) and request_path(project, retry.place) is None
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
    suspects=retries.suspects,
    find=find,
)
