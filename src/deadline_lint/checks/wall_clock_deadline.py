"""DL107: a wait measured on a clock that can jump."""

import re
from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule
from deadline_lint.facts.flow import (
    guards,
    origins,
    reaching,
)
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import (
    Assign,
    Attr,
    Call,
    Jump,
    Loop,
    Name,
    Node,
    Op,
    dotted,
    is_op,
    operands,
)
from deadline_lint.model.constants import converted, strings
from deadline_lint.model.suspects import called, function_code
from deadline_lint.model.timed import timings
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import (
    calls_role,
)

_SENT = "a deadline is sent as a timestamp, which another host's clock reads differently"
_COMPARISONS = ("<", "<=", ">", ">=")
_WAITS = re.compile(r"while |sleep|(?i:deadline)|timeout")


def suspects(project: Project, module: Module) -> Iterator[int]:
    if "while" in module.text or "sleep" in module.text or "eadline" in module.text:
        for offset in called(project, module, project.catalog.words("wall-clock")):
            code = function_code(module, offset)
            if _WAITS.search(code) and (" + " in code or " - " in code or "+" in code):
                yield offset


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        if (
            isinstance(node, Assign)
            and node.value
            and node.op == "="
            and _is_instant(project, node.value)
        ):
            if use := _limits_a_wait(project, node, nodes):
                yield Hit(
                    node,
                    f"`{node.targets[0].text}` times a wait by the wall clock, which can jump",
                    [(use, "the wait")],
                    subject=use,
                )
            elif any(_is_deadline_header(project, each, nodes, node) for each in nodes):
                yield Hit(
                    node,
                    _SENT,
                )
        elif (value := _header_value(project, node)) and any(
            _is_instant(project, each) and is_op(each, "+") for each in value.walk()
        ):
            statement = next(
                (outer for outer in node.ancestors() if isinstance(outer, Assign)), node
            )
            yield Hit(
                statement,
                _SENT,
            )


def _is_instant(project: Project, node: Node) -> bool:
    """A reading of the wall clock, perhaps with a length of time added."""
    if isinstance(node, Call) and node.name == "timestamp":
        return _is_instant(project, getattr(node.func, "value", node.func))
    inner = (
        operands(node, "+", "*")
        or operands(node, "if")[::2]
        or [each for each in [converted(node)] if each]
    )
    return calls_role(project, node, "wall-clock") or any(
        _is_instant(project, each) for each in inner
    )


def _reads(node: Node, assignment: Assign) -> bool:
    if isinstance(node, Name):
        return any(binding.node in assignment.targets for binding in reaching(node))
    return (
        isinstance(node, Attr)
        and dotted(node) == dotted(assignment.targets[0])
        and node.start > assignment.end
    )


def _limits_a_wait(project: Project, assignment: Assign, nodes: list[Node]) -> Node | None:
    """The test or the timeout that sets the stored instant against a later reading."""

    def measures(root: Node) -> bool:
        parts = [each for each in origins(root, 3) if not assignment.contains(each)]
        return any(_reads(each, assignment) for each in parts) and any(
            calls_role(project, each, "wall-clock") for each in parts
        )

    for loop in (node for node in nodes if isinstance(node, Loop) and node.start > assignment.end):
        leaving = [
            node
            for node in loop.body.walk()
            if isinstance(node, Jump) and node.kind in ("break", "return", "raise")
        ]
        tests = [loop.source] * (loop.target is None) + [
            test for jump in leaving for test, _ in guards(jump, loop.body)
        ]
        renewed = any(
            isinstance(node, Assign) and dotted(node.targets[0]) == dotted(assignment.targets[0])
            for node in loop.walk()
        )
        for test in () if renewed else tests:
            if any(is_op(each, *_COMPARISONS) and measures(each) for each in origins(test, 2)):
                return test
    return next(
        (
            wait.node
            for wait in timings(project, nodes)
            if wait.limit.kind == "derived" and measures(wait.value)
        ),
        None,
    )


def _header_value(project: Project, node: Node) -> Node | None:
    """The value stored under a key such as `X-Request-Deadline`."""
    key, value = operands(node, "pair") or (None, None)
    if isinstance(node, Assign) and (index := operands(node.targets[0], "[]")):
        key, value = index[1], node.value
    is_header = (
        key is not None
        and not isinstance(key, Op)
        and any("-" in text and "deadline" in text.lower() for text in strings(project, key))
    )
    return value if is_header else None


def _is_deadline_header(
    project: Project, node: Node, nodes: list[Node], assignment: Assign
) -> bool:
    value = _header_value(project, node)
    return (
        value is not None
        and not any(is_op(each, "-") for each in value.walk())
        and any(_reads(each, assignment) for each in value.walk())
    )


RULE = Rule(
    code="DL107",
    name="wall-clock-deadline",
    severity="warning",
    scope="live",
    summary=("A wait's limit is measured on the wall clock, or a deadline is sent as a timestamp."),
    why=(
        "The wall clock is stepped by time synchronisation and differs between hosts, so the"
        " wait can end at once or run far too long."
    ),
    advice=("Measure with `time.monotonic()`, and send time left rather than a point in time."),
    fix=("Unsafe, and only where the value never leaves the function: uses the monotonic clock."),
    bad="""\
import time


def wait_for(job, timeout):
    deadline = time.time() + timeout
    while not job.done() and time.time() < deadline:
        time.sleep(0.1)
""",
    good="""\
import time


def wait_for(job, timeout):
    deadline = time.monotonic() + timeout
    while not job.done() and time.monotonic() < deadline:
        time.sleep(0.1)
""",
    suspects=suspects,
    find=find,
)
