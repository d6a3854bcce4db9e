"""Where a function is called under another name: a variable's, or another function's parameter."""

from deadline_lint.program import bounds
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.references import references_to
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import assigned_to, called_as, passed_to
from deadline_lint.syntax.nodes import Call, Name, Node, last_word
from deadline_lint.syntax.scopes import Scope


def calls_by_alias(project: Project, reference: Node) -> list[Call]:
    """After `release = send`, or `release = partial(send, path)`."""
    value, scope = passed_to(reference) or reference, reference.scope
    is_same = value is reference or getattr(value, "name", "") == "partial"
    uses: list[Node] = []
    for target in assigned_to(value) if is_same else ():
        if scope.kind == "module" and isinstance(target, Name):
            uses += references_to(project, scope.module, target.id)
        elif scope.kind == "function":
            holder = scope if isinstance(target, Name) else scope.owner or scope
            uses += (use for each in holder.family() for use in each.uses(last_word(target)))
    return [call for use in uses if (call := called_as(use))]


def calls_as_argument(
    project: Project, reference: Node, hops: int = bounds.MOST_HAND_ONS
) -> list[Call]:
    """In the project's functions that it is passed to."""
    taker = passed_to(reference)
    return [
        call
        for callee in (functions(project, taker.func) if taker and hops else ())
        for param in callee.scope.params[callee.bound :]
        if taker and passed_for(taker, param, callee.bound) is reference
        for call in _calls_of_parameter(project, callee.scope, param.name, hops - 1)
    ]


def calls_in_decorators(project: Project, function: Scope) -> list[Call]:
    """In the project's own decorators, which may take arguments first."""
    found = []
    for decorator in function.node.decorators:
        for outer in functions(project, getattr(decorator, "func", decorator)):
            for taker in outer.scope.nested if isinstance(decorator, Call) else [outer.scope]:
                for param in taker.params[:1]:
                    found += _calls_of_parameter(project, taker, param.name, 1)
    return found


def _calls_of_parameter(project: Project, function: Scope, name: str, hops: int) -> list[Call]:
    uses = [use for each in function.family() for use in each.uses(name) if isinstance(use, Name)]
    onward = (call for use in uses for call in calls_as_argument(project, use, hops))
    return [*filter(None, map(called_as, uses)), *onward]
