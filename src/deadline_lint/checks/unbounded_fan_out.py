"""DL304: one concurrent call for each item of the input."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.callees import Chain, Descent, functions
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_with_role
from deadline_lint.semantics.collection_sizes import grows_with_input, is_small
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.queues import hand_offs as queues
from deadline_lint.semantics.queues.gather_branches import branches_of, outbound_below
from deadline_lint.semantics.queues.hand_offs import queueing_places
from deadline_lint.semantics.queues.pools import pool_makers
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound
from deadline_lint.semantics.wording import chain_evidence
from deadline_lint.settings.pack_schema import Role
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import contexts_around, is_awaited, loops_around, passed_to, suspends
from deadline_lint.syntax.nodes import Call, Loop, Node, calls_in, dotted
from deadline_lint.syntax.scopes import Scope

_STARTS_ALL: tuple[Role, ...] = ("gather", "as-completed")


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    gathers = {e: branches_of(project, e) for e in calls_with_role(project, nodes, *_STARTS_ALL)}
    gathered = {work for works in gathers.values() for work in works}
    spawns = {
        spawn.node: [spawn.work]
        for spawn in queues.handoffs(project, nodes)
        if spawn.spec.kind == "task" and spawn.work and spawn.work not in gathered
    }
    for node, works in (gathers | spawns).items():
        for work in works:
            source = _collection(project, work, node if node in gathers else None)
            if source is None or is_small(project, source) or is_awaited(work):
                continue
            below = outbound_below(project, work, limited=False)
            found = request_path(project, node) and next(below, None)
            if found and grows_with_input(project, source):
                yield _hit(node, source, *found)
                break
    for node, work, source in _threads_for_each(project, nodes):
        if not is_small(project, source) and request_path(project, node):
            workers = [each.scope for each in functions(project, work)]
            found = next(_calls_of(project, workers), None)
            if found and grows_with_input(project, source):
                yield _hit(node, source, *found)


def _hit(node: Node, source: Node, call: Call, chain: Chain) -> Hit:
    spelled = " ".join(source.text.split())[:40]
    message = f"one concurrent call is made for each item of `{spelled}`, with no limit"
    return Hit(node, message, [*chain_evidence(chain), (call, "the outbound call")])


def _threads_for_each(project: Project, nodes: list[Node]) -> Iterator[tuple[Call, Node, Node]]:
    """Each item has a thread of its own, or a pool has as many workers as there are items."""
    for thread in calls_with_role(project, nodes, "own-thread"):
        target, loops = thread.keyword("target"), loops_around(thread)
        if target and loops and loops[0].target and not thread.scope.holds("acquire"):
            if not any(e.name in ("join", "sleep") for e in calls_in(loops[0].body)):
                yield thread, target, loops[0].source
    for job in queues.handoffs(project, nodes):
        for maker in pool_makers(project, job) if job.spec.kind == "pool" else ():
            size = written(maker, job.spec.size)
            if job.work and isinstance(size, Call) and dotted(size.func) == "len":
                yield from ((job.node, job.work, each) for each in size.positional)


def _calls_of(project: Project, workers: list[Scope]) -> Iterator[tuple[Call, Chain]]:
    """Their outbound calls that hold no lock or permit."""
    for call, chain in Descent(project, (), workers, may_call_out):
        steps = (*(each for each, _ in chain), call)
        held = (item.value for step in steps for item in contexts_around(step))
        if outbound(project, call) and all(isinstance(each, Call) for each in held):
            if not any(step.scope.holds("acquire") for step in steps):
                yield call, chain


def _collection(project: Project, work: Node, gather: Node | None) -> Node | None:
    """What is looped over to start `work`, unless each turn waits before the next."""
    taker = passed_to(work)
    if taker and dotted(taker.func) == "map":
        return taker.positional[1]
    for loop in loops_around(work):
        if loop.target and not (gather and loop.body.contains(gather)):
            is_paced = (
                gather is None
                or gather.scope is not work.scope
                or (taker is not None and taker.name.endswith(("task", "future")))
            )
            is_batched = any(calls_with_role(project, loop.body.walk(), *_STARTS_ALL))
            return None if is_batched or (is_paced and _waits_each_turn(loop)) else loop.source
    return None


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
    triggers=(
        Trigger(calls=_STARTS_ALL),
        Trigger(places=queueing_places, beside=(("for ", "len("),)),
        Trigger(calls=("own-thread",), beside=(("for ",),)),
    ),
    sees_whole_function=True,
    find=find,
)
