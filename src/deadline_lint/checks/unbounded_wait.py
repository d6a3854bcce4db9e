"""DL303: waiting for queued work with no limit."""

from collections.abc import Iterator

from deadline_lint.checks.rule import QUEUEING, Hit, Rule
from deadline_lint.program.project import Project
from deadline_lint.semantics.queues.waits import is_finished, waitings
from deadline_lint.semantics.timeouts.deadline_contexts import is_interrupted
from deadline_lint.syntax.flow import is_awaited, loops_around
from deadline_lint.syntax.nodes import Call, Jump, Node, Suite


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for wait in waitings(project, nodes):
        if (
            wait.spec.queued
            and wait.limit.kind == "unlimited"
            and not is_finished(project, wait)
            and not _is_idle(wait.node, wait.spec.asynchronous)
        ):
            message = f"`{wait.node.name}()` waits for queued work with no limit"
            yield Hit(
                wait.node,
                message,
                unless=is_interrupted if wait.spec.asynchronous else None,
                subject=wait,
            )


def _is_idle(node: Call, asynchronous: bool) -> bool:
    """A coroutine that is only made here, or a stream or worker waiting for its next item."""
    if asynchronous and not is_awaited(node):
        return True
    if node.name == "map" and (node.parent is None or isinstance(node.parent, Jump | Suite)):
        return True  # nothing waits until the results are read
    serves = any(loop.target is None for loop in loops_around(node)) and node.name == "get"
    return serves and (
        bool(node.scope.yields)
        or not any(
            isinstance(each, Jump) and each.kind == "return" and each.value
            for each in node.scope.nodes
        )
    )


RULE = Rule(
    code="DL303",
    name="unbounded-wait",
    severity="error",
    scope="request",
    summary="A request waits for queued work with no limit.",
    why=(
        "When the pool is saturated or the worker has died, the request waits forever and keeps"
        " its own worker too."
    ),
    advice="Give the wait what is left: `result(timeout=deadlines.remaining())`.",
    fix="Safe: the wait is bounded by the budget. Unsafe for work that may write.",
    bad="""\
from concurrent.futures import ThreadPoolExecutor

from flask import Flask

app = Flask(__name__)
POOL = ThreadPoolExecutor(4)


@app.post("/reports")
def report():
    return POOL.submit(sorted, "work").result()
""",
    good="""\
from concurrent.futures import ThreadPoolExecutor

import deadlines
from flask import Flask

app = Flask(__name__)
POOL = ThreadPoolExecutor(4)


@app.post("/reports")
def report():
    return POOL.submit(sorted, "work").result(timeout=deadlines.remaining(cap=5))
""",
    triggers=(QUEUEING,),
    find=find,
)
