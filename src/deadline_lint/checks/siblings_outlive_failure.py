"""DL405: a failure that leaves its siblings running."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.facts.flow import exits, handlers_around, passed_to
from deadline_lint.facts.nodes import (
    Call,
    Node,
)
from deadline_lint.model.branches import branches_of, gather_suspects, outbound_below
from deadline_lint.model.constants import is_false
from deadline_lint.model.errors import EVERYTHING, EXCEPTION, error_types
from deadline_lint.model.fate import fates
from deadline_lint.model.wording import chain_evidence
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import calls_role


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        if not calls_role(project, node, "gather") or (
            len(node.positional) < 2 and not any(arg.star for arg in node.args)
        ):
            continue
        collects = node.keyword("return_exceptions")
        if (
            (collects and not is_false(project, collects))
            or any("cancelled" in fates(project, arg.value) for arg in node.args)
            or _cancels(node)
        ):
            continue
        for work in branches_of(project, node):
            found = outbound_below(project, work)
            if found and not any(
                _absorbs(project, each) for each in (found[0], *(call for call, _ in found[1][1:]))
            ):
                evidence = [*chain_evidence(found[1]), (found[0], "the outbound call")]
                yield Hit(
                    node, "when one branch of this gather fails, the others keep running", evidence
                )
                break


def _cancels(gather: Call) -> bool:
    return any(call.name == "cancel" and call.start > gather.end for call in gather.scope.calls)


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
    suspects=gather_suspects,
    find=find,
)
