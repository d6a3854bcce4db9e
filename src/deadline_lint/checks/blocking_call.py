"""DL407: a coroutine that holds the event loop."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.bounds import LONGEST_REQUEST_PATH
from deadline_lint.program.candidates import candidates
from deadline_lint.program.project import Project
from deadline_lint.program.roles import says
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.resources.blocking import (
    Blocked,
    blocked_at,
    blocking_places,
    is_coroutine,
    may_wait,
)
from deadline_lint.semantics.wording import chain_evidence
from deadline_lint.syntax.nodes import Call, Def, Node, last_word
from deadline_lint.syntax.scopes import scope_of


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for header in (each for each in nodes[:1] if isinstance(each, Def) and not each.is_async):
        if not is_coroutine(header.scope) and not candidates(project, scope_of(header)).complete:
            yield Hit(header, "", place=scope_of(header), is_settled=False)
    in_coroutine = nodes if nodes and is_coroutine(nodes[0].scope) else ()
    for node in (each for each in in_coroutine if may_wait(project, each)):
        found = blocked_at(project, node, LONGEST_REQUEST_PATH)
        if found and not found.noun:
            yield Hit(node, "", is_settled=False)
        elif found and not _is_start_up(project, node):
            message = f"{_label(node, found)} blocks the event loop while it waits for {found.noun}"
            wait = (found.wait, "it blocks here") if found.chain else None
            evidence = [*chain_evidence(found.chain), wait] if wait else []
            yield Hit(node, message, evidence, cause=wait, subject=found)


def _label(node: Node, found: Blocked) -> str:
    if isinstance(node, Call) and node.name:
        return f"`{node.name}()`"
    return f"the property `{last_word(node)}`" if found.is_property else "this"


def _is_start_up(project: Project, node: Node) -> bool:
    """Nothing else waits before the server listens."""
    return says(project, node.scope.name, "start-up-word") and not request_path(project, node)


RULE = Rule(
    code="DL407",
    name="blocking-call",
    severity="warning",
    scope="live",
    summary="A coroutine reaches a blocking call, query, sleep or wait on the event loop.",
    why=(
        "No async timeout can end it, and until it returns every other request of the process"
        " waits too, health probes included."
    ),
    advice=(
        "Use the library's async client, or move the call to a thread:"
        " `await asyncio.to_thread(...)`. In FastAPI, a plain `def` route runs in one."
    ),
    fix="Unsafe: moves the call to a thread, where other requests run beside it.",
    bad="""\
import time

from fastapi import FastAPI

app = FastAPI()


def settle():
    time.sleep(0.5)


@app.post("/scales")
async def weigh():
    settle()
""",
    good="""\
import asyncio
import time

import deadlines
from fastapi import FastAPI

app = FastAPI()
app.add_middleware(deadlines.asgi.DeadlineMiddleware, budget=2.0)


def settle():
    time.sleep(0.5)


@app.post("/scales")
async def weigh():
    await asyncio.to_thread(settle)
""",
    triggers=(Trigger(places=blocking_places),),
    find=find,
)
