"""DL107: a wait measured on a clock that can jump."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.constants import converted, strings
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, calls_with_role, says
from deadline_lint.semantics.call_kinds import is_pause
from deadline_lint.semantics.timed_operations import timings
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.syntax.flow import guards, loops_around, origins, reaching, suspends
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Expr,
    Loop,
    Name,
    Node,
    Op,
    calls_in,
    dotted,
    is_op,
    jumps,
    last_word,
    operands,
    receiver_of,
)

_SENT = "a deadline is sent as a timestamp, which another host's clock reads differently"
_COMPARISONS = ("<", "<=", ">", ">=")


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    sent = [value for node in nodes if (value := _header_value(project, node))]
    for node in nodes:
        if isinstance(node, Assign) and node.op == "=" and _is_instant(project, node.value):
            if use := _limited_wait(project, node, nodes):
                message = f"`{node.targets[0].text}` times a wait by the wall clock, which can jump"
                yield Hit(node, message, [(use, "the wait")], subject=node)
            elif any(_holds_unsubtracted(value, node) for value in sent):
                yield Hit(node, _SENT)
    for value in sent:
        if any(is_op(each, "+") and _is_instant(project, each) for each in value.walk()):
            yield Hit(
                next((each for each in value.ancestors() if isinstance(each, Assign)), value), _SENT
            )


def _is_instant(project: Project, node: Node | None) -> bool:
    """A reading of the wall clock, perhaps with a length of time added."""
    if node is None:
        return False
    if isinstance(node, Call) and node.name == "timestamp":
        return _is_instant(project, receiver_of(node))
    inner = [*operands(node, "+", "*"), *operands(node, "if")[::2], converted(node)]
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


def _limited_wait(project: Project, assignment: Assign, nodes: list[Node]) -> Node | None:
    """The test or the timeout that sets the stored instant against a later reading."""

    def measures(root: Node) -> bool:
        parts = [each for each in origins(root, 3) if not assignment.contains(each)]
        return any(_reads(each, assignment) for each in parts) and bool(
            calls_with_role(project, parts, "wall-clock")
        )

    for loop, test in _exit_tests(assignment, nodes):
        if any(is_op(each, *_COMPARISONS) and measures(each) for each in origins(test, 2)):
            # Work that goes on for a set time, such as a recording, waits for nothing.
            spelled = " ".join(map(last_word, origins(test, 3)))
            if says(project, spelled, "limit-word") or _waits(project, loop):
                return test
    if any(loop.target is None for loop in loops_around(assignment)):
        return None  # read anew each turn, it only paces the loop
    waits = (wait for wait in timings(project, nodes) if wait.limit.kind == "derived")
    return next((wait.node for wait in waits if measures(wait.value)), None)


def _waits(project: Project, loop: Loop) -> bool:
    return any(map(suspends, loop.walk())) or any(
        is_pause(project, each) or outbound(project, each) or any(timings(project, [each]))
        for each in calls_in(loop)
    )


def _exit_tests(assignment: Assign, nodes: list[Node]) -> Iterator[tuple[Loop, Expr]]:
    """The tests that end each later loop in which the variable keeps its value."""
    variable = dotted(assignment.targets[0])
    for loop in (node for node in nodes if isinstance(node, Loop) and node.start > assignment.end):
        stores = (node for node in loop.walk() if isinstance(node, Assign))
        if all(dotted(store.targets[0]) != variable for store in stores):
            yield from [] if loop.target else [(loop, loop.source)]
            for jump in jumps(loop.body.walk(), "break", "return", "raise"):
                yield from ((loop, test) for test, _ in guards(jump, loop.body))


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


def _holds_unsubtracted(value: Node, assignment: Assign) -> bool:
    parts = list(value.walk())
    return any(_reads(each, assignment) for each in parts) and not any(
        is_op(each, "-") for each in parts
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
    triggers=(
        Trigger(
            calls=("wall-clock",),
            beside=(("+", " - "), ("while ", "sleep", "eadline", "DEADLINE", "timeout", "TIMEOUT")),
        ),
    ),
    sees_whole_function=True,
    find=find,
)
