"""DL101: a fixed timeout where the time left should decide."""

from collections.abc import Iterator

from deadline_lint.checks.rule import OUTBOUND_CALLS, Hit, Rule
from deadline_lint.program.project import Project
from deadline_lint.semantics.timeouts import outbound_calls as calls
from deadline_lint.semantics.timeouts.guessed_calls import known_or_guessed
from deadline_lint.semantics.wording import limit_source, seconds
from deadline_lint.syntax.nodes import Call, Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        if isinstance(node, Call) and calls.rests_on_some_callers(project, node):
            yield Hit(node.func, "", is_settled=False)
    for each in known_or_guessed(project, nodes):
        call = calls.as_it_stands(project, each)
        if call.limit.kind == "fixed" and not (
            calls.is_admitted(project, call) or calls.is_marked_read(project, call)
        ):
            whose = {"call": "a fixed", "client": "its client's fixed", "default": "the default"}[
                call.source
            ]
            length = f" of {seconds(call.limit.seconds)}" if call.limit.seconds else ""
            evidence, cause = limit_source(call)
            yield Hit(
                call.node,
                f"{call.label} has {whose} timeout{length}, whatever time is left{call.doubt}",
                evidence,
                cause,
                unless=calls.cover_of(project, call),
                subject=call.subject,
            )


RULE = Rule(
    code="DL101",
    name="hardcoded-timeout",
    severity="warning",
    scope="live",
    summary="An outbound call has a fixed timeout and no deadline context.",
    why=(
        "The call waits its full timeout even when the caller has only milliseconds left, or"
        " has already gone, so a slow dependency holds workers in every service above it."
    ),
    advice=(
        "Keep the value as a cap and derive the timeout from the time left:"
        " `timeout=deadlines.remaining(cap=5)`."
    ),
    fix="Safe: a read gets the old value as its cap; a write is admitted, and keeps it.",
    bad="""\
import requests


def stock(item):
    return requests.get(f"https://stock.internal/{item}", timeout=5)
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
