"""DL401: cancellation that is caught and not passed on."""

from collections.abc import Iterator

from deadline_lint.checks.rule import RETRIES, Hit, Rule, Trigger
from deadline_lint.program.constants import is_false
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_with_role
from deadline_lint.semantics.cancellation.harmless_catches import (
    ends_background_loop,
    is_passed_on,
    is_reaping,
    is_shielded,
    passes_on_later,
)
from deadline_lint.semantics.caught_errors import catches_role, suppressed_by
from deadline_lint.semantics.retries import finding as retries
from deadline_lint.syntax.flow import exits, handlers_around, loops_around, suspends
from deadline_lint.syntax.nodes import Def, Jump, Loop, Node, Suite, Try, With, is_op, operands

_ASYNC = (("async ",),)


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        if isinstance(node, Try):
            yield from _caught(project, node)
            yield from _leaves_finally(project, node)
        elif isinstance(node, With):
            yield from _suppressed(project, node)
        if isinstance(node.parent, Def) or (isinstance(node, Loop) and node.is_async):
            yield from _retried(project, node)


def _caught(project: Project, node: Try) -> Iterator[Hit]:
    if not _awaits(project, node.body):
        return
    clause = next(
        (each for each in node.handlers if catches_role(project, each, "cancellation")), None
    )
    if clause and not is_passed_on(project, clause) and not _is_harmless(project, node):
        is_short = clause.type and "\n" not in clause.type.text
        caught = f"`except {clause.type.text}`" if clause.type and is_short else "this `except`"
        message = f"{caught} catches cancellation and does not raise it again"
        handling = clause.body.statements
        is_mild = ends_background_loop(project, node, handling) or is_shielded(project, node.body)
        yield Hit(clause, message, severity="warning" if is_mild else None, subject=clause)


def _suppressed(project: Project, node: With) -> Iterator[Hit]:
    if _has_cancellation(project, suppressed_by(project, node)) and not _is_harmless(project, node):
        is_mild = ends_background_loop(project, node, []) or is_shielded(project, node.body)
        message = "`suppress` discards cancellation"
        yield Hit(node, message, severity="warning" if is_mild else None, subject=node)


def _retried(project: Project, node: Node) -> Iterator[Hit]:
    retry = retries.retry_at(project, node)
    if (
        retry
        and retry.policy
        and retry.cancellable
        and (retry.failures.negative or _has_cancellation(project, retry.failures.errors))
    ):
        message = "this retry also matches cancellation, so a cancelled call is tried again"
        yield Hit(retry.node, message, place=retry.place, subject=retry)


def _awaits(project: Project, body: Suite) -> list[Node]:
    """The points in `body` from which a cancellation would get out of it."""

    def is_caught_inside(node: Node) -> bool:
        inside = filter(body.contains, handlers_around(node))
        clause = next((e for e in inside if catches_role(project, e, "cancellation")), None)
        return clause is not None and "raise" not in exits(clause.body.statements)

    # The `yield` of a context manager stands for the whole block that it manages.
    manages = "asynccontextmanager" in body.scope.decorator_words
    points = (node for node in body.walk() if suspends(node) or (manages and is_op(node, "yield")))
    return [node for node in points if not is_caught_inside(node)]


def _has_cancellation(project: Project, errors: list[str]) -> bool:
    return any(name in project.catalog.role("cancellation") for name in errors)


def _is_harmless(project: Project, statement: Try | With) -> bool:
    waits = _awaits(project, statement.body)
    # Beside reaping, a `sleep(0)` only lets the task see its cancellation.
    waits = [each for each in waits if not _only_yields(project, each)] or waits
    return all(is_reaping(project, each) for each in waits) or passes_on_later(project, statement)


def _only_yields(project: Project, wait: Node) -> bool:
    sleeps = calls_with_role(project, operands(wait, "await"), "sleep")
    return any(is_false(project, arg.value) for each in sleeps for arg in each.args[:1])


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
    triggers=(
        Trigger(catches="cancellation", whatever_follows=True, beside=_ASYNC),
        Trigger(construct="bare except", beside=_ASYNC),
        Trigger(construct="jump in finally", beside=_ASYNC),
        RETRIES,
    ),
    find=find,
)
