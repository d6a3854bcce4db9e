"""Work handed to pools, queues, brokers and tasks."""

import re
from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import entry_for
from deadline_lint.program.values import Library
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.semantics.seeds import EVERYDAY
from deadline_lint.semantics.suspect_calls import suspect_calls
from deadline_lint.semantics.suspects import spelled
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit
from deadline_lint.semantics.timeouts.outbound_calls import (
    given_limit,
    library_targets,
    selects_default,
)
from deadline_lint.settings.pack_schema import Queueing, Timed
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import own_parameter, passed, passed_for, written
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Call,
    Expr,
    Name,
    Node,
    Param,
    Suite,
    is_op,
)
from deadline_lint.syntax.scopes import Scope, function_of

_DECORATED = re.compile(r"@(?:\w+\.)*(\w+)(?=.*?\bdef\s+(\w+))", re.DOTALL)
_KEPT = re.compile(r"[,)\n]| (?:if|or)\b")


class Handoff(Struct, frozen=True):
    node: Call
    spec: Queueing
    # The pool, queue or task that is called, where it is known.
    target: Library | None
    work: Expr | None
    # For a call to the project's own wrapper, the hand-off inside it.
    inner: "Handoff | None" = None

    @property
    def innermost(self) -> "Handoff":
        return self.inner.innermost if self.inner else self


def suspects(project: Project, module: Module) -> Iterator[int]:
    yield from (end - 1 for end in suspect_calls(project, module).queueing)
    for start, end in spelled(project, module, _telling_words(project)):
        if _is_used(project, module.code, start, end):
            yield start
    yield from (start for start, _ in spelled(project, module, _plainly_sent_tasks(project)))


def _is_used(project: Project, code: str, start: int, end: int) -> bool:
    """Whether the word is called, or is a way to enqueue that is kept to be called later."""
    if code[end] == "(":
        return not code.endswith("def ", 0, start)
    is_kept = code[start - 1] == "." and _KEPT.match(code, end) is not None
    return is_kept and code[start:end] in project.catalog.enqueues.words


@cached
def _plainly_sent_tasks(project: Project) -> frozenset[str]:
    """The names of tasks that are enqueued with no telling word: by a call, or by `send`."""
    catalog, found = project.catalog, set[str]()
    plain = {
        name.partition(".")[0]
        for name, spec in catalog.enqueues.names.items()
        if spec.kind == "broker" and (name.endswith("()") or name.rpartition(".")[2] in EVERYDAY)
    }
    for library in plain & {name.partition(".")[0] for name in catalog.role("task").names}:
        for module in project.modules(project.mentioning(library)):
            found.update(
                task[2]
                for task in _DECORATED.finditer(module.code)
                if module.unaliased(task[1]) in catalog.words("task")
            )
    return frozenset(found)


@cached
def _telling_words(project: Project) -> frozenset[str]:
    waits = frozenset(
        name.rpartition(".")[2] for name, wait in project.catalog.waits.names.items() if wait.queued
    )
    return frozenset(
        word
        for word in project.catalog.enqueues.words | waits
        if word not in EVERYDAY or word == "wait"
    )


@remembered(None)
def handoff(project: Project, call: Call) -> Handoff | None:
    table = project.catalog.enqueues
    is_task = call.name in _plainly_sent_tasks(project)
    if is_task or isinstance(call.func, Name) or table.may_end_in(call.name):
        for target, spec in library_targets(project, call, table):
            return Handoff(call, spec, target, written(call, spec.work))
        if unresolved := entry_for(project, call.func, table):
            return Handoff(call, unresolved, None, written(call, unresolved.work))
    if project.sliced and call.func.end not in suspect_calls(project, call.scope.module).handoffs:
        return None
    for callee in functions(project, call.func):
        if (inner := _forwarded(project, callee.scope)) and (param := forwarded_work(inner)):
            return Handoff(
                call, inner.spec, inner.target, passed_for(call, param, callee.bound), inner
            )
    return None


def forwarded_work(found: Handoff) -> Param | None:
    """The parameter that is handed off, if the function only passes its caller's work on."""
    work = found.work
    if isinstance(work, Call) and work.name == "partial" and work.positional:
        work = work.positional[0]
    param = own_parameter(work)
    return (
        param
        if param and function_of(param) is found.node.scope and found.spec.kind in ("pool", "task")
        else None
    )


@remembered(None)
def _forwarded(project: Project, function: Scope) -> Handoff | None:
    found = (handoff(project, call) for call in function.calls)
    return next((each for each in found if each and forwarded_work(each)), None)


def handoffs(project: Project, nodes: list[Node]) -> Iterator[Handoff]:
    return (found for node in nodes if isinstance(node, Call) and (found := handoff(project, node)))


def outcome(project: Project, found: Handoff) -> frozenset[str]:
    """What becomes of the work. Through a wrapper that returns it, the caller decides."""
    own: frozenset[str] = fates(project, found.node)
    if found.spec.kind == "broker" and not found.spec.awaitable:
        own = _of_receipt(project, found.node)
    if found.spec.timeout and found.spec.awaitable:  # its results are iterated over
        own |= (
            {"waited"} if found.node.parent and not isinstance(found.node.parent, Suite) else set()
        )
    if found.inner is None:
        return own
    inside = outcome(project, found.inner)
    if "waited" in inside and found.inner.node.scope.node.is_async:
        return own or frozenset({"escaped"})  # nothing happens until the wrapper itself is awaited
    return (inside - {"returned"}) | own if "returned" in inside else inside


def _of_receipt(project: Project, call: Call) -> frozenset[str]:
    """Awaiting a broker only sends the job. What comes back may be a handle, or a mere receipt."""
    waits = project.catalog.waits
    own: frozenset[str] = fates(
        project, call.parent if call.parent and is_op(call.parent, "await") else call
    )
    is_handle = any(
        f"{each.name}.{word}" in waits for each in libraries(project, call) for word in waits.words
    )
    return own if is_handle else own - {"waited"}


def own_limit(project: Project, call: Call, spec: Timed) -> Limit:
    given = passed(call, spec.timeout)
    if given.values:
        if not selects_default(project, [*given.values], spec):
            return given_limit(project, [*given.values], spec)
    elif not given.absent:
        return UNKNOWN
    return Limit("fixed", None, spec.default) if spec.default else Limit("unlimited")
