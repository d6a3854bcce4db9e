"""DL301: queueing work that may have no time to run."""

from collections.abc import Iterator

from deadline_lint.checks.rule import QUEUEING, Hit, Rule
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.feasibility import can_run
from deadline_lint.program.project import Project
from deadline_lint.semantics.effects.local_work import is_file_work
from deadline_lint.semantics.queues import hand_offs as queues
from deadline_lint.semantics.queues.durability import is_durable
from deadline_lint.semantics.queues.pools import (
    is_bounded_put,
    is_private,
    is_thread_pool,
    pool_makers,
)
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.timeouts.deadline_contexts import is_checked, is_interrupted
from deadline_lint.semantics.wording import Evidence
from deadline_lint.syntax.nodes import Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for found in queues.handoffs(project, nodes):
        if (
            found.spec.kind == "task"
            or queues.forwarded_work(found)
            or in_cleanup(project, found.node)
        ):
            continue
        if found.spec.kind == "queue" and not queues.outcome(project, found):
            fault = (
                is_bounded_put(project, found)
                and queues.own_limit(project, found.node, found.spec).kind != "derived"
            )
            message = "this put can block on a full queue, with no budget check"
        else:
            fault = (
                "waited" in queues.outcome(project, found)
                and not is_private(project, found)
                and not is_file_work(project, found.work)
            )
            message = f"work is queued on a {found.spec.kind} and waited for, with no budget check"
        if (
            fault
            and not (found.inner and _is_covered(project, found.innermost.node))
            and not is_durable(project, found)
            and _gets_to_queue(project, found)
        ):
            makers = pool_makers(project, found) if found.spec.kind != "broker" else []
            evidence: list[Evidence] = [
                (maker, f"the {found.spec.kind} is made here") for maker in makers[:1]
            ]
            cover = _is_carried if is_thread_pool(project, found) else _is_covered
            yield Hit(found.node, message, evidence, unless=cover, subject=found)


def _gets_to_queue(project: Project, found: queues.Handoff) -> bool:
    """A wrapper may run some work itself, as it does a coroutine function."""
    inner = found.inner
    return inner is None or can_run(project, ((found.node, inner.node.scope),), inner.node)


def _is_carried(project: Project, node: Node) -> bool:
    """The job's reads are refused if they start too late."""
    return is_under_ingress(project, node) or _is_covered(project, node)


def _is_covered(project: Project, node: Node) -> bool:
    return (
        in_cleanup(project, node)
        or is_checked(project, node)
        or (is_interrupted(project, node) and node.scope.node.is_async)
    )


RULE = Rule(
    code="DL301",
    name="unchecked-enqueue",
    severity="warning",
    scope="request",
    summary="A request queues work and waits for it, with no budget check on the way.",
    why=(
        "Under load the queue fills with work for callers who have already left, and the"
        " requests that could still succeed wait behind it."
    ),
    advice=(
        "Call `deadlines.check()` before the enqueue, with `need=` if you know how long the"
        " work takes. A thread pool needs none under the runtime's ingress, which carries the"
        " deadline into it."
    ),
    fix="Safe: adds the check. With `--budget`, the ingress is the fix for a thread pool.",
    bad="""\
from concurrent.futures import ThreadPoolExecutor

from flask import Flask

app = Flask(__name__)
POOL = ThreadPoolExecutor(4)


@app.post("/reports")
def report():
    return POOL.submit(sorted, "work").result(timeout=5)
""",
    good="""\
from concurrent.futures import ThreadPoolExecutor

import deadlines
from flask import Flask

app = Flask(__name__)
POOL = ThreadPoolExecutor(4)


@app.post("/reports")
def report():
    deadlines.check()
    return POOL.submit(sorted, "work").result(timeout=5)
""",
    triggers=(QUEUEING,),
    find=find,
)
