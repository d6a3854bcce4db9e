"""DL303: waiting with no limit for queued work, a connection, a lock or a child process."""

from collections.abc import Iterator

from deadline_lint.checks.rule import QUEUEING, Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_with_role
from deadline_lint.semantics.entry_points.liveness import Cover
from deadline_lint.semantics.queues.waits import is_finished, waitings
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.resources.waits import (
    NOUNS,
    ResourceWait,
    has_ended,
    listed_wait,
    resource_places,
)
from deadline_lint.semantics.timeouts.deadline_contexts import is_interrupted
from deadline_lint.semantics.wording import Evidence
from deadline_lint.syntax.flow import is_awaited, loops_around
from deadline_lint.syntax.nodes import Call, Jump, Node, Suite


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for wait in waitings(project, nodes):
        if (
            wait.spec.queued
            and wait.limit.kind == "unlimited"
            and not is_finished(project, wait)
            and not _is_idle(project, wait.node, wait.spec.asynchronous)
        ):
            message = f"`{wait.node.name}()` waits for queued work with no limit"
            yield Hit(
                wait.node,
                message,
                unless=is_interrupted if wait.spec.asynchronous else None,
                subject=wait,
            )
    for found in filter(None, (listed_wait(project, node) for node in nodes)):
        is_deferred = found.spec.asynchronous and not is_awaited(found.node)
        if found.limit.kind == "unlimited" and not is_deferred and not has_ended(project, found):
            message = f"{found.label} waits for {NOUNS[found.spec.kind]} with no limit"
            is_apart = found.maker and found.spec.client_timeout and found.maker is not found.node
            made = (found.maker, "it is made here") if found.maker and is_apart else None
            evidence: list[Evidence] = [made] if made else []
            yield Hit(found.node, message, evidence, made, unless=_cover(found), subject=found)


def _cover(wait: ResourceWait) -> Cover | None:
    if wait.spec.watched:
        return _is_ended if wait.is_asynchronous else is_under_ingress
    return is_interrupted if wait.is_asynchronous else None


def _is_ended(project: Project, node: Node) -> bool:
    return is_interrupted(project, node) or is_under_ingress(project, node)


def _is_idle(project: Project, node: Call, asynchronous: bool) -> bool:
    """A coroutine that is only made here, or a stream or worker waiting for its next item."""
    if asynchronous and not is_awaited(node):
        return True
    if node.name == "map" and (node.parent is None or isinstance(node.parent, Jump | Suite)):
        return True  # nothing waits until the results are read
    serves = any(loop.target is None for loop in loops_around(node)) and node.name == "get"
    if serves and calls_with_role(project, node.scope.calls, "own-thread"):
        return False  # it waits for a thread that it started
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
    summary=(
        "A request waits with no limit for queued work, a pooled connection, a shared lock or a"
        " child process."
    ),
    why=(
        "When the pool is saturated, the worker has died or the lock's holder hangs, the request"
        " waits forever and keeps its own worker too."
    ),
    advice=(
        "Give the wait what is left: `result(timeout=deadlines.remaining())`. The runtime's ingress"
        " does that by itself for asyncpg's pool, Redis locks and filelock. Give a child process a"
        " fixed `timeout=`."
    ),
    fix=(
        "Safe: the wait is bounded by the budget. Unsafe for work that may write, and none for a"
        " child process."
    ),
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
    triggers=(QUEUEING, Trigger(places=resource_places)),
    find=find,
)
