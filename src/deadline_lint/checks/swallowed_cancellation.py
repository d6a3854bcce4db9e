"""DL401: cancellation that is caught and not passed on."""

import re
from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.facts.flow import (
    exits,
    handlers_around,
    loops_around,
    suspends,
)
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import (
    Def,
    Jump,
    Loop,
    Node,
    Suite,
    Try,
    With,
)
from deadline_lint.model import retries
from deadline_lint.model.cancellation import (
    ends_background_loop,
    is_passed_on,
    is_reaping,
    passes_on_later,
)
from deadline_lint.model.carriers import words_of
from deadline_lint.model.errors import catches_role, error_types
from deadline_lint.model.suspects import function_code, spelled
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import (
    calls_role,
)
from deadline_lint.source.search import suite_end


def suspects(project: Project, module: Module) -> Iterator[int]:
    words = words_of(project, module)
    if "async" not in words:
        return
    yield from (
        start
        for start, _ in spelled(project, module, project.catalog.words("cancellation"))
        if "async " in function_code(module, start)
    )
    if "except" in words and ("except:" in module.text or "except :" in module.text):
        yield from (found.start() for found in re.finditer(r"except\s*:", module.code))
    for start, _ in spelled(project, module, ["finally"]):
        if re.search(
            r"\b(?:return|break|continue)\b", module.code[start : suite_end(module.code, start)]
        ):
            yield start
    if words & project.catalog.libraries & {"tenacity", "stamina"} or words & project.catalog.words(
        "retry-unless"
    ):
        yield from retries.suspects(project, module)


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        if isinstance(node, Try) and _awaits(project, node.body):
            clause = next(
                (each for each in node.handlers if catches_role(project, each, "cancellation")),
                None,
            )
            if (
                clause
                and not is_passed_on(project, clause)
                and not _is_harmless(project, node, node.body)
            ):
                caught = (
                    f"`except {clause.type.text}`"
                    if clause.type and "\n" not in clause.type.text
                    else "this `except`"
                )
                ends_loop = ends_background_loop(project, node, clause.body.statements)
                yield Hit(
                    clause,
                    f"{caught} catches cancellation and does not raise it again",
                    severity="warning" if ends_loop else None,
                    subject=clause,
                )
        if isinstance(node, Try):
            yield from _leaves_finally(project, node)
        elif (
            isinstance(node, With)
            and _suppresses(project, node)
            and _awaits(project, node.body)
            and not _is_harmless(project, node, node.body)
        ):
            ends_loop = ends_background_loop(project, node, [])
            yield Hit(
                node,
                "`suppress` discards cancellation",
                severity="warning" if ends_loop else None,
                subject=node,
            )
    for retry in retries.retries(
        project,
        [
            node
            for node in nodes
            if isinstance(node.parent, Def) or (isinstance(node, Loop) and node.is_async)
        ],
    ):
        if (
            retry.policy
            and retry.cancellable
            and (
                retry.failures.negative
                or any(
                    name in project.catalog.role("cancellation") for name in retry.failures.errors
                )
            )
        ):
            yield Hit(
                retry.node,
                "this retry's predicate also matches cancellation, so a cancelled call is tried again",
                place=retry.place,
                subject=retry,
            )


def _awaits(project: Project, body: Suite) -> list[Node]:
    """The points in `body` from which a cancellation would get out of it."""

    def is_caught_inside(node: Node) -> bool:
        clauses = (
            each
            for each in handlers_around(node)
            if body.contains(each) and catches_role(project, each, "cancellation")
        )
        clause = next(clauses, None)
        return clause is not None and "raise" not in exits(clause.body.statements)

    return [node for node in body.walk() if suspends(node) and not is_caught_inside(node)]


def _suppresses(project: Project, node: With) -> bool:
    calls = [item.value for item in node.items if calls_role(project, item.value, "suppress")]
    listed = (
        name for call in calls for arg in call.args for name in error_types(project, arg.value)
    )  # type: ignore[union-attr]
    return any(name in project.catalog.role("cancellation") for name in listed)


def _is_harmless(project: Project, statement: Try | With, body: Suite) -> bool:
    return passes_on_later(statement) or all(
        is_reaping(project, each) for each in _awaits(project, body)
    )


def _leaves_finally(project: Project, node: Try) -> Iterator[Hit]:
    for jump in node.finalbody.walk():
        inner_loop = any(node.finalbody.contains(loop) for loop in loops_around(jump))
        if isinstance(jump, Jump) and (
            jump.kind == "return" or (jump.kind in ("break", "continue") and not inner_loop)
        ):
            waits = [each for part in (node.body, node.orelse) for each in _awaits(project, part)]
            if not all(is_reaping(project, each) for each in waits):
                yield Hit(jump, f"`{jump.kind}` in `finally` discards a cancellation", subject=jump)


RULE = Rule(
    code="DL401",
    name="swallowed-cancellation",
    severity="error",
    scope="any",
    summary="Cancellation is caught around an await, and not raised again.",
    why=(
        "The task carries on after its caller gave up, so timeouts do not fire, shutdown hangs"
        " and abandoned requests keep their resources."
    ),
    advice=("Clean up and then `raise`, or catch `Exception`, which leaves cancellation alone."),
    fix="Unsafe: raises the cancellation again.",
    bad="""\
async def refresh(cache):
    try:
        await cache.reload()
    except BaseException:
        cache.mark_stale()
""",
    good="""\
async def refresh(cache):
    try:
        await cache.reload()
    except Exception:
        cache.mark_stale()
""",
    suspects=suspects,
    find=find,
)
