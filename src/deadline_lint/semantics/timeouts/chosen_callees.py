"""Wrappers that call what they are handed, as in `timed(requests.get, url)`.

Such a wrapper goes out for one caller and not for the next, so each is judged by its own argument.
"""

from deadline_lint.program.callees import from_callers, functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, follow
from deadline_lint.program.values import Function, Given, Library, Values
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall, calls_on, with_entries
from deadline_lint.settings.pack_schema import Outbound
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.nodes import Call
from deadline_lint.syntax.scopes import function_of


def as_chosen(
    project: Project, inner: OutboundCall, call: Call, wrapper: Function
) -> OutboundCall | None:
    """The call inside the wrapper as `call` has it made, if it still takes a timeout from there."""
    values = _handed(project, _callees(project, inner), call, wrapper)
    if values is None:
        return inner
    above = [v for e in values if isinstance(e, Given) for v in from_callers(project, e, call)]
    targets = with_entries((*values, *above), project.catalog.calls)
    if any(target.name == inner.target.name for target, _ in targets):
        return inner
    others = () if inner.inner else calls_on(project, inner.node, targets)
    return next((each for each in others if each.limit.param is inner.limit.param), None)


def may_call_something_else(project: Project, found: OutboundCall) -> bool:
    """Whether what it calls may not take the library's timeout argument."""
    values = _callees(project, found)
    alike = [e for e, spec in with_entries(values, project.catalog.calls) if _agree(spec, found)]
    # An annotation says what a client that is handed in is. Nothing says so of a function.
    is_declared = any(not each.origins for each in alike)
    return any(
        not (is_declared and each.suffix) if isinstance(each, Given) else each not in alike
        for each in values
    )


def _agree(spec: Outbound, found: OutboundCall) -> bool:
    return found.spec.timeout in (spec.timeout, *spec.other_timeouts) and (
        spec.unit == found.spec.unit
    )


def _callees(project: Project, found: OutboundCall) -> Values:
    """What the library's call may be a call to, in the terms of the function that has `found`."""
    if found.inner is None:
        return evaluate(project, found.node.func)
    below = _callees(project, found.inner)
    handed = (_handed(project, below, found.node, e) for e in functions(project, found.node.func))
    return tuple(value for values in handed for value in values or ())


def _handed(project: Project, callees: Values, call: Call, wrapper: Function) -> Values | None:
    """What `call` makes of the callees. None if it has no say, or shows nothing against them."""
    for given in callees:
        if not isinstance(given, Given) or function_of(given.param) is not wrapper.scope:
            continue
        if (argument := passed_for(call, given.param, wrapper.bound)) is None:
            continue
        objects = evaluate(project, argument)
        is_declared = any(isinstance(each, Library) for each in callees)
        # An object that cannot be read is like the others; a function could be anything.
        if objects or not (given.suffix or is_declared):
            return follow(project, objects, given)
    return None
