"""Work handed to pools, queues, brokers and tasks."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.program.bounds import MOST_HAND_ONS
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into
from deadline_lint.program.project import Project
from deadline_lint.program.references import spelled
from deadline_lint.program.resolver import evaluate, libraries
from deadline_lint.program.roles import decorators_that_may_be, entry_for
from deadline_lint.program.values import Function, Given, Library, Partial
from deadline_lint.semantics.library_uses import is_use, leads_by_file, uses_in
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.semantics.timeouts.direct_calls import (
    given_limit,
    library_targets,
    selects_default,
)
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit
from deadline_lint.semantics.wrappers import Calls, calls_to_wrappers, through_wrappers
from deadline_lint.settings.catalog import names
from deadline_lint.settings.pack_schema import Queueing, Timed
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.arguments import own_parameter, passed, passed_for, written
from deadline_lint.syntax.flow import origins, reaching
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Expr,
    Name,
    Node,
    Param,
    Suite,
    dotted,
    is_op,
    operands,
    receiver_of,
)
from deadline_lint.syntax.scopes import Scope, function_of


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


@cached
def queueing_places(project: Project, module: Module) -> list[int]:
    """Where work may be handed off or waited for."""
    ends = uses_in(project, "queueing", module).union(
        entry_of(project, hand_off_wrapper_calls, module.path)
    )
    found = [end - 1 for end in ends]
    for each in spelled(project, module, _telling_words(project)):
        word, scope = module.unaliased(each.word), each.scope
        # What is kept in a variable is called further down.
        is_kept = word in _wrapping_words(project) or (
            each.is_kept and word in project.catalog.enqueues.words
        )
        if each.is_called or is_kept:
            found.append(each.start)
        if is_kept and scope.kind == "function" and scope.body_start <= each.start:
            found += (block.start for block in scope.blocks if block.start > each.start)
    return found


@cached
def _wrapping_words(project: Project) -> frozenset[str]:
    entries = project.catalog.enqueues.names.items()
    return names(name for name, spec in entries if spec.wrapper).words


@cached
def _telling_words(project: Project) -> frozenset[str]:
    catalog = project.catalog
    waits = names(name for name, wait in catalog.waits.names.items() if wait.queued).words
    return (catalog.enqueues.words | waits) - catalog.words("everyday-verb")


@cached
def _work_takers(project: Project) -> frozenset[str]:
    """The words of the calls that take a function or a coroutine to run."""
    entries = project.catalog.enqueues.names.items()
    takers = (name for name, spec in entries if spec.work and spec.kind in ("pool", "task"))
    return names(takers).words


@concluded
def hand_off_wrapper_calls(project: Project) -> Calls:
    telling = _work_takers(project) & _telling_words(project)
    paths = {path for word in telling for path in project.mentioning(word)}
    paths.update(leads_by_file(project, "queueing"))
    return through_wrappers(project, paths, _above)


@concluded
def _above(project: Project, path: str, calls: tuple[int, ...]) -> Calls:
    """The calls to the wrappers around these calls, or else around the file's own hand-offs."""
    if (module := project.module(path)) is None:
        return {}
    if not calls:
        found = spelled(project, module, _work_takers(project))
        uses, telling = uses_in(project, "queueing", module), _telling_words(project)
        calls = tuple(e.end for e in found if e.end in uses or module.unaliased(e.word) in telling)
    decorating = [end for end in calls if end < module.scope.scope_at(end - 1).body_start]
    wrappers = {module.scope.scope_at(end - 1) for end in decorating}
    wrappers = {each for each in wrappers if _pool_decorator(project, each)}
    calls = tuple(filter(module.passes_a_parameter, calls))
    nodes = module.calls_around(end - 1 for end in calls)
    named = (e for e in nodes if {e.func.end, getattr(e.func, "func", e.func).end} & {*calls})
    handed = filter(None, (_resolved(project, each, MOST_HAND_ONS) for each in named))
    wrappers |= {each.node.scope for each in handed if forwarded_work(each)}
    return calls_to_wrappers(project, path, (*calls, *decorating), wrappers.__contains__)


@remembered(None)
def handoff(project: Project, call: Call) -> Handoff | None:
    is_wrapped = call.func.end in entry_of(project, hand_off_wrapper_calls, call.scope.module.path)
    return _resolved(project, call, MOST_HAND_ONS if is_wrapped or not project.sliced else 0)


@remembered(None)
def _resolved(project: Project, call: Call, wrappers: int) -> Handoff | None:
    """`wrappers` is how many of the project's functions the work may be passed through."""
    if found := _direct(project, call):
        return found
    for callee in functions(project, call.func) if wrappers else ():
        if spec := _pool_decorator(project, callee.scope):
            return Handoff(call, spec, None, call.func)
        for each in callee.scope.calls if call.args else ():
            args = (*each.args, *getattr(each.func, "args", ()))
            is_passed = any(own_parameter(node) for arg in args for node in arg.walk())
            inner = _resolved(project, each, wrappers - 1) if is_passed else None
            if inner and (param := forwarded_work(inner)):
                work = passed_for(call, param, callee.bound)
                return Handoff(call, inner.spec, inner.target, work, inner)
    return None


def _direct(project: Project, call: Call) -> Handoff | None:
    table, module = project.catalog.enqueues, call.scope.module
    word = (call.func if isinstance(call.func, Call) else call).name
    is_named = module.unaliased(word) in _telling_words(project) or _is_local(call.func)
    if not (is_named or is_use(project, "queueing", call)):
        return None
    for target, spec in library_targets(project, call, table):
        return None if spec.wrapper else Handoff(call, spec, target, written(call, spec.work))
    for made in libraries(project, call.func):
        if (maker := table.get(made.name.removesuffix("()"))) and maker.wrapper and made.origins:
            return Handoff(call, maker, None, written(made.origins[-1], maker.work))
    unresolved = entry_for(project, call.func, table) or _assumed(project, call)
    if unresolved and _fits(project, call, unresolved):
        return Handoff(call, unresolved, None, written(call, unresolved.work))
    return None


def _assumed(project: Project, call: Call) -> Queueing | None:
    """As in `self.task.delay(order)`. What is given a function is a pool of processes instead."""
    spec = _assumed_methods(project).get(call.name) if isinstance(call.func, Attr) else None
    if spec is None or any(functions(project, each) for each in call.positional[:1]):
        return None
    is_unknown = all(
        isinstance(each, Given) or (isinstance(each, Library) and each.owner)
        for each in evaluate(project, call.func)
    )
    return spec if is_unknown else None


@cached
def _assumed_methods(project: Project) -> dict[str, Queueing]:
    return {
        word: spec
        for pack in project.catalog.packs
        for spec in pack.enqueue
        for word in spec.assumed
        if any(map(project.mentioning, pack.modules))
    }


def _pool_decorator(project: Project, function: Scope) -> Queueing | None:
    table = project.catalog.enqueues
    decorators = decorators_that_may_be(project, function, table)
    found = (entry_for(project, getattr(each, "func", each), table) for each in decorators)
    return next((each for each in found if each and each.wrapper), None)


def _fits(project: Project, call: Call, spec: Queueing) -> bool:
    """Whether a kept object of unknown class, to which a function is submitted, is a pool."""
    work = written(call, spec.work)
    if not spec.needs_function:
        return True
    values = evaluate(project, work) if work and isinstance(receiver_of(call), Attr) else ()
    return any(isinstance(each, Function | Partial) for each in values)


def _is_local(func: Node) -> bool:
    """A variable may hold a way to enqueue under any name."""
    return (
        isinstance(func, Name)
        and func.scope.kind == "function"
        and bool(func.scope.bindings(func.id))
    )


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


def handoffs(project: Project, nodes: list[Node]) -> Iterator[Handoff]:
    return (found for node in nodes if isinstance(node, Call) and (found := handoff(project, node)))


def outcome(project: Project, found: Handoff) -> frozenset[str]:
    """What becomes of the work. Through a wrapper that returns it, the caller decides."""
    own: frozenset[str] = fates(project, found.node)
    if found.spec.kind == "broker" and not found.spec.awaitable:
        own = _of_receipt(project, found)
    if found.spec.timeout and found.spec.awaitable:  # its results are iterated over
        own |= (
            {"waited"} if found.node.parent and not isinstance(found.node.parent, Suite) else set()
        )
    # What is given to `ensure_future` may be a task already.
    if found.node.name == "ensure_future" and isinstance(found.work, Name):
        own = own.union(*(fates(project, e.value) for e in reaching(found.work) if e.value))
    if found.spec.kind == "queue":
        return frozenset({"waited"} if _waits_for_answer(found.node) else ())
    if "returned" in own and found.spec.kind != "broker" and not forwarded_work(found):
        own = (own - {"returned"}) | _at_callers(project, found.node.scope, MOST_HAND_ONS)
    if found.inner is None:
        return own
    inside = outcome(project, found.inner)
    if "waited" in inside and found.inner.node.scope.node.is_async:
        return own or frozenset({"escaped"})  # nothing happens until the wrapper itself is awaited
    return (inside - {"returned"}) | own if "returned" in inside else inside


def _at_callers(project: Project, function: Scope, hops: int) -> set[str]:
    """What becomes of a future that the function returns."""
    edges, complete = edges_into(project, function) if hops else ([], False)
    found = set() if edges and complete and not function.node.is_async else {"escaped"}
    for edge in edges if not function.node.is_async else ():
        own = fates(project, edge.call) if edge.call else frozenset({"escaped"})
        found |= own - {"returned"}
        if "returned" in own and "waited" not in found:
            found |= _at_callers(project, edge.site.scope, hops - 1)
    return found


def _waits_for_answer(put: Call) -> bool:
    """The item is, or holds, a future or an event that is made here and then waited for."""
    parts = (each for item in put.positional[:1] for each in origins(item, 2))
    made = {
        each.id
        for each in parts
        if isinstance(each, Name) and _is_local(each) and not own_parameter(each)
    }
    for node in (each for each in put.scope.nodes if each.start >= put.end):
        is_wait = isinstance(node, Call) and node.name in ("wait", "result", "wait_for")
        subjects = [node.func, *node.positional[:1]] if is_wait and isinstance(node, Call) else []
        if any(dotted(e).partition(".")[0] in made for e in (*subjects, *operands(node, "await"))):
            return True
    return False


def _of_receipt(project: Project, found: Handoff) -> frozenset[str]:
    """Awaiting a broker only sends the job. What comes back may be a handle, or a mere receipt."""
    call, waits = found.node, project.catalog.waits
    own: frozenset[str] = fates(
        project, call.parent if call.parent and is_op(call.parent, "await") else call
    )
    is_handle = any(
        f"{each.name}.{word}" in waits for each in libraries(project, call) for word in waits.words
    )
    return own if is_handle or found.spec.gives else own - {"waited"}


def own_limit(project: Project, call: Call, spec: Timed) -> Limit:
    given = passed(call, spec.timeout)
    if given.values:
        if not selects_default(project, [*given.values], spec):
            return given_limit(project, [*given.values], spec)
    elif not given.absent:
        return UNKNOWN
    return Limit("fixed", None, spec.default) if spec.default else Limit("unlimited")
