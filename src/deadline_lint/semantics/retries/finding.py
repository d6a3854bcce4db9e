"""Every retry in a piece of code, from a library or hand-written."""

from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.liveness import Cover
from deadline_lint.semantics.retries.loops import retry_loop
from deadline_lint.semantics.retries.places import may_be_policy
from deadline_lint.semantics.retries.policies import applied_to, used_at
from deadline_lint.semantics.retries.recursion import retry_by_recursion
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.deadline_contexts import is_interrupted, scopes_around
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.nodes import Call, Def, Expr, Loop, Node, Param
from deadline_lint.syntax.scopes import Scope, function_of


@remembered(None)
def retry_at(project: Project, node: Node) -> Retry | None:
    """The retry that a loop, a call or a decorator is."""
    if isinstance(node.parent, Def) and node in node.parent.decorators:
        return applied_to(project, node.parent, node) if node.parent.kind == "def" else None
    if isinstance(node, Loop) and node.body.statements:
        return used_at(project, node) or retry_loop(project, node)
    if isinstance(node, Call) and node.name == node.scope.name:
        return retry_by_recursion(project, node) or used_at(project, node)
    if isinstance(node, Call) and may_be_policy(project, node):
        return used_at(project, node)
    return None


def retries(project: Project, nodes: list[Node]) -> Iterator[Retry]:
    for node in nodes:
        if isinstance(node, Loop | Call) or isinstance(node.parent, Def):
            if found := retry_at(project, node):
                yield found


def decorating(project: Project, function: Scope) -> list[Retry]:
    """The retries that decorators put on a function, the project's own decorators included."""
    found = (
        retry_at(project, each) or own_decorator(project, function, each)
        for each in function.decorators
    )
    return [each for each in found if each]


def repeated_parameters(retry: Retry) -> list[Param]:
    """The callables that a helper or a decorator is given, and calls once an attempt."""
    found = (own_parameter(node.func) for node in retry.nodes if isinstance(node, Call))
    return [param for param in found if param]


@remembered(None)
def own_decorator(project: Project, function: Scope, decorator: Expr) -> Retry | None:
    """The loop inside one of the project's decorators, as it applies to `function`."""
    for maker in functions(project, decorator.func if isinstance(decorator, Call) else decorator):
        if maker.scope.find("except", "status"):
            for scope in maker.scope.family()[1:]:
                for retry in retries(
                    project, [node for node in scope.nodes if isinstance(node, Loop)]
                ):
                    if any(function_of(param) is not scope for param in repeated_parameters(retry)):
                        return replace(
                            retry,
                            node=decorator,
                            nodes=[],
                            functions=[function],
                            decorated=function,
                            attempts=_attempts_given(retry, decorator),
                        )
    return None


def _attempts_given(retry: Retry, decorator: Expr) -> int | None:
    """A count that the decorator's own arguments may override is not known."""
    return None if isinstance(decorator, Call) and decorator.args else retry.attempts


def cover_of(retry: Retry) -> Cover | None:
    """A timeout scope ends a retry only if its attempts and sleeps can be cancelled."""
    return is_interrupted if retry.cancellable else _never_cancelled


def _never_cancelled(project: Project, node: Node) -> bool:
    """Only the project's own kind of scope, such as an alarm, can stop blocking code."""
    return any(not scope.spec.names for scope in scopes_around(project, node))
