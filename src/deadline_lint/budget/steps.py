"""The functions that a request goes into, and waits for, at one place.

The budget's trees take these steps down from an endpoint, and `reaching` takes them up.
"""

from collections.abc import Iterator

from deadline_lint.budget.joins import joins_in
from deadline_lint.program.bounds import COMMON_NAME_FILES, MOST_HAND_ONS
from deadline_lint.program.callbacks import uses_of
from deadline_lint.program.callees import callees, functions, handed_over
from deadline_lint.program.callers import edges_into
from deadline_lint.program.edges import Edge
from deadline_lint.program.project import Project
from deadline_lint.program.properties import properties_at
from deadline_lint.program.resolver import decorated_with, evaluate, lineage
from deadline_lint.program.roles import has_role
from deadline_lint.program.values import Instance, Values
from deadline_lint.semantics.entry_points import hooks
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.queues.hand_offs import Handoff, handoff, outcome
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.flow import called_as, is_awaited, passed_to
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Jump,
    Node,
    Param,
    is_on_self,
    is_op,
    is_super,
)
from deadline_lint.syntax.scopes import Scope, function_of

_EAGER_BUILTINS = frozenset({"map", "filter", "sorted", "min", "max", "reduce"})


def is_taken(project: Project, edge: Edge) -> bool:
    """Whether the caller's tree has the callee at this edge."""
    site, callee = edge.site, edge.callee
    taker = passed_to(site)
    if taker and has_role(project, taker.func, "partial") and not edge.call:
        site, taker = taker, passed_to(taker)
    job = handoff(project, taker) if taker else None
    if job and job.work is site and not is_waited_for(project, job):
        return False
    if edge.call:
        return callee in called_at(project, edge.call)
    if isinstance(site, Attr) and callee in properties_read(project, site):
        return True
    return bool(taker and ((job and job.work is site) or callee in run_by(project, taker)))


def called_at(project: Project, call: Call, own: Instance | None = None) -> list[Scope]:
    """With every override. A generator that is read once the response has started is left out."""
    found, func = callees(project, call, own), call.func
    if found and isinstance(func, Attr) and not is_super(func.value):
        receivers = (own,) if own and is_on_self(func) else evaluate(project, func.value)
        found += _overrides(project, receivers, found, func.attr)
    is_streamed = any(each.yields for each in found) and _is_streamed(project, call)
    return [each for each in dict.fromkeys(found) if not (is_streamed and each.yields)]


def _is_streamed(project: Project, call: Call, hops: int = MOST_HAND_ONS) -> bool:
    """Whether all that is done with its result is to make it a response's body."""

    def is_handed_on(use: Node) -> bool:
        onward: list[Call | None] = []
        if taker := passed_to(use):
            if has_role(project, taker.func, "streaming-response"):
                return True
            onward = [taker for each in functions(project, taker.func) if each.scope.yields]
        elif isinstance(use.parent, Jump) and use.parent.kind == "return":
            onward = [each.call for each in edges_into(project, use.scope).edges]
        return bool(onward and hops) and all(
            each and _is_streamed(project, each, hops - 1) for each in onward
        )

    made = call.parent if call.parent and is_op(call.parent, "await") else call
    # If it is kept in a variable, that variable's reads stand for it.
    uses = [e for e in uses_of(made)[1:] if e not in getattr(e.parent, "targets", ())] or [made]
    return bool(uses) and all(map(is_handed_on, uses))


def _overrides(project: Project, receivers: Values, found: list[Scope], name: str) -> list[Scope]:
    # An object whose method is only a stub must be of another class, however it was made.
    is_open = all(map(is_stub, found))
    classes = {e.scope for e in receivers if isinstance(e, Instance) and (is_open or not e.origin)}
    return [
        each
        for each in (methods_named(project, name) if classes else ())
        if any(each.owner and _is_kind_of(project, each.owner, cls) for cls in classes)
    ]


def _is_kind_of(project: Project, heir: Scope, cls: Scope) -> bool:
    if _is_protocol(cls):
        return hooks.members(project, cls).keys() <= hooks.members(project, heir).keys()
    return cls in lineage(project, heir)[1:]


def _is_protocol(cls: Scope) -> bool:
    return cls.header_holds("(Protocol", ".Protocol", " Protocol)", " Protocol[")


def is_stub(function: Scope) -> bool:
    """Whether it only stands for what other classes do."""
    owner = function.owner
    if not (
        owner and (_is_protocol(owner) or function.holds("NotImplementedError", "abstractmethod"))
    ):
        return False
    return all(call.name == "NotImplementedError" for call in function.calls)


@cached
def methods_named(project: Project, name: str) -> list[Scope]:
    """None, if very many files define one."""
    paths = project.mentioning(f"def {name}")
    modules = project.modules(paths if len(paths) <= COMMON_NAME_FILES else [])
    mentions = (e for m in modules if not is_offline_file(project, m) for e in m.mentions(name))
    return [each.scope for each in mentions if each.form == "definition" and each.scope.owner]


def is_waited_for(project: Project, job: Handoff) -> bool:
    call, is_in_place = job.node, job.spec.awaitable or job.inner
    return (
        is_awaited(call)
        or call in joins_in(project, call.scope).started
        or bool(is_in_place and outcome(project, job) & {"waited", "returned"})
    )


def run_by(project: Project, call: Call) -> Iterator[Scope]:
    """Not a thread's target, a listener or a background task, which are kept for later."""
    if not (_may_apply(project, call) or functions(project, call.func)):
        return
    for function in handed_over(project, call):
        if any(
            any(each.scope is function for each in functions(project, arg.value))
            and _runs(project, call, arg.value)
            for arg in call.args
        ):
            yield function


def _runs(project: Project, call: Call, argument: Node) -> bool:
    if helpers := functions(project, call.func):
        return any(
            passed_for(call, param, helper.bound) is argument and _is_run(project, param)
            for helper in helpers
            for param in helper.scope.params
        )
    if job := handoff(project, call):
        return "waited" in outcome(project, job)
    return _may_apply(project, call)


def _may_apply(project: Project, call: Call) -> bool:
    """For a library's function, which cannot be read."""
    # `sync_to_async(work)` gives a function to call at once.
    is_applied = called_as(call) is not None and has_role(project, call.func, "passthrough")
    return is_applied or is_awaited(call) or call.name in _EAGER_BUILTINS


@remembered(False)
def _is_run(project: Project, param: Param) -> bool:
    for use in function_of(param).uses(param.name):
        taker = passed_to(use)
        if own_parameter(use) and (called_as(use) or (taker and _runs(project, taker, use))):
            return True
    return False


@remembered()
def wrappers_of(project: Project, function: Scope) -> list[tuple[Node, Scope]]:
    """Each of its decorators that the project defines, with the function that it puts around it."""
    return [
        (decorator, inner)
        for decorator in function.decorators
        for outer in functions(
            project, decorator.func if isinstance(decorator, Call) else decorator
        )
        for inner in outer.scope.family()[1:]
        if calls_of_closure(inner)
    ]


def calls_of_closure(function: Scope) -> list[Call]:
    """Its calls to what a function around it was given."""
    is_nested = function.parent is not None and function.parent.kind == "function"
    return [
        e for e in (function.calls if is_nested else ()) if _is_outer_parameter(e.func, function)
    ]


def _is_outer_parameter(node: Node, function: Scope) -> bool:
    param = own_parameter(node)
    return param is not None and function_of(param) is not function


def properties_read(project: Project, node: Attr, own: Instance | None = None) -> list[Scope]:
    """The project's functions that run when the attribute is read. `own` is what `self` is."""
    own = own if is_on_self(node) else None
    if found := properties_at(project, node, own):
        receivers = (own,) if own else evaluate(project, node.value)
        found += _overrides(project, receivers, found, node.attr)
    return [each for each in dict.fromkeys(found) if decorated_with(each, "property")]


def is_a_choice(project: Project, edge: Edge) -> bool:
    """Whether the call may run another implementation in the callee's place."""
    rivals = called_at(project, edge.call) if edge.call and edge.callee.owner else []
    return any(each is not edge.callee and not is_stub(each) for each in rivals)
