"""Functions that run with no call written to them: callbacks, decorators' wrappers, properties."""

from collections.abc import Iterator

from deadline_lint.program.callees import functions, handed_over
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import decorated_with, definitions
from deadline_lint.program.roles import has_role
from deadline_lint.semantics.queues.hand_offs import handoff, outcome
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.flow import called_as, is_awaited, passed_to
from deadline_lint.syntax.nodes import Attr, Call, Def, Node, Param
from deadline_lint.syntax.scopes import Scope, function_of, scope_of

_EAGER_BUILTINS = frozenset({"map", "filter", "sorted", "min", "max", "reduce"})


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


def is_streamed(project: Project, call: Call, target: Scope) -> bool:
    """Whether `call` makes a generator that is only read once the response has started."""
    taker = passed_to(call)
    if taker is None or not has_role(project, taker.func, "streaming-response"):
        return False
    return bool(target.yields)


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
        if any(_is_outer_parameter(call.func, inner) for call in inner.calls)
    ]


def _is_outer_parameter(node: Node, function: Scope) -> bool:
    param = own_parameter(node)
    return param is not None and function_of(param) is not function


def properties_read(project: Project, node: Attr) -> list[Scope]:
    """The project's functions that run when the attribute is read."""
    if called_as(node) or not project.mentioning(f"def {node.attr}"):
        return []
    found = (scope_of(e.node) for e in definitions(project, node) if isinstance(e.node, Def))
    return [each for each in found if decorated_with(each, "property")]
