"""DL109: a timeout that cannot work."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import elements, libraries
from deadline_lint.program.roles import calls_role, has_role
from deadline_lint.semantics.queues.hand_offs import handoffs
from deadline_lint.semantics.queues.pools import pool_makers
from deadline_lint.semantics.queues.waits import joining_block, waitings
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import assigned_to, following, origins
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Def,
    Node,
    Try,
    With,
    calls_in,
    dotted,
    receiver_of,
)

_ENDS_EARLY = frozenset({"shutdown", "terminate", "kill", "set"})


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    yield from _inside_joining_pool(project, nodes)
    for node in nodes:
        if (
            isinstance(node, Assign)
            and isinstance(target := node.targets[0], Attr)
            and target.attr == "timeout"
        ):
            clients = [
                each
                for each in libraries(project, target.value)
                if each.name in project.catalog.role("ignored-timeout")
            ]
            if clients and not clients[0].owner and not _is_read_back(target):
                yield Hit(node, "this library ignores a `timeout` set on its session")
        elif calls_role(project, node, "time-left", "raw-time-left") and _is_frozen(node):
            yield Hit(node, "time left is read once, when the function is defined, and never again")


def _is_read_back(target: Attr) -> bool:
    mentions = target.scope.module.mentions(target.attr)
    reads = (each for each in mentions if each.is_read and each.end != target.end)
    return any(
        (name := each.dotted_name()) and ".".join(name[0]).endswith(dotted(target))
        for each in reads
    )


def _is_frozen(call: Node) -> bool:
    """A nested function is defined anew for each call of the outer one, so it is not."""
    return call.scope.kind != "function" and any(
        isinstance(outer, Def) for outer in call.ancestors()
    )


def _inside_joining_pool(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    pools = {
        node: block
        for node in nodes
        if isinstance(node, Call)
        and (block := joining_block(project, node) or _shut_down_after(project, node))
    }
    for wait, maker in _timed_waits(project, nodes) if pools else ():
        block = pools.get(maker)
        if block is None or not block.body.contains(wait):
            continue
        if not any(e.name in _ENDS_EARLY and not _joins(project, e) for e in calls_in(block)):
            how = "`with`" if isinstance(block, With) else "`shutdown`"
            message = f"this timeout frees nothing: the executor's {how} waits for the work anyway"
            yield Hit(wait, message, [(block, "leaving this block waits for the work")])


def _timed_waits(project: Project, nodes: list[Node]) -> Iterator[tuple[Call, Call]]:
    """Each wait with a limit, and the call that made the pool whose work it waits for."""
    for wait in waitings(project, nodes):
        is_timed = wait.limit.kind != "unlimited" and wait.limit.seconds != 0
        if wait.subject and wait.spec.queued and is_timed:
            futures = [*libraries(project, wait.subject), *elements(project, wait.subject)]
            makers = (e for each in futures for e in getattr(each, "origins", ())[:1])
            yield from ((wait.node, each) for each in dict.fromkeys(makers))
    for call in (each for each in nodes if isinstance(each, Call)):
        if (scope := time_scope(project, call)) and (awaited := written(call, scope.spec.wraps)):
            for job in handoffs(project, [*origins(awaited, 2)]):
                yield from ((call, each) for each in pool_makers(project, job))


def _shut_down_after(project: Project, maker: Call) -> Try | None:
    """The `try` whose `finally` waits for all of the pool's work."""
    names = {dotted(each) for each in assigned_to(maker)}
    if not names or not has_role(project, maker, "joining-pool"):
        return None
    for block in (each for each in following(maker) if isinstance(each, Try)):
        closing = (each for each in block.finalbody.statements if isinstance(each, Call))
        if any(_joins(project, each) and dotted(receiver_of(each)) in names for each in closing):
            return block
    return None


def _joins(project: Project, call: Call) -> bool:
    """A `shutdown` that waits, and drops no job."""
    return call.name == "shutdown" and all(
        each.keyword in (None, "wait") and number(project, each.value) == 1 for each in call.args
    )


RULE = Rule(
    code="DL109",
    name="ineffective-timeout",
    severity="error",
    scope="any",
    summary="A timeout cannot work where it is written.",
    why=("The code reads as bounded, and waits as long as it would with no timeout at all."),
    advice=(
        "Use a long-lived executor, or `shutdown(wait=False)`; pass `timeout=` to each request;"
        " read time left inside the function."
    ),
    bad="""\
from concurrent.futures import ThreadPoolExecutor


def render(page):
    with ThreadPoolExecutor() as pool:
        return pool.submit(page.draw).result(timeout=3)
""",
    good="""\
from concurrent.futures import ThreadPoolExecutor

POOL = ThreadPoolExecutor()


def render(page):
    return POOL.submit(page.draw).result(timeout=3)
""",
    triggers=(
        Trigger(calls=("time-left", "raw-time-left")),
        Trigger(
            calls=("joining-pool",),
            beside=(
                ("with ", "finally"),
                ("timeout", "result(", "wait(", "wait_for(", "as_completed("),
            ),
        ),
        Trigger(construct="timeout attribute set"),
    ),
    sees_whole_function=True,
    find=find,
)
