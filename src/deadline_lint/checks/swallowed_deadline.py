"""DL402: running out of time, passed off as success."""

import re
from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.facts.arguments import written
from deadline_lint.facts.flow import (
    contexts_around,
    exits,
    following,
    loops_around,
)
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import (
    Assign,
    Call,
    Const,
    Expr,
    If,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    Stmt,
    Try,
    With,
    is_none,
    is_op,
    last_word,
    operands,
    words,
)
from deadline_lint.model.calls import outbound
from deadline_lint.model.errors import error_types, short
from deadline_lint.model.handlers import handler_of
from deadline_lint.model.retries import retry_at
from deadline_lint.model.retry_loops import LOGGING
from deadline_lint.model.scopes import time_scope
from deadline_lint.model.suspects import in_functions_that, spelled
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import (
    calls_role,
)

# Waiting for one of these with a limit is a pause or a probe: expiry is an expected answer.
_IDLE_WAITS = frozenset(
    {
        "wait",
        "get",
        "receive",
        "recv",
        "join",
        "sleep",
        "acquire",
        "readline",
        "read",
        "__anext__",
        "anext",
        "ping",
        "close",
        "aclose",
        "stop",
        "disconnect",
        "wait_closed",
        "shutdown",
    }
)
_IDLE_NAME = re.compile(
    r"^_*(?:async_)?(?:wait|receive|recv|drain|flush)|ping|heartbeat|probe|health"
)
_MARKS_FAILURE = re.compile(
    r"(?i)err|fail|time_?d? ?out|partial|degrad|stale|unavailable|abort|cannot|incomplete|\b(?:408|50[0-4])\b|False"
)


def suspects(project: Project, module: Module) -> Iterator[int]:
    sources = project.catalog.scopes.words | project.catalog.words("budget-reader")
    errors = spelled(project, module, project.catalog.words("deadline-error"))
    return in_functions_that(
        lambda code: "Deadline" in code or any(f"{word}(" in code for word in sources),
        module,
        (start for start, _ in errors),
    )


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        if isinstance(node, Try):
            for clause in node.handlers:
                if _catches_deadline(project, clause.type, node.body) and _goes_on(
                    project, node, clause.body.statements
                ):
                    yield Hit(
                        clause,
                        "the deadline passed, and the code goes on as if nothing had happened",
                        subject=clause,
                    )
        elif isinstance(node, With):
            listed = [
                arg.value
                for item in node.items
                if calls_role(project, item.value, "suppress")
                for arg in item.value.args
            ]  # type: ignore[union-attr]
            if any(_catches_deadline(project, each, node) for each in listed) and _goes_on(
                project, node, []
            ):
                yield Hit(
                    node, "the deadline passed, and the code goes on as if nothing had happened"
                )


def _catches_deadline(project: Project, caught: Expr | None, body: Node) -> bool:
    """A plain `TimeoutError` counts only where a scope or the budget can be its source."""
    names = [
        name
        for name in error_types(project, caught)
        if name in project.catalog.role("deadline-error")
    ]
    if not names or any(
        calls_role(project, item.value, "optional") for item in contexts_around(body)
    ):
        return False
    calls = [node for node in body.walk() if isinstance(node, Call)]
    if any(short(name) != "TimeoutError" for name in names) or any(
        calls_role(project, call, "budget-check") for call in calls
    ):
        return not any(call.keyword("raises") for call in calls)
    streams = any(
        isinstance(node, Loop) and (node.is_async or node.target is None) for node in body.walk()
    )
    return not streams and any(_limits_work(project, call) for call in calls)


def _limits_work(project: Project, call: Call) -> bool:
    scope = time_scope(project, call)
    if scope is None or scope.spec.silent:
        return False
    block = call.parent.parent if isinstance(call.parent, Item) else None
    awaited = (
        [written(call, scope.spec.wraps)]
        if block is None
        else [each for node in block.walk() for each in operands(node, "await")]
    )
    awaited = [
        each.positional[0] if calls_role(project, each, "shield") and each.positional else each
        for each in awaited
    ]
    return any(isinstance(each, Call) and not _is_idle(project, each) for each in awaited)


def _is_idle(project: Project, call: Call) -> bool:
    return (call.name in _IDLE_WAITS or bool(_IDLE_NAME.search(call.name))) and not outbound(
        project, call
    )


def _goes_on(project: Project, statement: Try | With, handling: list[Stmt]) -> bool:
    """Whether the handler leaves no mark of the failure, and then more happens."""
    if _IDLE_NAME.search(statement.scope.name) or any(
        loop.target is None or retry_at(project, loop) for loop in loops_around(statement)
    ):
        return False
    after = list(following(statement))
    for each in handling:
        if isinstance(each, Jump) and each.kind == "return":
            return each.value is not None and _passes_for_an_answer(project, each.value)
        if not _leaves_no_mark(each, after):
            return False
    work = [
        node
        for each in after
        for node in each.walk()
        if (isinstance(node, Call) and node.name not in LOGGING)
        or (isinstance(node, Jump) and node.value)
    ]
    tested = {
        word
        for each in after
        for node in each.walk()
        if isinstance(node, If)
        for word in words(node.test)
    }
    stored = {
        last_word(target)
        for node in statement.body.walk()
        if isinstance(node, Assign)
        for target in node.targets
    }
    return (
        (bool(work) or bool(loops_around(statement)))
        and not tested & stored
        and exits(after[:1]) != {"raise"}
        and not any(
            isinstance(each, Jump) and each.value and not _is_plain(each.value, calls=True)
            for each in after[:1]
        )
    )


def _passes_for_an_answer(project: Project, value: Node) -> bool:
    """An empty result, or from a handler anything that does not speak of a failure."""
    is_empty = is_op(value, "list", "dict", "tuple") and not value.children()
    has_none = any(is_none(each) for each in value.walk())
    return is_empty or (
        handler_of(project, value.scope) is not None and _is_plain(value) and not has_none
    )


def _leaves_no_mark(statement: Stmt, after: list[Stmt]) -> bool:
    if isinstance(statement, Assign):
        return (
            statement.value is not None
            and not is_none(statement.value)
            and isinstance(statement.targets[0], Name)
            and _is_plain(statement)
        )
    if isinstance(statement, Jump):
        return statement.kind in ("pass", "continue")
    return isinstance(statement, Const) or (
        isinstance(statement, Call) and statement.name in LOGGING
    )


def _is_plain(node: Node, calls: bool = False) -> bool:
    return not _MARKS_FAILURE.search(node.text) and (
        calls
        or not any(
            isinstance(each, Call)
            and each.name
            not in (
                "jsonify",
                "JSONResponse",
                "JsonResponse",
                "Response",
                "json_response",
                "dict",
                "list",
            )
            for each in node.walk()
        )
    )


RULE = Rule(
    code="DL402",
    name="swallowed-deadline",
    severity="warning",
    scope="live",
    summary=(
        "A deadline error is caught, and the code goes on to more work or to an unmarked success."
    ),
    why=(
        "The caller gets a wrong answer that looks right, and the work that follows runs on"
        " time that is already spent."
    ),
    advice=(
        "Let the error become a 504, say in the response what is missing, or mark the branch"
        " with `deadlines.optional()`."
    ),
    bad="""\
import asyncio

from fastapi import FastAPI, HTTPException

from shop import count_stock

app = FastAPI()


@app.get("/stock")
async def stock():
    try:
        async with asyncio.timeout(2):
            count = await count_stock()
    except TimeoutError:
        count = 0
    return {"count": count}
""",
    good="""\
import asyncio

from fastapi import FastAPI, HTTPException

from shop import count_stock

app = FastAPI()


@app.get("/stock")
async def stock():
    try:
        async with asyncio.timeout(2):
            count = await count_stock()
    except TimeoutError as late:
        raise HTTPException(504) from late
    return {"count": count}
""",
    suspects=suspects,
    find=find,
)
