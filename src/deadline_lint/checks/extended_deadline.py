"""DL104: time left that is made longer."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, says
from deadline_lint.semantics.timed_operations import timings
from deadline_lint.syntax.nodes import Call, Name, Node, last_word, receiver_of

_WAITS = ("timeout", "wait_for", "wait(", "fail_after", "move_on", "within(")
_LENGTHENS = ("+", "*", "max(", " or ", "if ")


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for wait in timings(project, nodes):
        if wait.limit.extended and not _is_pause(project, wait.node):
            origin = wait.limit.origin
            evidence = (
                [(origin, "time left is read here")]
                if origin and origin.line != wait.node.line
                else []
            )
            yield Hit(
                wait.node,
                f"the time left is {wait.limit.extended}, so this can run past the deadline",
                evidence,
                subject=wait,
            )


def _is_pause(project: Project, call: Call) -> bool:
    """`stopping.wait(seconds)` is a worker's sleep, which a shutdown cuts short."""
    event = receiver_of(call)
    bindings = call.scope.bindings(event.id) if isinstance(event, Name) else ()
    # A local variable goes by what it was given.
    sources = [each.value for each in bindings if each.kind == "assign"] or [event]
    is_named = any(says(project, last_word(each), "stop-word") for each in sources)
    return is_named and calls_role(project, call, "pausing-wait")


RULE = Rule(
    code="DL104",
    name="extended-deadline",
    severity="error",
    scope="any",
    summary="Time left is padded, floored or replaced.",
    why=(
        "The wait goes on after the caller has given up, and the deadline grows at every hop"
        " that does the same."
    ),
    advice="Use `min(left, cap)`, and fail at once when nothing is left.",
    fix="Unsafe: removes the padding, floor or fallback.",
    bad="""\
import deadlines
import requests


def stock():
    return requests.get("https://stock.internal/", timeout=max(3, deadlines.remaining(cap=5)))
""",
    good="""\
import deadlines
import requests


def stock():
    return requests.get("https://stock.internal/", timeout=deadlines.remaining(cap=5))
""",
    triggers=(
        Trigger(calls=("time-left", "raw-time-left"), beside=(_WAITS,)),
        Trigger(
            calls=("monotonic-clock", "wall-clock"),
            beside=(_WAITS, (" - ", ")-", "-="), _LENGTHENS),
        ),
        Trigger(construct="call about time left", beside=(("timeout",),)),
    ),
    sees_whole_function=True,
    find=find,
)
