"""Reads a retry library's stop conditions, and the failures that it is told to retry."""

import math

from deadline_lint.program.callees import functions
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions, evaluate
from deadline_lint.program.roles import calls_role, has_role, says
from deadline_lint.program.values import Function
from deadline_lint.semantics.caught_errors import EXCEPTION, UNKNOWN_ERROR, error_types
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.timeouts.deadline_contexts import minds_time
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import results
from deadline_lint.syntax.nodes import Call, Const, Expr, Node, dotted, is_op, last_word, operands
from deadline_lint.syntax.scopes import Scope


def read_stop(project: Project, retry: Retry, stop: Expr) -> None:
    for part, _ in _parts(project, stop):
        limit = number(project, _first_argument(part))
        if calls_role(project, part, "stop-attempts"):
            retry.bounded = True
            retry.attempts = int(limit) if limit and limit < math.inf else None
        elif calls_role(project, part, "stop-time"):
            retry.timed, retry.time_limit = True, limit
        elif _is_blind_to_time(project, part):
            retry.bounded = True
        elif not has_role(project, part, "stop-never"):
            retry.timed = True  # the deadline's own stop, or one that cannot be read


def _is_blind_to_time(project: Project, stop: Expr) -> bool:
    """A stop that can be read, and asks neither a clock nor the deadline, nor another stop."""
    if calls_role(project, stop, "stop-event"):
        return True
    found = [each.scope for each in functions(project, stop)]
    nodes = [node for each in found for node in each.nodes]
    given = {param.name for each in found for param in each.params} - {"self"}
    return bool(found) and not any(
        minds_time(project, node)
        or says(project, last_word(node), "time-check-word")
        or says(project, last_word(node), "elapsed-word")
        or (isinstance(node, Call) and any(dotted(each) in given for each in node.positional))
        for node in nodes
    )


def can_end_it(project: Project, predicate: Node) -> bool:
    """A predicate that is meant to pick errors may also count the attempts, or watch the time."""
    named = [predicate, *getattr(predicate, "positional", ())]
    nodes = (e for each in named for own in functions(project, each) for e in own.scope.nodes)
    return any(
        is_op(e.parent, "<", "<=", ">", ">=")
        and (
            says(project, last_word(e), "count-word")
            or calls_role(project, e, "wall-clock", "monotonic-clock")
        )
        for e in nodes
    )


def read_condition(project: Project, failures: Failures, condition: Expr) -> None:
    for part, is_narrowed in _parts(project, condition):
        first = _first_argument(part)
        tested = first if first and calls_role(project, part, "retry-predicate") else part
        predicates = [
            value.scope for value in evaluate(project, tested) if isinstance(value, Function)
        ]
        if calls_role(project, part, "retry-types"):
            failures.errors += error_types(project, first) if first else [EXCEPTION]
        elif calls_role(project, part, "retry-unless"):
            failures.filters.append(part)
            if not is_narrowed:
                excluded = error_types(project, first) if first else []
                failures.errors.append(EXCEPTION)
                failures.negative |= not any(
                    name in project.catalog.role("cancellation") for name in excluded
                )
        elif predicates and (classes := _only_tests_the_class(predicates[0])):
            failures.errors += error_types(project, classes)
        elif predicates:
            failures.errors.append(EXCEPTION)
            failures.negative |= not is_narrowed and _only_excludes(project, predicates[0])
            if not all(
                isinstance(each, Const) and each.value is True for each in results(predicates[0])
            ):
                failures.filters.append(part)
                failures.selectors += [] if failures.negative else [part]
        else:
            failures.errors += (
                [UNKNOWN_ERROR] if isinstance(part, Call) else error_types(project, part)
            )


def _only_tests_the_class(predicate: Scope) -> Expr | None:
    """The classes of a predicate that is no more than `isinstance(error, classes)`."""
    answers = results(predicate)
    test = answers[0] if len(answers) == 1 and len(predicate.calls) == 1 else None
    if isinstance(test, Call) and test.name == "isinstance" and len(test.positional) == 2:
        return test.positional[1] if own_parameter(test.positional[0]) else None
    return None


def _only_excludes(project: Project, predicate: Scope) -> bool:
    """As in `not isinstance(error, Fatal)`, which is true of a cancellation too."""
    answers = results(predicate)
    denied = operands(answers[0], "not") if len(answers) == 1 else []
    mentioned = {last_word(node) for node in predicate.nodes}
    is_denial = any(isinstance(each, Call) and each.name == "isinstance" for each in denied)
    return is_denial and not mentioned & project.catalog.words("cancellation")


def _first_argument(node: Node) -> Expr | None:
    return node.args[0].value if isinstance(node, Call) and node.args else None


@remembered()
def _parts(project: Project, node: Expr) -> list[tuple[Expr, bool]]:
    """The simple conditions that `node` combines, and whether another must hold beside each."""
    inner = operands(node, "|", "&") or operands(node, "if")[::2]
    narrows = is_op(node, "&")
    if isinstance(node, Call) and has_role(project, node.func, "retry-any"):
        inner, narrows = node.positional, node.name.endswith("all")
    elif not inner:
        values = (binding.value for binding in definitions(project, node))
        inner = [
            each for each in values if each and (isinstance(each, Call) or is_op(each, "|", "&"))
        ]
    found = [
        (part, narrows or narrowed) for each in inner for part, narrowed in _parts(project, each)
    ]
    return found or [(node, False)]
