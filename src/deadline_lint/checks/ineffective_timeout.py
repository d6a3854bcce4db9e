"""DL109: a timeout that cannot work."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import elements, libraries
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.queues.waits import joining_block, waitings
from deadline_lint.semantics.wording import Evidence
from deadline_lint.syntax.nodes import Assign, Attr, Call, Def, Node, dotted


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
    blocks = [
        block
        for node in nodes
        if isinstance(node, Call) and (block := joining_block(project, node))
    ]
    for wait in waitings(project, nodes) if blocks else ():
        if (
            wait.subject is None
            or wait.limit.kind == "unlimited"
            or not wait.spec.queued
            or wait.limit.seconds == 0
        ):
            continue
        futures = [*libraries(project, wait.subject), *elements(project, wait.subject)]
        pools = {
            joining_block(project, origin)
            for each in futures
            for origin in getattr(each, "origins", ())[:1]
        }
        for block in blocks:
            stops_early = any(
                isinstance(each, Call) and each.name in ("shutdown", "terminate", "kill", "set")
                for each in block.walk()
            )
            if block in pools and block.contains(wait.node) and not stops_early:
                evidence: list[Evidence] = [(block, "leaving this block waits for the work")]
                yield Hit(
                    wait.node,
                    "this timeout frees nothing: the executor's `with` waits for the work anyway",
                    evidence,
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
            beside=(("with ",), ("timeout", "result(", "wait(", "as_completed(")),
        ),
        Trigger(construct="timeout attribute set"),
    ),
    find=find,
)
