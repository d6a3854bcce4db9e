"""DL304: one concurrent call for each item of the input."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.facts.flow import is_awaited, loops_around, suspends
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Call, Loop, Node
from deadline_lint.model import queues
from deadline_lint.model.branches import branches_of, gather_suspects, outbound_below
from deadline_lint.model.sizes import is_small
from deadline_lint.model.suspects import function_code
from deadline_lint.model.wording import chain_evidence
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import calls_role


def suspects(project: Project, module: Module) -> Iterator[int]:
    yield from gather_suspects(project, module)
    yield from (
        offset
        for offset in queues.suspects(project, module)
        if "for " in function_code(module, offset)
    )


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    reported: set[Node] = set()
    for node in reversed(nodes):  # a gather comes after the spawns that it collects
        if calls_role(project, node, "gather"):
            works = branches_of(project, node)
        elif (
            isinstance(node, Call)
            and (spawn := queues.handoff(project, node))
            and spawn.spec.kind == "task"
            and spawn.work
        ):
            works = [spawn.work] if not _is_gathered(project, node, nodes) else []
        else:
            continue
        for work in works:
            loop = next(
                (
                    each
                    for each in loops_around(work)
                    if each.target
                    and not each.body.contains(node)
                    or each.target
                    and not calls_role(project, node, "gather")
                ),
                None,
            )
            if (
                loop
                and work not in reported
                and not is_small(project, loop.source)
                and not is_awaited(work)
                and not _waits_each_turn(loop)
            ):
                if found := outbound_below(project, work, limited=False):
                    reported.add(work)
                    call, chain = found
                    message = f"one concurrent call is made for each item of `{' '.join(loop.source.text.split())[:40]}`, with no limit"
                    yield Hit(node, message, [*chain_evidence(chain), (call, "the outbound call")])
                    break


def _is_gathered(project: Project, spawn: Call, nodes: list[Node]) -> bool:
    return any(
        spawn.contains(work)
        for node in nodes
        if calls_role(project, node, "gather")
        for work in branches_of(project, node)
    )


def _waits_each_turn(loop: Loop) -> bool:
    """A loop that awaits between spawns is pacing them, or taking a permit."""
    return any(suspends(node) for node in loop.body.walk()) or loop.is_async


RULE = Rule(
    code="DL304",
    name="unbounded-fan-out",
    severity="warning",
    scope="request",
    summary=("One concurrent outbound call is made for each item of a collection of unknown size."),
    why=(
        "One large request becomes thousands of calls at once, which exhausts the connection"
        " pool and floods the next service."
    ),
    advice=(
        "Take a permit from a semaphore or a `deadlines.Limit` in each branch, or work in batches."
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
    return await asyncio.gather(*(price(item) for item in items), return_exceptions=True)
""",
    good="""\
import asyncio

import httpx
from fastapi import FastAPI

app = FastAPI()
HTTP = httpx.AsyncClient()
SLOTS = asyncio.Semaphore(8)


async def price(item):
    async with SLOTS:
        return await HTTP.get(f"https://price.internal/{item}")


@app.post("/prices")
async def prices(items: list[str]):
    return await asyncio.gather(*(price(item) for item in items), return_exceptions=True)
""",
    suspects=suspects,
    find=find,
)
