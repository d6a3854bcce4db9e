"""DL107: a wait measured on a clock that can jump."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.callees import functions
from deadline_lint.program.constants import converted, strings
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, says
from deadline_lint.semantics.call_kinds import is_pause
from deadline_lint.semantics.timed_operations import timings
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.flow import (
    exclusive,
    guards,
    loops_around,
    origins,
    reaching,
    results,
    suspends,
)
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Expr,
    Loop,
    Name,
    Node,
    Op,
    Param,
    calls_in,
    dotted,
    is_on_self,
    is_op,
    jumps,
    last_word,
    operands,
    receiver_of,
)

_SENT = "a deadline is sent as a timestamp, which another host's clock reads differently"
_COMPARISONS = ("<", "<=", ">", ">=")


class _Instant(NamedTuple):
    """A reading of the clock, with the assignment or the parameter that keeps it."""

    place: Node
    is_read_by: Callable[[Node], bool]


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


@remembered(False)
def _is_instant(project: Project, node: Node | None) -> bool:
    """A reading of the wall clock, perhaps by a helper, or with a length of time added."""
    if node is None or calls_role(project, node, "wall-clock"):
        return node is not None
    inner = [*operands(node, "+", "*"), *operands(node, "if")[::2], converted(node)]
    if isinstance(node, Name) and is_op(node.parent, "+"):
        # A variable that is read anew on each turn is not itself the limit.
        is_renewed = len(node.scope.bindings(node.id)) > 1
        inner += (each.value for each in reaching(node) if is_renewed and each.kind == "assign")
    elif isinstance(node, Call) and not node.args and _is_named_as_a_clock(project, node):
        helpers = (each.scope for each in functions(project, node.func))
        inner += [each for helper in helpers for each in results(helper)]
        inner += [receiver_of(node)] if node.name == "timestamp" else []
    return any(_is_instant(project, each) for each in inner)


def _is_named_as_a_clock(project: Project, call: Call) -> bool:
    return call.name in project.catalog.words("wall-clock", "clock-name")


def _reads(node: Node, assignment: Assign) -> bool:
    if isinstance(node, Name):
        # Another branch of the same loop reads it on a later turn.
        is_later = any(each.contains(node) for each in loops_around(assignment))
        found = node.scope.bindings(node.id) if is_later and exclusive(assignment, node) else []
        return any(binding.node in assignment.targets for binding in (*found, *reaching(node)))
    return (
        isinstance(node, Attr)
        and dotted(node) == dotted(assignment.targets[0])
        and (node.start > assignment.end or node.scope is not assignment.scope)
    )


def _limited_wait(project: Project, assignment: Assign, nodes: list[Node]) -> Node | None:
    """The test or the timeout that sets the stored instant against a later reading."""
    stored = _Instant(assignment, partial(_reads, assignment=assignment))
    tests = _exit_tests(assignment, dotted(assignment.targets[0]), nodes)
    if test := _limiting(project, stored, tests) or _in_helper(project, stored, nodes):
        return test
    if any(loop.target is None for loop in loops_around(assignment)):
        return None  # read anew each turn, it only paces the loop
    waits = (wait for wait in timings(project, nodes) if wait.limit.kind == "derived")
    return next((wait.node for wait in waits if _measures(project, stored, wait.value)), None)


def _measures(project: Project, instant: _Instant, root: Node) -> bool:
    parts = [each for each in origins(root, 3) if not instant.place.contains(each)]
    return any(map(instant.is_read_by, parts)) and any(
        isinstance(each, Call) and _is_instant(project, each) for each in parts
    )


def _limiting(
    project: Project, instant: _Instant, tests: Iterable[tuple[Loop, Expr]]
) -> Expr | None:
    for loop, test in tests:
        parts = [part for root in (test, *_asked(project, test)) for part in origins(root, 2)]
        if any(is_op(each, *_COMPARISONS) and _measures(project, instant, each) for each in parts):
            # Work that goes on for a set time, such as a recording, waits for nothing.
            spelled = " ".join(map(last_word, origins(test, 3)))
            if says(project, spelled, "limit-word") or _waits(project, loop):
                return test
    return None


def _asked(project: Project, test: Expr) -> list[Expr]:
    """What a closure or a method returns, as in `while not self.is_late()`."""
    bare = (each.func for each in calls_in(test) if not each.args)
    own = (each for each in bare if isinstance(each, Name) or is_on_self(each))
    return [value for func in own for e in functions(project, func) for value in results(e.scope)]


def _in_helper(project: Project, stored: _Instant, nodes: list[Node]) -> Node | None:
    """A call that hands the instant to a function which waits, or which ends the caller's wait."""
    given = (each for each in nodes if isinstance(each, Arg) and stored.is_read_by(each.value))
    for arg, call in ((each, each.parent) for each in given if isinstance(each.parent, Call)):
        loops = [each for each in loops_around(call) if each.start > stored.place.end][:1]
        for callee in functions(project, call.func):
            inner, params = callee.scope.nodes, callee.scope.params
            for param in (e for e in params if passed_for(call, e, callee.bound) is arg.value):
                raising = (test for jump in jumps(inner, "raise") for test, _ in guards(jump))
                tests = [*_exit_tests(param, param.name, inner), *product(loops, raising)]
                if _limiting(project, _Instant(param, partial(_is_parameter, param)), tests):
                    return call
    return None


def _is_parameter(param: Param, node: Node) -> bool:
    return own_parameter(node) is param


def _waits(project: Project, loop: Loop) -> bool:
    return any(map(suspends, loop.walk())) or any(
        is_pause(project, each)
        or each.keyword("timeout")
        or outbound(project, each)
        or any(timings(project, [each]))
        for each in calls_in(loop)
    )


def _exit_tests(place: Node, variable: str, nodes: list[Node]) -> Iterator[tuple[Loop, Expr]]:
    """The tests that end each later loop, unless the variable only paces that loop."""
    for loop in loops_around(place)[:1]:
        # It is started late, as in `if since is None: since = time()`.
        unset = (operands(test, "is", "not") for test, holds in guards(place, loop.body) if holds)
        if any(dotted(each) == variable for parts in unset for each in parts[:1]):
            for jump in jumps(loop.body.walk(), "raise"):
                yield from ((loop, test) for test, _ in guards(jump, loop.body))
    for loop in (node for node in nodes if isinstance(node, Loop) and node.start > place.end):
        stores = [
            e for e in loop.walk() if isinstance(e, Assign) and dotted(e.targets[0]) == variable
        ]
        yield from [] if loop.target or stores else [(loop, loop.source)]
        for jump in jumps(loop.body.walk(), "break", "return", "raise"):
            # One that is set again on progress limits the wait for more.
            if not stores or (
                jump.kind == "raise" and all(_is_apart(e, jump, loop) for e in stores)
            ):
                yield from ((loop, test) for test, _ in guards(jump, loop.body))


def _is_apart(store: Assign, jump: Node, loop: Loop) -> bool:
    """Whether the store is conditional, and on nothing that the jump depends on too."""
    conditions = {*guards(store, loop.body)}
    shared = {each for each in conditions & {*guards(jump, loop.body)} if each[1]}
    return any(holds for _, holds in conditions) and not shared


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
            calls=("wall-clock", "clock-name"),
            beside=(
                ("+", " - ", "imeout", "eadline"),
                ("while ", "sleep", "eadline", "DEADLINE", "timeout", "TIMEOUT"),
            ),
        ),
    ),
    sees_whole_function=True,
    find=find,
)
