"""DL303: waiting with no limit for queued work, a connection, a lock or a child process."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.checks.rule import QUEUEING, Hit, Rule, Trigger
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import calls_role, calls_with_role
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.queues.waits import Waiting, is_finished, joining_block, waitings
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.resources.unwaited import (
    is_housekeeping,
    is_unshared,
    noun_for,
    threads_joined,
)
from deadline_lint.semantics.resources.waits import (
    NOUNS,
    has_ended,
    listed_wait,
    resource_places,
    resource_wait,
)
from deadline_lint.semantics.timeouts.deadline_contexts import is_interrupted
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.wording import Evidence
from deadline_lint.syntax.arguments import argument_for, passed
from deadline_lint.syntax.flow import is_awaited, loops_around, origins
from deadline_lint.syntax.nodes import Attr, Call, Jump, Node, Param, Suite, is_none, last_word
from deadline_lint.syntax.scopes import function_of


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for wait in waitings(project, nodes):
        if (
            wait.spec.queued
            and wait.limit.kind == "unlimited"
            and not is_finished(project, wait)
            and not _is_idle(project, wait.node, wait.spec.asynchronous)
            and not is_housekeeping(project, wait)
            and not _ends_by_itself(project, wait)
        ):
            message = f"`{wait.node.name}()` waits for {noun_for(project, wait)} with no limit"
            cover = _Cover(wait.spec.asynchronous, is_on_loop=_is_on_loop(project, wait))
            yield Hit(wait.node, message, unless=cover, subject=wait)
    for found in filter(None, (listed_wait(project, node) for node in nodes)):
        is_deferred = found.spec.asynchronous and not is_awaited(found.node)
        unset = _unset_by_default(found.limit)
        is_endless = found.limit.kind == "unlimited" or unset
        if is_endless and not is_deferred and not has_ended(project, found):
            message = f"{found.label} waits for {NOUNS[found.spec.kind]} with no limit"
            is_apart = found.maker and found.spec.client_timeout and found.maker is not found.node
            made = (found.maker, "it is made here") if found.maker and is_apart else None
            evidence: list[Evidence] = [made] if made else []
            cover = _Cover(found.is_asynchronous, found.spec.watched, param=unset)
            yield Hit(found.node, message, evidence, made, unless=cover, subject=found)


class _Cover(Struct, frozen=True):
    """Whether something ends the wait below a call, or the request does not share it."""

    is_asynchronous: bool
    is_watched: bool = False
    # It waits for a coroutine that callers hand in, perhaps with a timeout of its own.
    is_on_loop: bool = False
    # The parameter by which callers can give it a limit.
    param: Param | None = None

    def __call__(self, project: Project, site: Node) -> bool:
        return (
            is_unshared(project, site)
            or (self.is_on_loop and any(_has_timeout(e.value) for e in getattr(site, "args", ())))
            or (self.param is not None and _may_set(project, site, self.param))
            or (self.is_asynchronous and is_interrupted(project, site))
            or (self.is_watched and is_under_ingress(project, site))
        )


def _unset_by_default(limit: Limit) -> Param | None:
    """The parameter that is the limit, in `def run(command, timeout=None)`."""
    param = limit.param if limit.kind == "parameter" and not limit.otherwise else None
    if param is None or not is_none(param.default):
        return None
    # A decorator or a framework may fill it, and a constructor is called by its class's name.
    function = function_of(param)
    return None if function.decorator_words or function.name.endswith("__") else param


def _may_set(project: Project, site: Node, param: Param) -> bool:
    """Whether the site leads into the parameter's function, and does not plainly leave it unset."""
    function, named = function_of(param), site.func if isinstance(site, Call) else site
    if site.scope is function or site.scope.module.unaliased(last_word(named)) != function.name:
        return False
    is_bound = function.takes_self and isinstance(named, Attr)
    given = passed(site, argument_for(param, is_bound)) if isinstance(site, Call) else None
    return not (given and (given.absent or any(map(is_none, given.values))))


def _is_on_loop(project: Project, wait: Waiting) -> bool:
    futures = libraries(project, wait.subject) if wait.subject else []
    return any(calls_role(project, e, "runs-on-loop") for each in futures for e in each.origins)


def _ends_by_itself(project: Project, wait: Waiting) -> bool:
    """Whether the work has a timeout of its own, and no other request's can be ahead of it."""
    if wait.subject is None:
        return False
    calls = [each for each in origins(wait.subject) if isinstance(each, Call)]
    if _is_on_loop(project, wait):
        return any(map(_has_timeout, calls))
    if threads := threads_joined(project, wait):
        return all(_is_limited(project, each.keyword("target")) for each in threads)
    queued = [each for call in calls if (each := handoff(project, call))]
    return bool(queued) and all(
        each.target
        and any(joining_block(project, maker) for maker in each.target.origins[:1])
        and (_has_timeout(each.node) or _is_limited(project, each.work))
        for each in queued
    )


def _has_timeout(call: Node) -> bool:
    timeout = call.keyword("timeout") if isinstance(call, Call) else None
    return timeout is not None and not is_none(timeout)


def _is_limited(project: Project, work: Node | None) -> bool:
    """It is a function that waits only in calls which are each given a timeout."""
    calls = [
        call for each in (functions(project, work) if work else ()) for call in each.scope.calls
    ]
    waits = [e for e in calls if outbound(project, e) or resource_wait(project, e)]
    return (
        bool(waits)
        and all(_has_timeout(each) and not loops_around(each) for each in waits)
        and not any(functions(project, each.func) for each in calls if each not in waits)
    )


def _is_idle(project: Project, node: Call, asynchronous: bool) -> bool:
    """A coroutine that is only made here, or a stream or worker waiting for its next item."""
    if asynchronous and not is_awaited(node):
        return True
    is_unread = node.parent is None or isinstance(node.parent, Jump | Suite)
    if node.name == "map" and is_unread and handoff(project, node):
        return True  # nothing waits until the results are read
    serves = any(loop.target is None for loop in loops_around(node)) and node.name == "get"
    if serves and calls_with_role(project, node.scope.calls, "own-thread"):
        return False  # it waits for a thread that it started
    return serves and (
        bool(node.scope.yields)
        or not any(
            isinstance(each, Jump) and each.kind == "return" and each.value
            for each in node.scope.nodes
        )
    )


RULE = Rule(
    code="DL303",
    name="unbounded-wait",
    severity="error",
    scope="request",
    summary=(
        "A request waits with no limit for queued work, its own thread, a pooled connection, a"
        " shared lock or a child process."
    ),
    why=(
        "When the pool is saturated, the worker has died or the lock's holder hangs, the request"
        " waits forever and keeps its own worker too."
    ),
    advice=(
        "Give the wait what is left: `result(timeout=deadlines.remaining())`. The runtime's ingress"
        " does that by itself for asyncpg's pool, Redis locks and filelock. Give a child process a"
        " fixed `timeout=`."
    ),
    fix=(
        "Safe: the wait is bounded by the budget. Unsafe for work that may write, and none for a"
        " child process."
    ),
    bad="""\
from concurrent.futures import ThreadPoolExecutor

from flask import Flask

app = Flask(__name__)
POOL = ThreadPoolExecutor(4)


@app.post("/reports")
def report():
    return POOL.submit(sorted, "work").result()
""",
    good="""\
from concurrent.futures import ThreadPoolExecutor

import deadlines
from flask import Flask

app = Flask(__name__)
POOL = ThreadPoolExecutor(4)


@app.post("/reports")
def report():
    return POOL.submit(sorted, "work").result(timeout=deadlines.remaining(cap=5))
""",
    triggers=(QUEUEING, Trigger(places=resource_places)),
    find=find,
)
