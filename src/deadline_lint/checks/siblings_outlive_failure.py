"""DL405: a failure that leaves its siblings running."""

from collections.abc import Iterator
from itertools import islice

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.callees import Chain, edges_from, functions
from deadline_lint.program.constants import is_false
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, calls_with_role
from deadline_lint.semantics.call_kinds import can_raise
from deadline_lint.semantics.caught_errors import (
    EXCEPTION,
    covers,
    error_types,
    raised_types,
    suppressed_by,
)
from deadline_lint.semantics.queues.gather_branches import (
    branches_of,
    handed_to_wrapper,
    outbound_below,
)
from deadline_lint.semantics.queues.hand_offs import handoffs
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.wording import chain_evidence
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import (
    called_as,
    contexts_around,
    exits,
    handlers_around,
    is_awaited,
    origins,
    passed_to,
)
from deadline_lint.syntax.nodes import Call, Node, With, jumps
from deadline_lint.syntax.scopes import Scope

_MOST_CALLS_TRIED = 8


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for gather in calls_with_role(project, nodes, "gather"):
        if not _leaves_siblings(project, gather):
            continue
        branches = branches_of(project, gather)
        for work in (e for each in branches for e in (each, *handed_to_wrapper(project, each))):
            below = islice(outbound_below(project, work), _MOST_CALLS_TRIED)
            if found := next((each for each in below if not _is_absorbed(project, *each)), None):
                message = "when one branch of this gather fails, the others keep running"
                yield Hit(
                    gather, message, [*chain_evidence(found[1]), (found[0], "the outbound call")]
                )
                break


def _leaves_siblings(project: Project, gather: Call) -> bool:
    has_siblings = len(gather.positional) > 1 or any(arg.star for arg in gather.args)
    spawns = handoffs(project, [each for arg in gather.args for each in origins(arg)])
    if any(each.spec.supervised for each in spawns):
        return False
    collects = gather.keyword("return_exceptions")
    if not has_siblings or (collects and not is_false(project, collects)):
        return False
    if any(
        "cancelled" in fates(project, each)
        for each in (gather, *(arg.value for arg in gather.args))
    ):
        return False
    return not any("cancel" in call.name and call.start > gather.end for call in gather.scope.calls)


def _is_absorbed(project: Project, call: Call, chain: Chain) -> bool:
    """Whether the branch catches the call's failure, even as another error."""
    sent = outbound(project, call)
    errors = [(sent and sent.spec.timeout_error) or EXCEPTION]
    steps = [call, *(each for each, _ in chain[:0:-1])]
    if any(_is_shielded(project, step, callee) for step, callee in chain):
        return True
    held = (each.parent for step in steps for each in contexts_around(step))
    quieted = [name for e in held if isinstance(e, With) for name in suppressed_by(project, e)]
    if any(covers(project, quieted, each) for each in errors):
        return True
    inside = (each for each in steps if not calls_role(project, passed_to(each), "gather"))
    for clause in (each for step in inside for each in handlers_around(step)):
        if any(covers(project, error_types(project, clause.type), each) for each in errors):
            helpers = (each for each in clause.body.statements if isinstance(each, Call))
            is_raised = any(can_raise(project, each) for each in helpers)
            if not is_raised and "raise" not in exits(clause.body.statements):
                return True
            made = (e.value for e in jumps(clause.walk(), "raise") if isinstance(e.value, Call))
            errors = [name for each in made for name in raised_types(project, each)] or errors
    return False


def _is_shielded(project: Project, call: Call, callee: Scope) -> bool:
    """The project's own decorator, or a helper that is handed the work, keeps errors back."""
    if any(each.callee is callee and not each.call for each in edges_from(project, call)):
        return any(each.scope.holds("except") for each in functions(project, call.func))
    around = [*callee.decorators, *filter(None, [passed_to(call)])]
    helpers = (e.scope for each in around for e in functions(project, getattr(each, "func", each)))
    parts = (part for each in helpers if each.holds("except") for part in each.family())
    runs = (e for part in parts for e in part.nodes if called_as(e) or is_awaited(e))
    clauses = (clause for each in runs if own_parameter(each) for clause in handlers_around(each))
    return any("raise" not in exits(clause.body.statements) for clause in clauses)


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
