"""DL404: work that is started and forgotten."""

from collections.abc import Iterator

from deadline_lint.checks.rule import QUEUEING, Hit, Rule
from deadline_lint.program.project import Project
from deadline_lint.semantics.queues import hand_offs as queues
from deadline_lint.semantics.queues.durability import is_durable
from deadline_lint.semantics.queues.pools import pool_makers
from deadline_lint.semantics.queues.waits import joining_block
from deadline_lint.syntax.nodes import Node, dotted, receiver_of


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for found in queues.handoffs(project, nodes):
        is_spawn = found.spec.kind in ("task", "pool") and not found.spec.supervised
        if not is_spawn or queues.outcome(project, found) or _is_joined(project, found):
            continue
        if not queues.forwarded_work(found) and not is_durable(project, found):
            what = "task" if found.spec.kind == "task" else "job"
            message = f"this {what} is never awaited or cancelled, and is not declared durable"
            yield Hit(found.node, message, subject=found)


def _is_joined(project: Project, found: queues.Handoff) -> bool:
    pool, joins = dotted(receiver_of(found.node)), project.catalog.words("joins-pool")
    return any(joining_block(project, maker) for maker in pool_makers(project, found)) or any(
        call.name == "shutdown" or (call.name in joins and dotted(receiver_of(call)) == pool)
        for call in found.node.scope.calls
    )


RULE = Rule(
    code="DL404",
    name="abandoned-task",
    severity="warning",
    scope="request",
    summary="A request starts a task or an executor job, and never awaits or cancels it.",
    why=(
        "Nothing limits how many pile up, their errors are lost, and a task inherits a deadline"
        " that was meant for the request."
    ),
    advice=(
        "Await it, or say that it is meant to outlive the request:"
        " `create_task(deadlines.detached(work()))`."
    ),
    fix="Safe: detaches the work, so that it runs as before.",
    bad="""\
import asyncio

from fastapi import FastAPI

from shop import send_receipt

app = FastAPI()


@app.post("/orders")
async def place(order: str):
    asyncio.create_task(send_receipt(order))
""",
    good="""\
import asyncio

import deadlines
from fastapi import FastAPI

from shop import send_receipt

app = FastAPI()


@app.post("/orders")
async def place(order: str):
    asyncio.create_task(deadlines.detached(send_receipt(order)))
""",
    triggers=(QUEUEING,),
    find=find,
)
