"""DL302: a job that outlives its request, and nobody said that it should."""

from collections.abc import Iterator

from deadline_lint.checks.rule import QUEUEING, Hit, Rule
from deadline_lint.program.project import Project
from deadline_lint.program.roles import entry_for
from deadline_lint.semantics.queues import hand_offs as queues
from deadline_lint.semantics.queues.durability import is_durable
from deadline_lint.semantics.timeouts.deadline_contexts import is_checked
from deadline_lint.semantics.wording import Evidence
from deadline_lint.syntax.flow import assigned_to
from deadline_lint.syntax.nodes import Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for found in queues.handoffs(project, nodes):
        is_left = found.spec.kind == "broker" and "waited" not in queues.outcome(project, found)
        if (is_left or _is_sent_from_a_thread(project, found)) and not is_durable(project, found):
            task = found.target.owner if found.target else None
            cause = (task.node, "the task") if task and task.kind == "function" else None
            message = "a job is handed to the broker, neither budget-checked nor declared durable"
            evidence: list[Evidence] = [cause] if cause else []
            yield Hit(found.node, message, evidence, cause, unless=is_checked, subject=found)


def _is_sent_from_a_thread(project: Project, found: queues.Handoff) -> bool:
    """As in `await to_thread(task.delay, order)`, whose receipt is dropped."""
    work = found.work if found.spec.kind == "pool" else None
    sender = entry_for(project, work, project.catalog.enqueues) if work else None
    return sender is not None and sender.kind == "broker" and not assigned_to(found.node)


RULE = Rule(
    code="DL302",
    name="undeclared-job",
    severity="warning",
    scope="request",
    summary="A request hands a job to a broker, neither checked nor declared durable.",
    why=(
        "Either the job must run even if the request fails, or it is wasted once the caller has"
        " gone, and the code does not say which."
    ),
    advice=(
        "If it must run, mark the hand-off or the task `# deadline: durable`, or use"
        " `deadlines.detached()` or a commit hook (which gives ordering, not delivery). If not,"
        " call `deadlines.check()` first."
    ),
    bad="""\
from celery import shared_task
from flask import Flask

app = Flask(__name__)


@shared_task
def send_receipt(order): ...


@app.post("/orders/<order>")
def place(order):
    send_receipt.delay(order)
    return "", 202
""",
    good="""\
from celery import shared_task
from flask import Flask

app = Flask(__name__)


@shared_task
def send_receipt(order): ...


@app.post("/orders/<order>")
def place(order):
    send_receipt.delay(order)  # deadline: durable
    return "", 202
""",
    triggers=(QUEUEING,),
    find=find,
)
