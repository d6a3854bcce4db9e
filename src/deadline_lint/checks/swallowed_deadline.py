"""DL402: running out of time, passed off as success."""

import re
from collections.abc import Iterator
from itertools import chain

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_with_role, has_role, says
from deadline_lint.semantics.call_kinds import is_logging
from deadline_lint.semantics.caught_errors import error_types, short, suppressed_by
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import (
    contexts_around,
    following,
    handlers_around,
    loops_around,
    reaching,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Const,
    Handler,
    If,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    Stmt,
    Try,
    With,
    calls_in,
    is_none,
    is_op,
    jumps,
    last_word,
    operands,
    words,
)

_BUILDS_ANSWER = re.compile(r"(?i)json|response$|^(?:dict|list)$")
_MESSAGE = "the deadline passed, and the code goes on as if nothing had happened"


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        if isinstance(node, Try):
            for clause in node.handlers:
                caught = error_types(project, clause.type)
                is_caught = _is_deadline(project, caught, node.body)
                reactions = chain(
                    [clause.body.statements] if is_caught else [],
                    _on_deadline_status(project, clause),
                )
                if any(_goes_on(project, node, each) for each in reactions):
                    yield Hit(clause, _MESSAGE, subject=clause)
        elif (
            isinstance(node, With)
            and _is_deadline(project, suppressed_by(project, node), node)
            and _goes_on(project, node, [])
        ):
            yield Hit(node, _MESSAGE)


def _on_deadline_status(project: Project, clause: Handler) -> Iterator[list[Stmt]]:
    """What a clause does once it has found that an RPC's status is a passed deadline."""
    statements = clause.body.statements
    for index, branch in enumerate(statements):
        if isinstance(branch, If) and any(
            has_role(project, each, "deadline-error")
            for each in operands(branch.test, "==", "!=", "is", "is not")
        ):
            taken = branch.orelse if is_op(branch.test, "!=", "is not") else branch.body
            yield [*taken.statements, *statements[index + 1 :]]


def _is_deadline(project: Project, caught: list[str], body: Node) -> bool:
    """A plain `TimeoutError` counts only where a scope or the budget can be its source."""
    names = [name for name in caught if name in project.catalog.role("deadline-error")]
    if not names or calls_with_role(
        project, (item.value for item in contexts_around(body)), "optional"
    ):
        return False
    calls = calls_in(body)
    if {*map(short, names)} != {"TimeoutError"} or calls_with_role(project, calls, "budget-check"):
        return not any(call.keyword("raises") for call in calls)  # that asks for the fallback
    # Among a client's other errors, or for each item of a loop, it is one call's own limit.
    if len(names) < len(caught) or loops_around(body):
        return False
    loops = (node for node in body.walk() if isinstance(node, Loop))
    streams = any(loop.is_async or loop.target is None for loop in loops)
    helpers = (each.scope for call in calls for each in functions(project, call.func))
    nearby = (call for each in helpers if each.module is body.scope.module for call in each.calls)
    uncaught = (call for call in nearby if not any(handlers_around(call)))
    return not streams and any(_limits_work(project, call) for call in (*calls, *uncaught))


def _limits_work(project: Project, call: Call) -> bool:
    scope = time_scope(project, call)
    if scope is None or scope.spec.silent:
        return False
    awaited = [written(call, scope.spec.wraps)]
    if isinstance(call.parent, Item) and call.parent.parent:
        awaited = [each for node in call.parent.parent.walk() for each in operands(node, "await")]
    return any(_is_work(project, each) for each in awaited)


def _is_work(project: Project, node: Node | None) -> bool:
    if isinstance(node, Name):  # a task that this function has made
        made = (each.value for each in reaching(node) if each.node.scope is node.scope)
        calls = (each for each in made if isinstance(each, Call))
        jobs = (job.work if (job := handoff(project, each)) else None for each in calls)
        return any(isinstance(each, Call) and _is_work(project, each) for each in jobs)
    if not isinstance(node, Call):
        return False
    if has_role(project, node.func, "shield"):
        return any(_is_work(project, each) for each in node.positional)
    return not _is_idle(project, node.name) or outbound(project, node) is not None


def _is_idle(project: Project, name: str) -> bool:
    return snake_case(name) in project.catalog.role("idle-name")


def _goes_on(project: Project, statement: Try | With, handling: list[Stmt]) -> bool:
    """Whether the handler leaves no mark of the failure, and then more happens."""
    loops = loops_around(statement)
    if _is_idle(project, statement.scope.name) or any(
        loop.target is None or retry_at(project, loop) for loop in loops
    ):
        return False
    for each in handling:
        if isinstance(each, Jump) and each.kind == "return":
            return each.value is not None and _passes_for_an_answer(project, each.value)
        if not _leaves_no_mark(project, each):
            return False
    after = list(following(statement))
    nodes = [node for each in after for node in each.walk()]
    names = [node.name for node in nodes if isinstance(node, Call) and not is_logging(node)]
    if any(says(project, each, "stop-word") for each in (statement.scope.name, *names[:1])):
        return False  # the limit was a grace period, after which the work is ended by force
    answers = any(e.value and not is_none(e.value) for e in jumps(nodes, "return"))
    return bool(names or answers or loops) and not _notices(project, statement, after)


def _notices(project: Project, statement: Try | With, after: list[Stmt]) -> bool:
    """Whether what follows fails, or tests a variable that only success would have set."""
    if any(
        jump.kind == "raise" or says(project, jump.text, "failure-word")
        for jump in jumps(after[:1], "raise", "return")
    ):
        return True
    stores = (node for node in statement.body.walk() if isinstance(node, Assign))
    stored = {last_word(target) for store in stores for target in store.targets}
    tests = (node.test for each in after for node in each.walk() if isinstance(node, If))
    return any(words(test) & stored for test in tests)


def _passes_for_an_answer(project: Project, value: Node) -> bool:
    """An empty result, or from a handler anything that does not speak of a failure."""
    if is_op(value, "list", "dict", "tuple") and not value.children():
        return True
    return handler_of(project, value.scope) is not None and _is_unmarked(project, value)


def _leaves_no_mark(project: Project, statement: Stmt) -> bool:
    if isinstance(statement, Assign):
        return isinstance(statement.targets[0], Name) and _is_unmarked(project, statement)
    return (
        isinstance(statement, Const)
        or is_logging(statement)
        or bool(jumps([statement], "pass", "continue"))
    )


def _is_unmarked(project: Project, node: Node) -> bool:
    is_plain = all(_BUILDS_ANSWER.search(call.name) for call in calls_in(node))
    return (
        is_plain
        and not says(project, node.text, "failure-word")
        and not any(map(is_none, node.walk()))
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
    triggers=(Trigger(catches="deadline-error", beside=(("except", "suppress"),)),),
    find=find,
)
