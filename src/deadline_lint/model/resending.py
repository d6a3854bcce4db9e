"""Whether a retry can start again after an effect has taken place."""

import re

from deadline_lint.facts.flow import exits, following, handlers_around, loops_around, origins
from deadline_lint.facts.nodes import Call, Const, Handler, Jump, Loop, Node, Try, last_word
from deadline_lint.model.effects import Effect
from deadline_lint.model.errors import (
    EVERYTHING,
    EXCEPTION,
    UNKNOWN_ERROR,
    covers,
    error_types,
    is_own_error,
    raised_types,
    short,
)
from deadline_lint.model.retry import Retry
from deadline_lint.project.callees import functions
from deadline_lint.project.project import Project

# Refusals: the server says that it did nothing.
_REFUSED = frozenset({401, 403, 409, 423, 425, 429})
_REFUSAL = re.compile(
    r"rate_?limit|too_?many|throttl|unauthori|token_?expired|expired_?token|authenticat",
    re.IGNORECASE,
)
_TRANSIENT = re.compile(
    r"timeout|connection|5\d\d|unavailable|server_?error|transient|retryable|retriable",
    re.IGNORECASE,
)
_DATABASE = re.compile(
    r"OperationalError|Deadlock|Serialization|IntegrityError|DBAPIError|StaleData"
)


def only_rejections(project: Project, retry: Retry) -> bool:
    """Whether every failure that is retried proves that the attempt had no effect."""
    failures = retry.failures
    if any(status not in _REFUSED for status in failures.statuses):
        return False
    doubtful = [
        name
        for name in failures.errors
        if name not in project.catalog.role("unsent-error") and not _REFUSAL.search(short(name))
    ]
    return not doubtful or (
        bool(failures.filters) and all(_picks_refusals(project, each) for each in failures.filters)
    )


def _picks_refusals(project: Project, test: Node) -> bool:
    parts = list(origins(test, 2))
    helpers = [each.scope for node in parts for each in functions(project, node)]
    text = " ".join(
        last_word(node) or (f"{node.value}" if isinstance(node, Const) else "") for node in parts
    )
    if not _REFUSAL.search(text):
        text += " ".join(
            last_word(node)
            or (f"{node.value}" if isinstance(node, Const) and " " not in f"{node.value}" else "")
            for helper in helpers
            for node in helper.nodes
        )
        text = re.sub(r"(?i)\w*retr(?:y|i)able\w*", "", text)
    return bool(
        _REFUSAL.search(text) or re.search(r"\b(?:429|401|423)\b|_(?:429|401|423)_", text)
    ) and not _TRANSIENT.search(text)


def can_resend(project: Project, retry: Retry, effect: Effect) -> bool:
    """Whether a failure at or after the effect is one that the retry acts on."""
    errors = [
        name for name in retry.failures.errors if name not in project.catalog.role("unsent-error")
    ]
    if retry.failures.statuses:
        return True
    if (
        effect.call is None
        and effect.what.endswith("insert")
        and all(_DATABASE.search(name) for name in errors)
    ):
        return False  # the transaction was rolled back
    steps = [*(call for call, _ in effect.chain), effect.node]
    if (
        isinstance(retry.node, Loop)
        and retry.kind == "loop"
        and not _is_attempted(retry.node, steps[0])
    ):
        return False
    if errors and all(is_own_error(project, name) for name in errors):
        return any(_is_raised_after(project, step, errors) for step in steps)
    if retry.kind == "recursion":
        return True
    if _fails_later(steps[0], retry):
        return True
    for step in reversed(steps):
        for clause in handlers_around(step):
            if (
                retry.node.contains(clause)
                and retry.kind == "loop"
                or (retry.kind == "request" and clause.contains(retry.node))
            ):
                return True
            caught = error_types(project, clause.type)
            if _raises_one_of(project, clause, errors):
                return True
            if {EXCEPTION, EVERYTHING} & {*caught} or all(
                covers(project, caught, name) for name in errors
            ):
                return False
    return True


def _is_attempted(loop: Loop, call: Call) -> bool:
    """A call that only runs once the attempt has succeeded is not repeated."""
    if call.scope is not loop.scope or any(loop.contains(each) for each in handlers_around(call)):
        return True
    rest = list(following(call, loop.body))
    return bool(exits(rest) & {"next", "continue"}) or any(isinstance(each, Try) for each in rest)


def _is_raised_after(project: Project, step: Call, errors: list[str]) -> bool:
    """One of the project's own errors comes only from a `raise`, which has to follow the effect."""
    later = [*handlers_around(step), *following(step), *loops_around(step)]
    nodes = [node for each in later for node in each.walk()]
    called = [
        each.scope
        for node in nodes
        if isinstance(node, Call) and node is not step
        for each in functions(project, node.func)
    ]
    raises = (
        node
        for node in (*nodes, *(each for function in called for each in function.nodes))
        if isinstance(node, Jump) and node.kind == "raise"
    )
    return any(
        jump.value and not {*raised_types(project, jump.value)}.isdisjoint(errors)
        for jump in raises
    )


def _fails_later(call: Call, retry: Retry) -> bool:
    """Whether the retried function raises by itself after the effect."""
    raises = (
        node
        for statement in following(call)
        for node in statement.walk()
        if isinstance(node, Jump) and node.kind == "raise"
    )
    return retry.kind != "loop" and any(
        not any(handlers_around(each))
        and not any(isinstance(outer, Handler) for outer in each.ancestors())
        for each in raises
    )


def _raises_one_of(project: Project, clause: Handler, errors: list[str]) -> bool:
    for jump in (node for node in clause.walk() if isinstance(node, Jump) and node.kind == "raise"):
        if jump.value is None or last_word(jump.value) == last_word(clause.name) != "":
            return True
        if not {
            *raised_types(project, jump.value),
            EXCEPTION,
            EVERYTHING,
            UNKNOWN_ERROR,
        }.isdisjoint(errors):
            return True
    return False
