"""DL103: one total timeout, spent more than once."""

import re
from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.timed_operations import Timing, timings
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.syntax.flow import (
    exclusive,
    exits,
    goes_round,
    handlers_around,
    loops_around,
    passed_to,
    reaching,
)
from deadline_lint.syntax.nodes import (
    Call,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    Param,
    is_op,
    last_word,
    words,
)
from deadline_lint.syntax.scopes import function_of

# A parameter is a total by its name. `read_timeout`, `interval` and the like are not.
_TOTAL = re.compile(
    r"(?:total_|overall_|max_)?(?:timeout|wait|budget|time_limit)(?:_(?:s|sec|secs|seconds|ms))?"
)


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    earlier: dict[Node, list[Timing]] = {}
    for wait in timings(project, nodes):
        total = _total(project, wait)
        if total is None or any(is_op(node, "yield") for node in nodes):
            continue
        name = f"`{wait.value.text}`"
        others = [
            each for each in earlier.setdefault(total, []) if _runs_before(each.node, wait.node)
        ]
        earlier[total].append(wait)
        if any(_encloses(each, wait.node) for each in earlier[total][:-1]):
            continue
        if others:
            yield Hit(
                wait.node,
                f"{name} is given in full again, after an earlier wait may have spent it",
                [(others[0].node, "the earlier wait")],
                subject=wait,
            )
        elif loop := _repeating(project, wait, total):
            yield Hit(
                wait.node,
                f"{name} is given in full to each turn of a loop",
                [(loop, "the loop")],
                subject=wait,
            )


def _total(project: Project, wait: Timing) -> Node | None:
    """The parameter, or the one reading of time left, that the wait gets whole."""
    bindings = reaching(wait.value) if isinstance(wait.value, Name) else []
    if not bindings or any(each.kind == "update" for each in bindings):
        return None
    if wait.limit.kind == "derived":
        is_one_local = len(bindings) == 1 and bindings[0].node.scope is wait.node.scope
        return bindings[0].node if is_one_local else None
    param = wait.limit.param
    if param is None or function_of(param) is not wait.node.scope or wait.limit.scaled:
        return None
    if last_word(wait.value) != param.name or not _TOTAL.fullmatch(param.name):
        return None
    return None if _caps_each_call(project, wait, param) else param


def _caps_each_call(project: Project, wait: Timing, param: Param) -> bool:
    """A client's `timeout` is for one call, and so is an option that is only handed on to it."""
    if param.name.startswith(("total", "overall", "budget", "time_limit")):
        return False
    retried = [retry_at(project, loop) for loop in loops_around(wait.node)]
    if call := outbound(project, wait.node):
        return not all(retried) or call.inner is not None or param.default is not None
    return any(retried) and param.default is not None


def _runs_before(first: Node, second: Node) -> bool:
    together = passed_to(first) is not None and passed_to(first) is passed_to(second)
    return (
        first.end <= second.start
        and not exclusive(first, second)
        and not together
        and not _is_returned(first, second)
    )


def _is_returned(first: Node, second: Node) -> bool:
    """Whether `second` is only reached when `first` fails, or not at all."""
    jump = next((outer for outer in first.ancestors() if isinstance(outer, Jump)), None)
    return jump is not None and not jump.contains(second) and not any(handlers_around(first))


def _encloses(outer: Timing, inner: Node) -> bool:
    """Inside a scope that has the whole total, nothing can outlast it."""
    block = outer.node.parent.parent if isinstance(outer.node.parent, Item) else None
    return (block if block and not outer.outbound else outer.node).contains(inner)


def _repeating(project: Project, wait: Timing, total: Node) -> Loop | None:
    for loop in loops_around(wait.node) if not wait.deferred else ():
        # To wait again and again for one and the same thing is to pause between looks.
        counts = isinstance(loop.source, Call) and loop.source.name == "range"
        is_same = not loop.target or (counts and words(loop.target).isdisjoint(words(wait.node)))
        serves = is_same and not wait.outbound and not retry_at(project, loop)
        if not serves and not loop.contains(total) and goes_round(exits(loop.body.statements)):
            return loop
    return None


RULE = Rule(
    code="DL103",
    name="reused-timeout",
    severity="warning",
    scope="live",
    summary=("One total timeout is given in full to sequential waits, or to each turn of a loop."),
    why="The caller asked for an answer within one timeout, and can be kept for several.",
    advice="Turn the timeout into a deadline once, and give each wait what is left of it.",
    fix="Unsafe: each wait gets what is left of the total.",
    bad="""\
import requests


def quote(timeout):
    item = requests.get("https://stock.internal/", timeout=timeout)
    return item, requests.get("https://price.internal/", timeout=timeout)
""",
    good="""\
import deadlines
import requests


def quote(timeout):
    with deadlines.within(timeout):
        item = requests.get("https://stock.internal/", timeout=deadlines.remaining())
        return item, requests.get("https://price.internal/", timeout=deadlines.remaining())
""",
    triggers=(Trigger(construct="timeout passed again"),),
    sees_whole_function=True,
    find=find,
)
