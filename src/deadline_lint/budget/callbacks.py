"""Which of the functions and generators that a call is given run before it returns."""

from collections.abc import Iterator

from deadline_lint.program.callees import functions, handed_over
from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role
from deadline_lint.semantics.queues.hand_offs import handoff, outcome
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.flow import called_as, is_awaited, passed_to
from deadline_lint.syntax.nodes import Call, Node, Param
from deadline_lint.syntax.scopes import Scope, function_of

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
