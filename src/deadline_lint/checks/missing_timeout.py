"""DL102: a call that can wait forever."""

from collections.abc import Iterator

from deadline_lint.checks.rule import OUTBOUND_CALLS, Hit, Rule
from deadline_lint.program.project import Project
from deadline_lint.semantics.queues.task_uses import is_given_up
from deadline_lint.semantics.timeouts import outbound_calls as calls
from deadline_lint.semantics.timeouts.guessed_calls import known_or_guessed
from deadline_lint.semantics.wording import limit_source
from deadline_lint.syntax.nodes import Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for call in known_or_guessed(project, nodes):
        if call.limit.kind == "unlimited" and not calls.is_marked_read(project, call):
            if is_given_up(project, call.node):
                continue
            reason = "has its timeout switched off" if call.limit.origin else "has no timeout"
            if call.limit.setting:
                reason = "takes its timeout from a setting that defaults to None"
            is_assumed = call.spec.default_assumed and not call.limit.origin
            reason += " in its library's newest version" * is_assumed
            evidence, cause = limit_source(call)
            yield Hit(
                call.node,
                f"{call.label} {reason}, so it can wait forever{call.doubt}",
                evidence,
                cause,
                unless=calls.cover_of(project, call),
                subject=None if is_assumed else call.subject,
                severity="warning" if call.guessed or is_assumed else None,
            )


RULE = Rule(
    code="DL102",
    name="missing-timeout",
    severity="error",
    scope="any",
    summary="An outbound call can wait forever.",
    why=(
        "One peer that accepts the connection and never answers holds this worker for good, and"
        " enough of them stop the service."
    ),
    advice=(
        "Pass a timeout: `timeout=deadlines.remaining(cap=5)` in request code, a fixed one in"
        " scripts and cleanup."
    ),
    fix=(
        "Safe on a live read: it is bounded by the budget. Anything else needs `--default-timeout`."
    ),
    bad="""\
import requests


def stock(item):
    return requests.get(f"https://stock.internal/{item}")
""",
    good="""\
import deadlines
import requests


def stock(item):
    return requests.get(f"https://stock.internal/{item}", timeout=deadlines.remaining(cap=5))
""",
    triggers=(OUTBOUND_CALLS,),
    find=find,
)
