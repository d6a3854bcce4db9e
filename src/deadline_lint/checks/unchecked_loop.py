"""DL406: a loop that can outlast the request."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.facts.flow import exits, is_awaited, is_endless, loops_around
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Call, Jump, Loop, Node, Op, is_op
from deadline_lint.model.retries import retry_at
from deadline_lint.model.scopes import is_interrupted, minds_time
from deadline_lint.model.suspects import called, function_code
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import calls_role


def suspects(project: Project, module: Module) -> Iterator[int]:
    for offset in called(project, module, project.catalog.words("sleep", "stream-read")):
        code = function_code(module, offset)
        if "while " in code or ("for " in code and not module.code.startswith("read(", offset)):
            yield offset


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    # A generator's loop is a streamed response, which the budget does not cover.
    if any(is_op(node, "yield") for node in nodes):
        return
    for loop in (node for node in nodes if isinstance(node, Loop) and node.body.statements):
        own = [
            node
            for node in loop.walk()
            if loop.source.contains(node) or loops_around(node)[:1] == [loop]
        ]
        reads = any(
            calls_role(project, node, "stream-read")
            for node in own
            if loop.source.contains(node) or loop.target is None
        )
        if (reads or _polls(project, loop, own)) and not any(
            minds_time(project, node) for node in loop.walk() if isinstance(node, Call | Op)
        ):
            what = (
                "a slow drip outlasts a timeout on each read, and this loop"
                if reads
                else "this blocking poll"
            )
            yield Hit(
                loop,
                f"{what} never checks the budget",
                unless=is_interrupted if loop.is_async else None,
                subject=loop,
            )


def _polls(project: Project, loop: Loop, own: list[Node]) -> bool:
    sleeps = any(calls_role(project, node, "sleep") and not is_awaited(node) for node in own)
    waits_for_state = loop.target is None or (
        getattr(loop.source, "name", "") == "range"
        and any(isinstance(node, Jump) and node.kind in ("break", "return") for node in own)
    )
    ends = not is_endless(loop) or "next" in exits([loop]) or "return" in exits([loop])
    return sleeps and waits_for_state and ends and not retry_at(project, loop)


RULE = Rule(
    code="DL406",
    name="unchecked-loop",
    severity="warning",
    scope="request",
    summary="A blocking poll or a streamed read never checks the budget.",
    why=(
        "Most clients time each read, not the whole response, and nothing can interrupt a"
        " thread, so the loop runs on long after the caller has gone."
    ),
    advice="Call `deadlines.check()` on each turn.",
    fix="Safe: adds the check.",
    bad="""\
import deadlines
import requests
from flask import Flask

app = Flask(__name__)


@app.get("/size")
def size():
    reply = requests.get("https://files.internal/big", stream=True, timeout=deadlines.remaining(5))
    total = 0
    for chunk in reply.iter_content(4096):
        total += len(chunk)
    return {"bytes": total}
""",
    good="""\
import deadlines
import requests
from flask import Flask

app = Flask(__name__)


@app.get("/size")
def size():
    reply = requests.get("https://files.internal/big", stream=True, timeout=deadlines.remaining(5))
    total = 0
    for chunk in reply.iter_content(4096):
        deadlines.check()
        total += len(chunk)
    return {"bytes": total}
""",
    suspects=suspects,
    find=find,
)
