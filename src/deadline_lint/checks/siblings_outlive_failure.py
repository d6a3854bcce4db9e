"""DL405: a failure that leaves its siblings running."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.constants import is_false
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, calls_with_role
from deadline_lint.semantics.caught_errors import EVERYTHING, EXCEPTION, error_types
from deadline_lint.semantics.queues.gather_branches import branches_of, outbound_below
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.semantics.wording import chain_evidence
from deadline_lint.syntax.flow import exits, handlers_around, passed_to
from deadline_lint.syntax.nodes import Call, Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for gather in calls_with_role(project, nodes, "gather"):
        if not _leaves_siblings(project, gather):
            continue
        for work in branches_of(project, gather):
            if found := outbound_below(project, work):
                call, chain = found
                if not any(
                    _absorbs(project, step) for step in (call, *(each for each, _ in chain[1:]))
                ):
                    evidence = [*chain_evidence(chain), (call, "the outbound call")]
                    yield Hit(
                        gather,
                        "when one branch of this gather fails, the others keep running",
                        evidence,
                    )
                    break


def _leaves_siblings(project: Project, gather: Call) -> bool:
    has_siblings = len(gather.positional) > 1 or any(arg.star for arg in gather.args)
    collects = gather.keyword("return_exceptions")
    if not has_siblings or (collects and not is_false(project, collects)):
        return False
    if any(
        "cancelled" in fates(project, each)
        for each in (gather, *(arg.value for arg in gather.args))
    ):
        return False
    return not any("cancel" in call.name and call.start > gather.end for call in gather.scope.calls)


def _absorbs(project: Project, call: Call) -> bool:
    """Whether the branch catches its own failures, so that the gather never sees one."""
    clauses = (
        each
        for each in handlers_around(call)
        if {EXCEPTION, EVERYTHING} & {*error_types(project, each.type)}
    )
    return any(
        "raise" not in exits(clause.body.statements) for clause in clauses
    ) and not calls_role(project, passed_to(call), "gather")


RULE = Rule(
    code="DL405",
    name="siblings-outlive-failure",
    severity="warning",
    scope="request",
    summary=(
        "`asyncio.gather` over outbound work leaves the other branches running when one fails."
    ),
    why=(
        "The request has already failed, and its other calls go on holding connections and"
        " loading their services."
    ),
    advice=(
        "Use `asyncio.TaskGroup`, which cancels the rest, or pass `return_exceptions=True` and"
        " handle each result."
    ),
    bad="""\
import asyncio

import httpx
from fastapi import FastAPI

app = FastAPI()
HTTP = httpx.AsyncClient()


async def price(item):
    return await HTTP.get(f"https://price.internal/{item}")


@app.post("/prices")
async def prices(items: list[str]):
    return await asyncio.gather(price(items[0]), price(items[1]))
""",
    good="""\
import asyncio

import httpx
from fastapi import FastAPI

app = FastAPI()
HTTP = httpx.AsyncClient()


async def price(item):
    return await HTTP.get(f"https://price.internal/{item}")


@app.post("/prices")
async def prices(items: list[str]):
    async with asyncio.TaskGroup() as group:
        both = group.create_task(price(items[0])), group.create_task(price(items[1]))
    return [task.result() for task in both]
""",
    triggers=(Trigger(calls=("gather",)),),
    find=find,
)
